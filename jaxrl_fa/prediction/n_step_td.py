"""n-step semi-gradient TD (Sutton and Barto, sections 9.4 and 7.3)."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, returns, vectors
from jaxrl_fa._config import checks
from jaxrl_fa.learner import predict
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.replay.ring import storable
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.GradientConfig):
    """Settings of n-step TD.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        n: rewards in a target. Default: 4.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import n_step_td
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = n_step_td.Config(table, step_size=0.5)
        >>> state = n_step_td.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> n_step_td.predict(n_step_td.update(state, step), 0).round(3).tolist()
        2.0
    """

    n: Annotated[int, checks.count, "Rewards in a target."] = 4


class Visit(NamedTuple):
    """A state that is waiting for its update, and what has followed it so far."""

    obs: Obs
    action: Any
    rewards: Any  # R₁ + γR₂ + …
    discount: Any  # γ to the number of those rewards
    ratio: Any  # the product of their ρ


class State(learner.State[Config]):
    """Adds the last n visits, newest last, and how many of them are still waiting."""

    episodic = ("waiting",)

    window: Visit
    waiting: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int | None = None) -> State:
    """The first state, for observations like `obs`."""
    window = jax.tree.map(
        lambda x: jnp.stack([x]).repeat(config.n, 0), _visit(learner.example(config, obs))
    )
    return State.create(
        config,
        key,
        obs,
        num_actions,
        window=window,
        waiting=jnp.zeros((), jnp.int32),
    )


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α ρ [G − v̂(S, w)] ∇v̂(S, w) (9.15, 7.9), for the state S of n steps ago.

    G = R₁ + … + γⁿ⁻¹Rₙ + γⁿ v̂(Sₙ, w) (9.16). At an episode's end every waiting state is updated.
    """
    t, n = transition, state.config.n
    window = jax.tree.map(_shift_in, state.window, _visit(t))
    rewards, discount = returns.one_more_reward(
        window.rewards, window.discount, t.reward, state.config.gamma
    )
    window = window._replace(rewards=rewards, discount=discount, ratio=window.ratio * t.ratio)
    waiting = state.waiting + 1
    due = jnp.where(t.done, waiting, waiting == n)

    def step(state: State, i: jax.Array) -> tuple[jax.Array, vectors.Vector]:
        visit = jax.tree.map(lambda column: column[n - waiting + i], window)
        next_value = state.value(t.next_obs, t.next_action)
        target = returns.one_step(t.replace(reward=visit.rewards), visit.discount, next_value)
        error = target - state.value(visit.obs, visit.action)
        return visit.ratio * error, state.gradient(visit.obs, visit.action)

    state = state.ascend_repeatedly(due, step, usually=1)
    return state.replace(window=window, waiting=waiting - due)


def _visit(t: Transition) -> Visit:
    return Visit(t.obs, t.action, rewards=jnp.zeros(()), discount=jnp.ones(()), ratio=jnp.ones(()))


def _shift_in(column: jax.Array, new: jax.Array) -> jax.Array:
    return jnp.concatenate([column[1:], storable(new, column.shape[1:], column.dtype)[None]])

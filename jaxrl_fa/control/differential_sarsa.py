"""Differential semi-gradient SARSA, for continuing tasks (Sutton and Barto, section 10.3)."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, schedules
from jaxrl_fa._config import checks
from jaxrl_fa.control import sarsa
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Gamma, StepSize
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]

is_continuing = True


class Config(sarsa.Config):
    """Settings of differential SARSA.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: always 1: the average reward takes the place of a discount. Default: 1.0.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        beta: β, the learning rate of the average reward. Default: 0.01.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import differential_sarsa
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = differential_sarsa.Config(table, step_size=0.5)
        >>> state = differential_sarsa.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, next_action=0, reward=4, next_obs=0, **ends)
        >>> differential_sarsa.predict(differential_sarsa.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    refuses = ("discount",)

    gamma: Annotated[Gamma, "Always 1: the average reward takes the place of a discount."] = 1.0
    beta: Annotated[StepSize, "β, the learning rate of the average reward."] = 0.01

    def check(self) -> None:
        super().check()
        if isinstance(self.gamma, float) and self.gamma != 1:
            raise checks.InputError(
                f"differential SARSA does not discount: gamma must be 1, not {self.gamma}"
            )


needs_next_action = "next_action" in Config.needs


class State(learner.State[Config]):
    """Adds R̄, the estimate of the average reward."""

    average_reward: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions, average_reward=jnp.zeros(()))


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R − R̄ + q̂(S′, A′, w) − q̂(S, A, w) (10.11)."""
    return sarsa.td_error(state, transition) - jax.lax.stop_gradient(state.average_reward)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """R̄ ← R̄ + β δ, and w ← w + α δ ∇q̂(S, A, w) (10.12)."""
    delta, beta = td_error(state, transition), schedules.value_at(state.config.beta, state.step)
    state = state.ascend(delta, state.gradient(transition.obs, transition.action))
    return state.replace(average_reward=state.average_reward + beta * delta)

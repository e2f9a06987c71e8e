"""Semi-gradient expected SARSA (Sutton and Barto, sections 6.6 and 11.1)."""

from typing import Annotated

import jax

from jaxrl_fa import learner, returns
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import optional
from jaxrl_fa._config.settings import LEAF, part
from jaxrl_fa.learner import act, predict
from jaxrl_fa.policies import Exploration
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.GradientConfig):
    """Settings of expected SARSA.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        target_policy: π, an `fa.policies.Exploration`; None is the one that acts.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import expected_sarsa
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = expected_sarsa.Config(table, step_size=0.5)
        >>> state = expected_sarsa.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> expected_sarsa.predict(expected_sarsa.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    target_policy: Annotated[Exploration | None, part(Exploration), LEAF] = optional()


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    if config.target_policy and config.target_policy.init(obs, num_actions) is not None:
        raise checks.InputError("target_policy cannot have a memory; only exploration can")
    return State.create(config, key, obs, num_actions)


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R + γ Σₐ π(a|S′) q̂(S′, a, w) − q̂(S, A, w), where π is the target policy."""
    t = state.read(transition)
    expected = state.expected_value(t.next_obs, state.config.target_policy)
    return returns.one_step(t, state.config.gamma, expected) - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α δ ∇q̂(S, A, w) (11.5)."""
    delta = td_error(state, transition)
    return state.ascend(delta, state.gradient(transition.obs, transition.action))

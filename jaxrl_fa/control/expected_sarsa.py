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
    """Settings of expected SARSA."""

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

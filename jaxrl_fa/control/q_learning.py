"""Semi-gradient Q-learning (Sutton and Barto, sections 6.5 and 16.5)."""

import jax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import act, predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.GradientConfig):
    """Settings of Q-learning."""


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def td_error(state: learner.BaseState[learner.Config], transition: Transition) -> jax.Array:
    """δ = R + γ maxₐ q̂(S′, a, w) − q̂(S, A, w)."""
    t = state.read(transition)
    target = returns.one_step(t, state.config.gamma, state.values(t.next_obs).max())
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α δ ∇q̂(S, A, w) (16.3)."""
    delta = td_error(state, transition)
    return state.ascend(delta, state.gradient(transition.obs, transition.action))

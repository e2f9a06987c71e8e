"""Semi-gradient TD(0) (Sutton and Barto, sections 9.3 and 11.1)."""

import jax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.GradientConfig):
    """Settings of TD(0)."""


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


def td_error(state: learner.BaseState[learner.Config], transition: Transition) -> jax.Array:
    """δ = R + γ v̂(S′, w) − v̂(S, w) (11.3), or the same on state-action pairs."""
    t = state.read(transition)
    target = returns.one_step(t, state.config.gamma, state.value(t.next_obs, t.next_action))
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α ρ δ ∇v̂(S, w) (11.2), with ρ = 1 on-policy."""
    delta = td_error(state, transition)
    return state.ascend(transition.ratio * delta, state.gradient(transition.obs, transition.action))

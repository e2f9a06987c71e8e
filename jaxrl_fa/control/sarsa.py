"""Semi-gradient SARSA (Sutton and Barto, section 10.1)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import td0
from jaxrl_fa.prediction.td0 import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, td0.Config):
    """Settings of SARSA."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def update(state: State, transition: Transition) -> State:
    """w ← w + α [R + γ q̂(S′, A′, w) − q̂(S, A, w)] ∇q̂(S, A, w) (10.2).

    This is TD(0) on state-action pairs.
    """
    return td0.update(state, transition)

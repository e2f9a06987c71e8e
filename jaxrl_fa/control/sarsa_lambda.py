"""Semi-gradient SARSA(λ) (Sutton and Barto, section 12.7)."""

import jax

from jaxrl_fa import learner, vectors
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import td_lambda
from jaxrl_fa.prediction.td_lambda import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, td_lambda.Config):
    """Settings of SARSA(λ)."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions, trace=vectors.zeros_like)


def update(state: State, transition: Transition) -> State:
    """z ← γλz + ∇q̂(S, A, w), then w ← w + α δ z, with δ from (12.16).

    This is TD(λ) on state-action pairs.
    """
    return td_lambda.update(state, transition)

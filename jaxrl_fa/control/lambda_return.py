"""The forward view of SARSA(λ) (Sutton and Barto, section 12.7)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import lambda_return
from jaxrl_fa.prediction.lambda_return import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, lambda_return.Config):
    """Settings of forward-view SARSA(λ)."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def update(state: State, transition: Transition) -> State:
    """At an episode's end, w ← w + α [Gλ − q̂(S, A, w)] ∇q̂(S, A, w) (12.15) for each of its steps.

    This is the λ-return algorithm on state-action pairs.
    """
    return lambda_return.update(state, transition)

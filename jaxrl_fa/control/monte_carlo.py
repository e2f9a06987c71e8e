"""Gradient Monte Carlo control, on-policy and every-visit (Sutton and Barto, sections 5.4 and 10.1)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import monte_carlo
from jaxrl_fa.prediction.monte_carlo import State
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "update"]


class Config(learner.ControlConfig, monte_carlo.Config):
    """Settings of Monte Carlo control."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def update(state: State, transition: Transition) -> State:
    """At an episode's end, w ← w + α [G − q̂(S, A, w)] ∇q̂(S, A, w) (10.1) for each of its steps.

    This is gradient Monte Carlo on state-action pairs.
    """
    return monte_carlo.update(state, transition)

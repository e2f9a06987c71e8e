"""Gradient Monte Carlo (Sutton and Barto, section 9.3)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "update"]


class Config(learner.EpisodeConfig):
    """Settings of gradient Monte Carlo."""


State = learner.EpisodeState[Config]


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """At an episode's end, w ← w + α [G − v̂(S, w)] ∇v̂(S, w) (9.7) for each of its steps in order.

    G is the λ-return at λ = 1. A truncated episode's returns end in the value of its last state.
    """
    state, due = state.remember(transition)
    return state.learn_forward(due, lam=1.0)

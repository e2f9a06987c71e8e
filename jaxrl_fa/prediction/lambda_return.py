"""The off-line λ-return algorithm: the forward view of TD(λ) (Sutton and Barto, section 12.1)."""

from typing import Annotated

import jax

from jaxrl_fa import learner
from jaxrl_fa._config import checks
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import Lambda
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.EpisodeConfig):
    """Settings of the λ-return algorithm."""

    lam: Lambda = 0.9
    order: Annotated[
        str, checks.one_of("forward", "backward"), "Update an episode's steps forward or backward."
    ] = "forward"


State = learner.EpisodeState[Config]


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """At an episode's end, w ← w + α [Gλ − v̂(S, w)] ∇v̂(S, w) (12.4) for each of its steps.

    Gλ = R + γ [(1 − λ) v̂(S′, w) + λ Gλ′] (12.18). Going forward, all the returns come from the
    weights that the episode ended with; going backward, each comes from the newest weights.
    """
    state, due = state.remember(transition)
    learn = state.learn_forward if state.config.order == "forward" else state.learn_backward
    return learn(due, state.config.lam)

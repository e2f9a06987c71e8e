"""Watkins's Q(λ) (Sutton and Barto, section 12.10)."""

import jax

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa.control.q_learning import td_error
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction.td_lambda import State
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.TraceConfig):
    """Settings of Q(λ)."""


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions, trace=vectors.zeros_like)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← γλz + ∇q̂(S, A, w), then w ← w + α δ z, with Q-learning's δ.

    If A is not greedy the trace is cut first, so that its δ reaches no earlier state.
    """
    config, t, x = state.config, transition, state.gradient(transition.obs, transition.action)
    kept = vectors.keep_if(state.is_greedy(t.obs, t.action), state.trace)
    z = traces.visit(config.trace, kept, x)
    state = state.ascend(td_error(state, t), z, x)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam, t.done))

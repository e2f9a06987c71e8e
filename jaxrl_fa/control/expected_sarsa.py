"""Semi-gradient expected SARSA (Sutton and Barto, sections 6.6 and 11.1)."""

import jax

from jaxrl_fa import learner, policies, returns
from jaxrl_fa.learner import State, act, predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.GradientConfig):
    """Settings of expected SARSA."""


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R + γ Σₐ π(a|S′) q̂(S′, a, w) − q̂(S, A, w), where π is ε-greedy."""
    t = state.read(transition)
    q = state.values(t.next_obs)
    expected = policies.expectation(q, policies.epsilon_greedy_probabilities(q, state.epsilon))
    return returns.one_step(t, state.config.gamma, expected) - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α δ ∇q̂(S, A, w) (11.5)."""
    delta = td_error(state, transition)
    return state.ascend(delta, state.gradient(transition.obs, transition.action))

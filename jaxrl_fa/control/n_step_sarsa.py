"""Semi-gradient n-step SARSA (Sutton and Barto, section 10.2)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import n_step_td
from jaxrl_fa.prediction.n_step_td import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, n_step_td.Config):
    """Settings of n-step SARSA."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return n_step_td.init(config, key, obs, num_actions)


def update(state: State, transition: Transition) -> State:
    """w ← w + α [R₁ + … + γⁿ⁻¹Rₙ + γⁿ q̂(Sₙ, Aₙ, w) − q̂(S, A, w)] ∇q̂(S, A, w) (10.4, 10.5).

    This is n-step TD on state-action pairs.
    """
    return n_step_td.update(state, transition)

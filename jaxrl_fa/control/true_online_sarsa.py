"""True online SARSA(λ) (Sutton and Barto, section 12.7)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import true_online_td
from jaxrl_fa.prediction.true_online_td import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, true_online_td.Config):
    """Settings of true online SARSA(λ)."""

    needs = ("action", "next_action")


needs_next_action = "next_action" in Config.needs


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return true_online_td.init(config, key, obs, num_actions)


def update(state: State, transition: Transition) -> State:
    """z ← γλz + α (1 − γλ zᵀx) x, then w ← w + (δ + Q − Q_old) z − α (Q − Q_old) x.

    This is true online TD(λ) (12.11) on state-action pairs.
    """
    return true_online_td.update(state, transition)

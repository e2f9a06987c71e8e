"""True online SARSA(λ) (Sutton and Barto, section 12.7)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import true_online_td
from jaxrl_fa.prediction.true_online_td import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, true_online_td.Config):
    """Settings of true online SARSA(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import true_online_sarsa
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = true_online_sarsa.Config(table, step_size=0.5)
        >>> state = true_online_sarsa.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, next_action=0, reward=4, next_obs=0, **ends)
        >>> true_online_sarsa.predict(true_online_sarsa.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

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

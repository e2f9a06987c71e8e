"""Semi-gradient n-step SARSA (Sutton and Barto, section 10.2)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import n_step_td
from jaxrl_fa.prediction.n_step_td import State, td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, n_step_td.Config):
    """Settings of n-step SARSA.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        n: rewards in a target. Default: 4.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import n_step_sarsa
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = n_step_sarsa.Config(table, step_size=0.5)
        >>> state = n_step_sarsa.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, next_action=0, reward=4, next_obs=0, **ends)
        >>> n_step_sarsa.predict(n_step_sarsa.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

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

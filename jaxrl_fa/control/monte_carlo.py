"""Gradient Monte Carlo control, on-policy and every-visit (Sutton and Barto, sections 5.4 and 10.1)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction import monte_carlo
from jaxrl_fa.prediction.monte_carlo import State
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "update"]


class Config(learner.ControlConfig, monte_carlo.Config):
    """Settings of Monte Carlo control.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        max_episode_steps: the longest episode that can be kept. Default: 10000.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import monte_carlo
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = monte_carlo.Config(table, step_size=0.5)
        >>> state = monte_carlo.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, next_action=0, reward=4, next_obs=0, **ends)
        >>> monte_carlo.predict(monte_carlo.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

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

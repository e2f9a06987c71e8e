"""Gradient Monte Carlo (Sutton and Barto, section 9.3)."""

import jax

from jaxrl_fa import learner
from jaxrl_fa.learner import predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "update"]


class Config(learner.EpisodeConfig):
    """Settings of gradient Monte Carlo.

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

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import monte_carlo
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = monte_carlo.Config(table, step_size=0.5)
        >>> state = monte_carlo.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> monte_carlo.predict(monte_carlo.update(state, step), 0).round(3).tolist()
        2.0
    """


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

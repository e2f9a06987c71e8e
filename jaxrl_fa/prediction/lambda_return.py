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
    """Settings of the λ-return algorithm.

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
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.
        order: update an episode's steps forward or backward. Default: "forward".

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import lambda_return
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = lambda_return.Config(table, step_size=0.5)
        >>> state = lambda_return.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> lambda_return.predict(lambda_return.update(state, step), 0).round(3).tolist()
        2.0
    """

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

"""Gradient TD: GTD2 and TDC (Sutton and Barto, section 11.7)."""

from typing import Annotated

import jax

from jaxrl_fa import learner, schedules, vectors
from jaxrl_fa._config import checks
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import StepSize
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.LinearConfig):
    """Settings of gradient TD.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.005.
        beta: β, the learning rate of the second weights. Default: 0.01.
        method: tdc or gtd2. Default: "tdc".

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import gradient_td
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = gradient_td.Config(table, step_size=0.5)
        >>> state = gradient_td.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, ratio=1, reward=4, next_obs=0, **ends)
        >>> gradient_td.predict(gradient_td.update(state, step), 0).round(3).tolist()
        2.0
    """

    needs = ("ratio",)

    step_size: StepSize = 0.005
    beta: Annotated[StepSize, "β, the learning rate of the second weights."] = 0.01
    method: Annotated[str, checks.one_of("tdc", "gtd2"), "tdc or gtd2."] = "tdc"


class State(learner.State[Config]):
    """Adds the second weights v, which learn to predict δ from the features."""

    secondary: vectors.Vector


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, secondary=vectors.zeros_like)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """v ← v + β ρ (δ − vᵀx) x, together with one of these.

    GTD2: w ← w + α ρ (x − γx′) xᵀv (11.29).
    TDC:  w ← w + α ρ (δx − γx′ xᵀv).
    """
    config, t = state.config, transition
    x, next_x = state.gradient(t.obs), vectors.keep_if(~t.terminated, state.gradient(t.next_obs))
    delta, expected_delta = td_error(state, t), vectors.dot(state.secondary, x)

    state = state.ascend(t.ratio * (delta if config.method == "tdc" else expected_delta), x)
    state = state.ascend(-t.ratio * config.gamma * expected_delta, next_x)
    beta = schedules.value_at(config.beta, state.step)
    return state.replace(
        secondary=vectors.add(state.secondary, x, beta * t.ratio * (delta - expected_delta))
    )

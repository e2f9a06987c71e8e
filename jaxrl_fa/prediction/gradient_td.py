"""Gradient TD: GTD2 and TDC (Sutton and Barto, sections 11.7 and 12.11), and TDRC (Ghiassian et al. 2020)."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, schedules, traces, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import optional
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import StepSize
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.schedules import StepFunction, or_schedule
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.LinearConfig):
    """Settings of gradient TD.

    Attributes:
        approximator: a linear one, such as `fa.Linear(features)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.005.
        beta: β, the learning rate of the second weights. None becomes 0.01, but for tdrc it
            follows α.
        method: tdc, gtd2 or tdrc. Default: "tdc".
        lam: λ. None keeps no trace, which is λ = 0 at the cost of the active features alone.
        regularization: how hard the second weights are pulled toward 0. None is 1 for tdrc, and
            otherwise 0.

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
    beta: Annotated[
        float | StepFunction | None,
        checks.optional(or_schedule(checks.non_negative)),
        LEAF,
        "β, the learning rate of the second weights. With none, tdrc's follows α.",
    ] = None
    method: Annotated[str, checks.one_of("tdc", "gtd2", "tdrc"), "tdc, gtd2 or tdrc."] = "tdc"
    lam: Annotated[float | None, checks.optional(checks.fraction), LEAF, "λ, for a trace."] = (
        optional()
    )
    regularization: Annotated[
        float | None,
        checks.optional(checks.non_negative),
        LEAF,
        "How hard the second weights are pulled toward 0; 1 for tdrc.",
    ] = optional()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beta is None and self.method != "tdrc":
            object.__setattr__(self, "beta", 0.01)


class State(learner.State[Config]):
    """Adds the second weights v, which learn to predict δ from the features, and γλz if there is a λ."""

    secondary: vectors.Vector
    trace: vectors.Vector | None = optional()


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    trace = None if config.lam is None else vectors.zeros_like
    return State.create(config, key, obs, secondary=vectors.zeros_like, trace=trace)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← ρ (γλz + x), and then one of these.

    TDC:  w ← w + α (δz − γ(1 − λ)(zᵀv) x′),       v ← v + β (δz − ρ(xᵀv) x)
    GTD2: w ← w + α (ρ(xᵀv) x − γ(1 − λ)(zᵀv) x′),  v as in TDC
    TDRC: w as in TDC,                              v ← v + β (δz − (xᵀv) x − v)
    """
    config, t, v = state.config, transition, state.secondary
    x, next_x = state.gradient(t.obs), vectors.keep_if(~t.terminated, state.gradient(t.next_obs))
    z = x if config.lam is None else vectors.accumulate(state.trace, x)
    lam = 0 if config.lam is None else jnp.where(t.done, 0, config.lam)
    delta, expected_delta = td_error(state, t), vectors.dot(v, x)
    correction = t.ratio * config.gamma * (1 - lam) * vectors.dot(v, z)

    error, direction = (expected_delta, x) if config.method == "gtd2" else (delta, z)
    state = state.ascend(t.ratio * error, direction).ascend(-correction, next_x)
    state = state.replace(secondary=_learn_errors(state, t.ratio, delta, expected_delta, x, z))
    if config.lam is None:
        return state
    return state.replace(trace=traces.decay(z, config.gamma * config.lam * t.ratio, t.done))


def _learn_errors(
    state: State,
    ratio: jax.Array,
    delta: jax.Array,
    expected_delta: jax.Array,
    x: vectors.Vector,
    z: vectors.Vector,
) -> vectors.Vector:
    config, v, is_tdrc = state.config, state.secondary, state.config.method == "tdrc"
    beta = state.step_size if config.beta is None else schedules.value_at(config.beta, state.step)
    if config.regularization is not None or is_tdrc:
        v = vectors.scale(
            1 - beta * (1 if config.regularization is None else config.regularization), v
        )
    weight = 1 if is_tdrc else ratio  # ρ averages 1, so the two agree in expectation
    if z is x:
        return vectors.add(v, x, beta * (ratio * delta - weight * expected_delta))
    v = vectors.add(v, z, beta * ratio * delta)
    return vectors.accumulate(v, x, -beta * weight * expected_delta)

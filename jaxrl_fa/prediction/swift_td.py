"""SwiftTD (Javed, Sharifnassab and Sutton 2024): true online TD(λ) that learns its step sizes.

Each weight has its own, and no step may correct more than a share η of its error.
"""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa._numerics.active import Active
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import Lambda
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]

Positive = Annotated[float, checks.positive, LEAF]


class Config(learner.LinearConfig):
    """Settings of SwiftTD.

    Attributes:
        approximator: a linear one, such as `fa.Linear(features)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: the first step size of each weight. Default: 0.01.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.
        meta_step_size: θ, the rate at which step sizes are learnt. Default: 0.001.
        max_step_size: η, the bound on each step size and on Σ αᵢxᵢ². Default: 0.1.
        min_step_size: the least that a step size falls to. Default: 1e-10.
        step_size_decay: ε, which shrinks the active step sizes whenever the bound cuts a step.
            Default: 0.999.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import swift_td
        >>> config = swift_td.Config(fa.Linear(fa.features.OneHot(1)), step_size=5)
        >>> state = swift_td.init(config, jax.random.key(0), obs=0)
        >>> step = fa.Transition(obs=0, reward=40, next_obs=0, terminated=True, truncated=False)
        >>> swift_td.predict(swift_td.update(state, step), 0).round(3).tolist()  # η of the way
        4.0
    """

    step_size: Annotated[Positive, "The first step size of each weight."] = 0.01
    lam: Lambda = 0.9
    meta_step_size: Annotated[
        float, checks.non_negative, LEAF, "θ, the rate at which step sizes are learnt."
    ] = 1e-3
    max_step_size: Annotated[Positive, "η, the bound on each step size and on Σ αx²."] = 0.1
    min_step_size: Annotated[Positive, "The least that a step size falls to."] = 1e-10
    step_size_decay: Annotated[
        float, checks.positive_fraction, LEAF, "ε, which shrinks step sizes that pass the bound."
    ] = 0.999

    def check(self) -> None:
        super().check()
        bounds = self.min_step_size, self.max_step_size
        if not eager.is_traced(bounds) and (np.asarray(bounds[0]) > np.asarray(bounds[1])).any():
            raise checks.InputError("min_step_size must not be above max_step_size")


class State(learner.State[Config]):
    """Adds what the paper keeps for each weight. The traces are already decayed.

    Attributes:
        beta: the logarithm of each step size.
        trace: z, the dutch trace, with the step sizes inside it.
        h: how each weight depends on its own β.
        h_change: what the last step added to h.
        z_bar: how z depends on β.
        p: a trace of h x, which gives the gradient of the error in β.
        drift: what the last step added to the value of the state that it led to.
    """

    episodic = ("trace", "h_change", "z_bar", "p", "drift")

    beta: jax.Array
    trace: jax.Array
    h: jax.Array
    h_change: jax.Array
    z_bar: jax.Array
    p: jax.Array
    drift: jax.Array

    def step_sizes(self) -> jax.Array:
        return jnp.exp(self.beta)


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    beta = _bounded(config, jnp.log(config.step_size))
    zeros: dict[str, Any] = dict.fromkeys(
        ("trace", "h", "h_change", "z_bar", "p"), vectors.zeros_like
    )
    return State.create(
        config, key, obs, beta=lambda w: jnp.full_like(w, beta), drift=jnp.zeros(()), **zeros
    )


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Algorithm 1 of the paper, from the features of S up to the update for R and S′.

    Off-policy, ρ weights the step and the traces, as in `true_online_td`.
    """
    config, t, drift = state.config, transition, state.drift
    delta, next_value = td_error(state, t), state.value(t.next_obs)
    state, z_delta, h_pull = _visit(state, state.gradient(t.obs), t.ratio)

    error, correction = t.ratio * (delta + drift), vectors.scale(-t.ratio * drift, z_delta)
    w = vectors.accumulate(vectors.add(state.params, state.trace, error), correction)
    h_change = vectors.accumulate(vectors.accumulate(error * state.z_bar, correction), h_pull)
    beta = state.beta + config.meta_step_size * t.ratio * delta * state.p * jnp.exp(-state.beta)

    state = state.replace(params=w, beta=_bounded(config, beta), h=state.h + h_change)
    decay = config.gamma * config.lam * t.ratio
    z, z_bar, p = traces.decay((state.trace, state.z_bar, state.p), decay, t.done)
    h_change, drift = vectors.keep_if(~t.done, (h_change, state.value(t.next_obs) - next_value))
    return state.replace(trace=z, z_bar=z_bar, p=p, h_change=h_change, drift=drift)


def _visit(state: State, features: Vector, rho: jax.Array) -> tuple[State, Vector, Vector]:
    """The part for the active features. It also gives z^δ, and the paper's h_temp − h."""
    config, active = state.config, Active.of(features)
    kept = state.beta, state.trace, state.z_bar, state.p, state.h
    (beta, z, z_bar, p, h), x = active.read(kept), active.x
    h_old = h - active.read(state.h_change)

    rate = rho * active.total(jnp.exp(beta) * x**2)
    z_delta = jnp.minimum(1, config.max_step_size / rate) * jnp.exp(beta) * x
    overlap = rho * active.total(z * x)
    z += z_delta * (1 - overlap)
    z_bar += z_delta * (1 - overlap - rho * z_bar * x)
    p += h_old * x
    h_pull = -rho * x * (h_old * (z - z_delta) + h * z_delta)

    was_cut = (rate > config.max_step_size) & (x != 0)
    h, h_pull, z_bar = (jnp.where(was_cut, 0, each) for each in (h, h_pull, z_bar))
    beta += jnp.where(was_cut, jnp.log(config.step_size_decay) * x**2, 0)

    beta, z, z_bar, p, h = active.write(kept, (beta, z, z_bar, p, h))
    state = state.replace(beta=beta, trace=z, z_bar=z_bar, p=p, h=h)
    return state, active.vector(z_delta), active.vector(h_pull)


def _bounded(config: Config, beta: jax.Array) -> jax.Array:
    """β between its bounds. A NaN goes to the lower one."""
    low, high = jnp.log(config.min_step_size), jnp.log(config.max_step_size)
    return jnp.where(beta > high, high, jnp.where(beta > low, beta, low))

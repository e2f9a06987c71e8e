"""Least-squares TD(λ) (Sutton and Barto, section 9.8; Boyan 2002).

At λ = 1 it is least-squares Monte Carlo.
"""

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, returns, traces, vectors
from jaxrl_fa._numerics import linear_systems
from jaxrl_fa._numerics.sums import Sum
from jaxrl_fa.learner.config import Lambda, Regularization
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.LinearConfig):
    """Settings of LSTD(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.0.
        regularization: ε, added to the diagonal in least squares. Default: 0.0.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import lstd
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = lstd.Config(table)
        >>> state = lstd.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> lstd.predict(lstd.update(state, step), 0).round(3).tolist()
        4.0
    """

    lam: Lambda = 0.0
    regularization: Regularization = 0.0


class State(learner.BaseState[Config]):
    """The sums A and b, each feature's sum of squares, γλz, and the weights w₀ that it began with."""

    a: Sum
    b: Sum
    activity: jax.Array
    trace: jax.Array
    initial: jax.Array

    @property
    def params(self) -> jax.Array:
        """w = w₀ + A⁻¹b (9.21), solved at each use, in O(d³).

        A may be singular. If no solution can be trusted this is an error, and NaN under `jit`.
        """
        change = linear_systems.solve_finely(
            self.a, self.b, self.activity, self.config.regularization
        )
        return linear_systems.raise_if_unsolved(self.initial + change)


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""

    def matrix(params: jax.Array) -> Sum:
        linear_systems.check_size(params.size)
        return Sum.zeros(params.shape * 2)

    zeros = jnp.zeros_like
    return State.create(
        config,
        key,
        obs,
        a=matrix,
        b=lambda w: Sum.zeros(w.shape),
        activity=zeros,
        trace=zeros,
        initial=lambda w: w,
    )


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← ρ (γλz + x),  A ← A + z (x − γx′)ᵀ,  b ← b + z R (9.20).

    If w₀ is not 0, b takes the TD error at w₀ in place of R.
    """
    config, t, w = state.config, transition, state.initial
    x, next_x = (
        vectors.dense(config.approximator.gradient(w, obs, None)) for obs in (t.obs, t.next_obs)
    )
    next_x = vectors.keep_if(~t.terminated, next_x)
    delta = returns.one_step(t, config.gamma, vectors.dot(w, next_x)) - vectors.dot(w, x)
    z = t.ratio * (state.trace + x)
    return state.replace(
        a=state.a.add_product(z[:, None], x - config.gamma * next_x),
        b=state.b.add_product(z, delta),
        activity=state.activity + t.ratio * x**2,
        trace=traces.decay(z, config.gamma * config.lam, t.done),
    )


def predict(state: State, obs: Obs) -> jax.Array:
    """v̂(obs). Each call solves the system, so give it many observations at once."""
    solved = learner.State(
        state.config, state.step, None, state.params, (), obs_shapes=state.obs_shapes
    )
    return learner.predict(solved, obs)

"""Least-squares policy iteration (Lagoudakis and Parr 2003)."""

import functools

import jax

from jaxrl_fa import learner, returns, vectors
from jaxrl_fa._config import eager
from jaxrl_fa._numerics import linear_systems
from jaxrl_fa.learner import act, predict
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "act", "init", "predict", "update"]

is_batch = True


class Config(learner.BatchConfig, learner.LinearConfig):
    """Settings of LSPI."""


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    state = State.create(config, key, obs, num_actions)
    linear_systems.check_size(state.params.size)
    return state


def update(state: State, transition: Transition) -> State:
    """One iteration on a whole data set: the LSTD solution for the policy that is greedy now.

    With x′ the features of S′ and its greedy action, [Σ x (x − γx′)ᵀ + εI] Δw = Σ x δ, and
    w ← w + Δw. Since ε holds back only the change, it does not move the fixed point.
    """
    batch = learner.read_batch(state, transition)
    params = linear_systems.raise_if_unsolved(_evaluate_greedy_policy(state, batch))
    return state.replace(params=params).advanced(len(batch.reward))


@eager.compiled
def _evaluate_greedy_policy(state: State, batch: Transition) -> jax.Array:
    config, w = state.config, state.params
    x = functools.partial(config.approximator.gradient, w)

    def row(t: Transition) -> tuple[Vector, Vector, jax.Array]:
        q = state.values(t.next_obs)
        next_x = x(t.next_obs, config.approximator.action(q.argmax()))
        delta = returns.one_step(t, config.gamma, q.max()) - state.value(t.obs, t.action)
        next_x = vectors.keep_if(
            ~t.terminated, vectors.scale(returns.discount(t, config.gamma), next_x)
        )
        return x(t.obs, t.action), next_x, delta

    return w + linear_systems.solve_batch(row, batch, w.size, config.regularization).reshape(
        w.shape
    )

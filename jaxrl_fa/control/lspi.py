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
    """Settings of LSPI.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        regularization: ε, added to the diagonal in least squares. Default: 0.1.
        transitions: in a sweep, the size of each data set. Default: 5000.
        iterations: in a sweep, the updates on each data set. Default: 10.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import lspi
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = lspi.Config(table, regularization=1)
        >>> state = lspi.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=[True], truncated=[False])
        >>> step = fa.Transition(obs=[0], action=[0], reward=[4], next_obs=[0], **ends)
        >>> lspi.predict(lspi.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """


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

"""Fitted Q iteration (Ernst et al. 2005; with a network, Riedmiller 2005)."""

from typing import Annotated

import jax

from jaxrl_fa import _xla as xla
from jaxrl_fa import fitting, learner, returns
from jaxrl_fa._config import checks
from jaxrl_fa._numerics import linear_systems, randomness
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Optimizer, StepSize
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "update"]

is_batch = True


class Config(learner.BatchConfig, learner.GradientConfig):
    """Settings of fitted Q iteration. Those of SGD matter only where there is no direct fit.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.001.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "adam".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        regularization: ε, added to the diagonal in least squares. Default: 0.1.
        transitions: in a sweep, the size of each data set. Default: 5000.
        iterations: in a sweep, the updates on each data set. Default: 10.
        batch_size: transitions in a minibatch. Default: 64.
        epochs: passes over the data in each iteration. Default: 2.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import fitted_q
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = fitted_q.Config(table, regularization=1)
        >>> state = fitted_q.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=[True], truncated=[False])
        >>> step = fa.Transition(obs=[0], action=[0], reward=[4], next_obs=[0], **ends)
        >>> fitted_q.predict(fitted_q.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    uses_minibatches = True

    step_size: StepSize = 1e-3
    optimizer: Optimizer = "adam"
    batch_size: Annotated[int, checks.count, "Transitions in a minibatch."] = 64
    epochs: Annotated[int, checks.count, "Passes over the data in each iteration."] = 2


class State(learner.State[Config]):
    """Adds a key to shuffle with."""

    key: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    key, stream = randomness.split(key)
    return State.create(config, key, obs, num_actions, key=stream)


def update(state: State, transition: Transition) -> State:
    """One iteration on a whole data set: fit q̂(S, A) to R + γ maxₐ q̂(S′, a, w).

    The fit is least squares for `fa.Linear` up to 8,192 weights, a local mean for
    `fa.NearestNeighbours`, the regressor's own for `fa.Regressor`, and minibatch SGD for the rest.
    """
    config, t = state.config, learner.read_batch(state, transition)
    # A regressor would refuse a NaN, which a terminal state may hold.
    next_obs = jax.vmap(xla.select)(t.terminated, t.obs, t.next_obs)
    targets = returns.one_step(
        t, config.gamma, config.approximator.batch_values(state.params, next_obs).max(1)
    )
    params = config.approximator.fit(state.params, t.obs, t.action, targets, config.regularization)
    if params is None:
        state = fitting.descend(
            state,
            state.key,
            t.obs,
            t.action,
            targets,
            batch_size=config.batch_size,
            epochs=config.epochs,
        )
    else:
        state = state.replace(params=linear_systems.raise_if_unsolved(params))
    return state.replace(key=randomness.nth_key(state.key, 1)).advanced(len(t.reward))

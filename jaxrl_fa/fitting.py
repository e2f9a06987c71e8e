"""Supervised fits of a value function to (state, value) pairs."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner
from jaxrl_fa._config import checks, eager
from jaxrl_fa._numerics import linear_systems
from jaxrl_fa.approximators.base import Action, Approximator
from jaxrl_fa.features import FeatureMap, matrix
from jaxrl_fa.returns import Steps
from jaxrl_fa.schedules import StepFunction
from jaxrl_fa.step_rules.optimizers import OptimizerLike
from jaxrl_fa.transition import Obs, as_arrays, for_jax
from jaxrl_fa.vectors import Vector

__all__ = ["least_squares", "sgd"]

S = TypeVar("S", bound=learner.State)


def least_squares(features: FeatureMap, observations: Obs, values: Steps) -> np.ndarray:
    """The weights w that minimise Σ (value − wᵀx(obs))², in float64.

    Dependent features are fine. Use the result as `fa.Linear(features, initial=w)`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.fitting.least_squares(fa.features.OneHot(2), [0, 0, 1], [1, 3, 5]).round(6).tolist()
        [2.0, 5.0]
    """
    targets = _checked_values(observations, values)
    basis, to_weights = linear_systems.column_space(matrix(features, observations))
    return to_weights @ (basis.T @ targets)


def sgd(
    approximator: Approximator,
    key: jax.Array,
    observations: Obs,
    values: Steps,
    *,
    step_size: float | StepFunction = 0.01,
    optimizer: OptimizerLike = "sgd",
    batch_size: int = 32,
    epochs: int = 100,
) -> Vector:
    """Weights for any approximator, from minibatch SGD on half the mean squared error.

    `approximator.values(weights, obs)` then predicts. A schedule counts the pairs seen.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> w = fa.fitting.sgd(table, jax.random.key(0), [0, 1], [3, 5], step_size=1)
        >>> [round(x, 3) for x in w.tolist()]
        [3.0, 5.0]
    """
    targets, obs = jnp.asarray(_checked_values(observations, values)), as_arrays(observations)
    for fault, found in jax.vmap(approximator.faults)(obs).items():
        if found.any():
            raise checks.InputError(f"{fault}, first in pair {found.argmax()}")
    config = learner.GradientConfig(approximator, step_size=step_size, optimizer=optimizer)
    init_key, key = jax.random.split(key)
    state: learner.State = learner.State.create(
        config, init_key, jax.tree.map(lambda leaf: leaf[0], obs)
    )
    sizes = {
        "batch_size": checks.count("batch_size", batch_size),
        "epochs": checks.count("epochs", epochs),
    }
    return descend(state, key, obs, None, targets, **sizes, advance_step=True).params


@eager.compiled
def descend(
    state: S,
    key: jax.Array,
    obs: Obs,
    action: Action,
    targets: jax.Array,
    *,
    batch_size: int,
    epochs: int,
    clip: Callable[[Any, Vector], Vector] | None = None,
    advance_step: bool = False,
) -> S:
    """Some epochs of minibatch steps toward fixed targets, each epoch in a new order.

    A remainder too small for a minibatch is left out of that epoch.
    """
    batch_size = min(batch_size, len(targets))
    batches = len(targets) // batch_size

    def step(state: S, index: jax.Array) -> S:
        inputs = jax.tree.map(lambda leaf: leaf[index], (obs, action))
        params = state.noisy(state.params, draw=index[0])
        gradient = state.config.approximator.loss_gradient(
            params, *inputs, lambda values: optax.l2_loss(values, targets[index]).mean()
        )
        state = state.descend(gradient if clip is None else clip(state, gradient))
        return state.advanced(batch_size) if advance_step else state

    def epoch(state: S, key: jax.Array) -> tuple[S, None]:
        order = jax.random.permutation(key, len(targets))[: batches * batch_size]
        return xla.fold(step, state, order.reshape(batches, batch_size)), None

    return jax.lax.scan(epoch, state, jax.random.split(key, epochs))[0]


def _checked_values(observations: Any, values: Any) -> np.ndarray:
    values = checks.finite_array("values", values)
    for leaf in jax.tree.leaves(for_jax(observations)):
        shape = checks.finite_array("observations", leaf).shape
        if values.ndim != 1 or not len(values) or shape[:1] != values.shape:
            raise checks.InputError(
                f"each observation needs one value, but their shapes are {shape} and {values.shape}"
            )
    return values

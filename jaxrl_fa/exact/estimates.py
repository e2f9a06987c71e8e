"""Reading a learner's value estimates, for comparing with the true ones."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks, eager
from jaxrl_fa.learner import BaseState
from jaxrl_fa.prediction import horde
from jaxrl_fa.transition import Obs, as_arrays

Estimate: TypeAlias = BaseState | ArrayLike
"""A prediction learner's state, or a value for each state."""


def values_at(estimate: Estimate, observations: Obs, gamma: float) -> Any:
    """v̂ at some observations: NumPy float64 for a concrete estimate, and JAX for a traced one."""
    count = len(jax.tree.leaves(observations)[0])
    traced = eager.is_traced(estimate)
    if not isinstance(estimate, BaseState):
        if np.shape(estimate) != (count,):
            raise checks.InputError(
                f"give a prediction learner's state, or a value for each of {count} states"
            )
        return estimate if traced else np.asarray(estimate, np.float64)
    if isinstance(estimate, horde.State):
        raise checks.InputError("for a horde, use answers(questions).value_error")
    if estimate.num_actions is not None:
        raise checks.InputError(
            "these errors are of state values, but this state is a control learner's"
        )

    # A learner with another discount is learning other values, so the error would mean nothing.
    same_gamma = abs(estimate.config.gamma - gamma) < 1e-7
    if traced:
        return jnp.where(same_gamma, jax.vmap(estimate.values)(as_arrays(observations)), jnp.nan)
    if not same_gamma:
        raise checks.InputError(
            f"the learner has gamma {estimate.config.gamma:g}, but the true values {gamma:g}"
        )
    params = estimate.params  # type: ignore[attr-defined]
    with jax.enable_x64(True):
        return np.asarray(
            estimate.config.approximator.batch_values(as_arrays(params), as_arrays(observations))
        )

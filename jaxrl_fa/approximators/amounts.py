"""Which parts of an observation a network reads as amounts, and which as labels.

The type cannot tell: an integer may be a pixel or a count, and it may be the number of a state.
"""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._xla.jaxprs import equations
from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.transition import Obs


def only_amounts(approximator: Approximator, obs: Obs, num_actions: int | None) -> Obs:
    """`obs` with None for each array that is a label, which rescaling would destroy.

    A label is looked up, compared or rounded, as by `nn.Embed`, a one-hot or a mask. Given as
    floats instead of integers, it makes the network fail, or make more floats discrete.
    """
    params = jax.eval_shape(lambda: approximator.init(jax.random.key(0), obs, num_actions))
    leaves, structure = jax.tree.flatten(obs)

    def discrete_steps(index: int, dtype: type) -> float:
        cast = [leaf.astype(dtype) if i == index else leaf for i, leaf in enumerate(leaves)]
        given = jax.tree.unflatten(structure, cast)
        try:
            with warnings.catch_warnings(action="ignore"):
                traced = jax.make_jaxpr(approximator.values)(params, given)
        except (TypeError, ValueError, IndexError):
            return math.inf
        return sum(
            _has_float(equation.invars) and not _has_float(equation.outvars)
            for equation in equations(traced.jaxpr, "cpu")
        )

    kept = [
        None if discrete_steps(i, float) > discrete_steps(i, int) else leaf
        for i, leaf in enumerate(leaves)
    ]
    return jax.tree.unflatten(structure, kept)


def _has_float(variables: Any) -> bool:
    return any(jnp.issubdtype(variable.aval.dtype, jnp.floating) for variable in variables)

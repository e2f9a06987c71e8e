"""Eligibility traces: pytrees shaped like the weights.

Between steps a trace is kept already decayed, as γλz. Decaying it and clearing it at an
episode's end are then one pass over memory instead of two.
"""

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa import vectors
from jaxrl_fa.vectors import Vector

KINDS = ("accumulating", "replacing")


def visit(kind: str, decayed: Vector, gradient: Vector) -> Vector:
    """z = γλz + ∇v̂ (12.5), or with replacing traces 1 for each active feature (12.12).

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> z, x = jnp.array([0.5, 0.5]), jnp.array([1.0, 0.0])
        >>> fa.traces.visit("accumulating", z, x).tolist(), fa.traces.visit("replacing", z, x).tolist()
        ([1.5, 0.5], [1.0, 0.5])
    """
    if kind == "replacing":
        return vectors.overwrite(decayed, gradient)
    return vectors.accumulate(decayed, gradient)


def decay(trace: Vector, factor: ArrayLike, done: ArrayLike) -> Vector:
    """What the next step starts from: factor · z, or 0 once the episode has ended.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> fa.traces.decay(jnp.array([2.0, 4.0]), factor=0.5, done=False).tolist()
        [1.0, 2.0]
    """
    return vectors.scale(jnp.where(done, 0, factor), trace)

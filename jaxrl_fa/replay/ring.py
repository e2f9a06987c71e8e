"""A ring buffer of pytrees."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.transition import Transition, as_arrays


class Ring(struct.PyTreeNode):
    """The newest `capacity` records that were added.

    Examples:
        >>> import jaxrl_fa as fa
        >>> ring = fa.replay.Ring.create(0, capacity=2).add(7).add(8).add(9)
        >>> int(ring.get(0)), int(ring.get(1))
        (8, 9)
    """

    records: Any
    cursor: jax.Array
    size: jax.Array

    @classmethod
    def create(cls, example: Any, capacity: int) -> Self:
        """An empty ring for records with the structure, shapes and dtypes of `example`."""
        capacity = checks.count("capacity", capacity)
        records = jax.tree.map(
            lambda x: jnp.zeros((capacity, *x.shape), x.dtype), as_arrays(example)
        )
        return cls(records, jnp.zeros((), jnp.int32), jnp.zeros((), jnp.int32))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.records)[0])

    def add(self, record: Any) -> Self:
        """The ring with one more record, which replaces the oldest once it is full."""

        if isinstance(record, Transition):
            record = _with_fields_of(self.records, record)

        def write(column: jax.Array, value: jax.Array) -> jax.Array:
            return xla.put(column, self.cursor, storable(value, column.shape[1:], column.dtype))

        return self.replace(
            records=jax.tree.map(write, self.records, as_arrays(record)),
            cursor=(self.cursor + 1) % self.capacity,
            size=jnp.minimum(self.size + 1, self.capacity),
        )

    def cleared(self, condition: ArrayLike = True) -> Self:
        """The ring with no records, if the condition holds."""
        return self.replace(
            cursor=jnp.where(condition, 0, self.cursor), size=jnp.where(condition, 0, self.size)
        )

    def truncated(self) -> Self:
        """A ring of transitions, with the episodes of the newest record cut short there."""
        flags, newest = self.records.truncated, (self.cursor - 1) % self.capacity
        flags = xla.put(flags, newest, jnp.ones(flags.shape[1:], bool))
        return self.replace(records=self.records.replace(truncated=flags))

    def slot(self, position: ArrayLike) -> jax.Array:
        """Where in `records` a position lies."""
        return (self.cursor - self.size + position) % self.capacity

    def get(self, position: ArrayLike, *within: ArrayLike) -> Any:
        """The records at some positions, from 0 for the oldest; `within` indexes their first axes."""
        index = self.slot(position), *within
        return jax.tree.map(lambda column: xla.get(column, index), self.records)


def _with_fields_of(stored: Transition, t: Transition) -> Transition:
    """`t` with the discount and extras that a buffer has room for. None is dropped unseen."""
    if t.discount is not None and stored.discount is None:
        raise checks.InputError(
            "this buffer has no room for Transition.discount; set variable_discount=True in the "
            "learner's config, or put a discount in the buffer's example"
        )
    if (given := sorted(t.extras or ())) != (kept := sorted(stored.extras or ())):
        raise checks.InputError(
            f"Transition.extras holds {given}, but this buffer keeps {kept}; give an example of "
            "each in the learner's config, as in extras={'log_p': 0.0}"
        )
    if t.discount is None and stored.discount is not None:
        t = t.replace(discount=jnp.ones_like(t.reward))
    return t.replace(extras=dict(t.extras) if t.extras else stored.extras)


def storable(value: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
    """`value` as the stored type, unless that could change it, as a float in an integer column."""
    both_signed = all(jnp.issubdtype(each, jnp.signedinteger) for each in (value.dtype, dtype))
    fits = (both_signed and dtype.itemsize >= 4) or jnp.promote_types(value.dtype, dtype) == dtype
    if value.shape != shape or not fits:
        raise checks.InputError(
            f"the buffer was built for {dtype}{list(shape)} but was given "
            f"{value.dtype}{list(value.shape)}; start it from an observation like the real ones"
        )
    return value.astype(dtype)

"""A ring buffer of pytrees."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.transition import as_arrays


class Ring(struct.PyTreeNode):
    """The newest `capacity` records that were added."""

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

    def get(self, position: ArrayLike, *within: ArrayLike) -> Any:
        """The records at some positions, from 0 for the oldest; `within` indexes their first axes."""
        index = (self.cursor - self.size + position) % self.capacity, *within
        return jax.tree.map(lambda column: xla.get(column, index), self.records)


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

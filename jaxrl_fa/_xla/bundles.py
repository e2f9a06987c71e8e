"""Passing many small arrays as one. A call from Python costs JAX microseconds for each array."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_SMALL = 1024
_WORD_TYPES: frozenset[np.dtype] = frozenset(map(np.dtype, (np.float32, np.int32, np.uint32, bool)))


class _Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Bundle:
    """A pytree of arrays with its small ones joined. The plain form holds the pytree as it is."""

    words: Any
    others: list[Any]
    structure: Any = dataclasses.field(metadata={"static": True})
    forms: tuple[_Form | None, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, tree: Any) -> "Bundle":
        """From JAX's arrays."""
        leaves, structure = jax.tree.flatten(tree)
        forms = tuple(map(_form_if_small, leaves))
        words = [to_words(x) for x, form in zip(leaves, forms, strict=True) if form]
        others = [x for x, form in zip(leaves, forms, strict=True) if not form]
        return cls(jnp.concatenate(words) if words else None, others, structure, forms)

    @classmethod
    def from_host(cls, arrays: list[np.ndarray], structure: Any) -> "Bundle":
        """From a pytree's leaves, which are copied and cast to JAX's types."""
        kinds = tuple([(x.shape, x.dtype) for x in arrays])
        forms, record = _layout(kinds, jax.enable_x64.value)
        others = [x.copy() for x, form in zip(arrays, forms, strict=True) if not form]
        joined = np.array([tuple(itertools.compress(arrays, forms))], record)
        return cls(np.frombuffer(joined.tobytes(), np.uint32), others, structure, forms)

    def opened(self) -> Any:
        """The pytree. It is of NumPy's arrays if this is."""
        others = iter(self.others)
        leaves = [
            from_words(self.words[span], form) if form else next(others)
            for form, span in zip(self.forms, _spans(self.forms), strict=True)
        ]
        return self.structure.unflatten(leaves)

    def on_host(self) -> "Bundle":
        """The same in NumPy's arrays."""
        others = list(map(np.asarray, self.others))
        return Bundle(np.asarray(self.words), others, self.structure, self.forms)


def fits_words(leaf: Any) -> bool:
    """Whether `to_words` can take an array."""
    return leaf.dtype in _WORD_TYPES or _is_key(leaf)


def to_words(leaf: Any) -> Any:
    """An array as a vector of uint32."""
    if _is_key(leaf):
        return jax.random.key_data(leaf).reshape(-1)
    return (leaf.astype(np.uint32) if leaf.dtype == bool else leaf.view(np.uint32)).reshape(-1)


def from_words(words: Any, like: Any) -> Any:
    """The reverse of `to_words`, for an array of this shape and type."""
    if _is_key(like):
        return jax.random.wrap_key_data(words.reshape(*like.shape, -1), dtype=like.dtype)
    return (words != 0 if like.dtype == bool else words.view(like.dtype)).reshape(like.shape)


def _is_key(leaf: Any) -> bool:
    return not isinstance(leaf.dtype, np.dtype)


def _form_if_small(leaf: Any) -> _Form | None:
    return _Form(leaf.shape, leaf.dtype) if leaf.size <= _SMALL and fits_words(leaf) else None


@functools.lru_cache(256)
def _layout(kinds: tuple[Any, ...], _x64: bool) -> tuple[tuple[_Form | None, ...], np.dtype]:
    """The forms of some arrays in JAX's types, and a record in which NumPy can join the small ones."""
    narrow = jax.dtypes.canonicalize_dtype
    forms = tuple(_form_if_small(jax.ShapeDtypeStruct(shape, narrow(x))) for shape, x in kinds)
    fields = [("", np.uint32 if x.dtype == bool else x.dtype, x.shape) for x in forms if x]
    return forms, np.dtype(fields)


@functools.lru_cache(256)
def _spans(forms: tuple[_Form | None, ...]) -> list[slice]:
    sizes = (jax.eval_shape(to_words, jax.ShapeDtypeStruct(*x)).size if x else 0 for x in forms)
    return list(
        itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0)))
    )

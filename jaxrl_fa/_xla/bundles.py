"""Passing many small arrays as one. A call from Python costs JAX microseconds for each array."""

import dataclasses
import math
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
    def of(cls, tree: Any, on_host: bool = False) -> "Bundle":
        """From JAX's arrays, or `on_host` from NumPy's."""
        leaves, structure = jax.tree.flatten(tree)
        forms = tuple(
            _Form(x.shape, x.dtype) if x.size <= _SMALL and fits_words(x) else None for x in leaves
        )
        words = [to_words(x) for x, form in zip(leaves, forms, strict=True) if form]
        others = [x for x, form in zip(leaves, forms, strict=True) if not form]
        joined = (np if on_host else jnp).concatenate(words) if words else None
        return cls(joined, others, structure, forms)

    def opened(self, on_host: bool = False) -> Any:
        """The pytree, of JAX's arrays, or `on_host` of NumPy's."""
        words = np.asarray(self.words) if on_host else self.words
        others = (np.asarray(x) if on_host else x for x in self.others)
        leaves, end = [], 0
        for form in self.forms:
            start, end = end, end + (_count_words(form) if form else 0)
            leaves.append(from_words(words[start:end], form) if form else next(others))
        return self.structure.unflatten(leaves)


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


def _count_words(form: _Form) -> int:
    if _is_key(form):
        return jax.eval_shape(to_words, jax.ShapeDtypeStruct(*form)).size
    return math.prod(form.shape)

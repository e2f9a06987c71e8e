"""Frozen pytrees of settings, checked when a user builds them and never when JAX does."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Annotated, Any, Self, dataclass_transform, get_args, get_origin, get_type_hints

import jax
import numpy as np

from jaxrl_fa._config import checks

LEAF = object()
"""Marks a field as a number that JAX traces, so that `vmap` can sweep it."""


@dataclasses.dataclass(frozen=True)
class Field:
    """What a field's annotation says: `Annotated[type, check, LEAF, "help"]`, each part optional."""

    check: checks.Check
    is_leaf: bool
    help: str

    def clean(self, name: str, value: Any) -> Any:
        if self.is_leaf and isinstance(value, jax.core.Tracer):
            return value
        if self.is_leaf and isinstance(value, jax.Array | np.ndarray) and value.ndim:
            for extreme in (np.asarray(value).min(), np.asarray(value).max()):  # a batch for vmap
                self.check(name, extreme)
            return value
        return self.check(name, value)


def _read_fields(cls: type) -> dict[str, Field]:
    """The fields of a `Settings` class. A plain `float` is a leaf; other plain types are static."""
    hints = get_type_hints(cls, include_extras=True)
    described = {}
    for name in (field.name for field in dataclasses.fields(cls)):
        notes = get_args(hints[name])[1:] if get_origin(hints[name]) is Annotated else ()
        if hints[name] is float:
            notes = (checks.real, LEAF)
        described[name] = Field(
            check=next(filter(callable, notes), lambda _, value: hashable(value)),
            is_leaf=LEAF in notes,
            help=next((note for note in reversed(notes) if isinstance(note, str)), ""),
        )
    return described


fields_of: Callable[[type], dict[str, Field]] = functools.cache(_read_fields)


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Settings:
    """Base of configs, schedules, approximators and features: subclasses are frozen dataclasses."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        jax.tree_util.register_pytree_with_keys(
            cls, _flatten_with_keys, functools.partial(_unflatten, cls), _flatten
        )

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            object.__setattr__(self, name, field.clean(name, getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuse values that are each fine alone but do not go together."""

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        for name in changes.keys() - fields_of(type(self)).keys():
            raise checks.unknown("field", name, fields_of(type(self)))
        return dataclasses.replace(self, **changes)


def _flatten(settings: Settings) -> tuple[list[Any], tuple[Any, ...]]:
    (leaves, static), values = _names(type(settings)), vars(settings)
    return [values[name] for name in leaves], tuple([values[name] for name in static])


def _flatten_with_keys(settings: Settings) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    leaves, static = _flatten(settings)
    keys = map(jax.tree_util.GetAttrKey, _names(type(settings))[0])
    return list(zip(keys, leaves, strict=True)), static


def _read_names(cls: type) -> tuple[list[str], list[str]]:
    """The names of the leaves, and of the static fields."""
    fields = fields_of(cls)
    return [n for n in fields if fields[n].is_leaf], [n for n in fields if not fields[n].is_leaf]


# Every call of a jitted update flattens its config.
_names: Callable[[type], tuple[list[str], list[str]]] = functools.cache(_read_names)


def _unflatten(cls: type[Settings], static: tuple[Any, ...], leaves: Any) -> Settings:
    settings = object.__new__(cls)  # skips the checks: JAX puts placeholders in the leaves
    for names, values in zip(_names(cls), (leaves, static), strict=True):
        vars(settings).update(zip(names, values, strict=True))
    return settings


class Constant:
    """A read-only array that compares and hashes by value, so that it can be a static field."""

    def __init__(self, array: Any) -> None:
        self.array = np.array(array)
        self.array.flags.writeable = False
        self._identity = self.array.shape, hashlib.sha256(self.array.tobytes()).hexdigest()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        if self.array.size <= 16:
            return repr(self.array.tolist())
        return f"array(shape={self.array.shape}, sha256={self._identity[1][:12]})"


def constant(name: str, value: Any) -> Constant:
    """The check for a static field that holds an array of numbers."""
    return value if isinstance(value, Constant) else Constant(checks.finite_array(name, value))


def hashable(value: Any) -> Any:
    """`value` with its lists turned into tuples."""
    return tuple(map(hashable, value)) if type(value) in (list, tuple) else value

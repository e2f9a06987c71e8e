"""Frozen pytrees of settings, checked when a user builds them and never when JAX does."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Annotated, Any, Self, dataclass_transform, get_args, get_origin, get_type_hints

import jax
import numpy as np

from jaxrl_fa._config import checks, eager, pytrees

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
    """The base of configs, parts, schedules, approximators and features.

    A subclass is a frozen dataclass and a pytree. Its `float` fields are leaves, so a grid over one
    compiles once. The others are static.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> class Bonus(fa.Settings):
        ...     scale: float = 1.0
        ...     bins: int = 10
        >>> jax.tree.leaves(Bonus().replace(scale="1e-2"))
        [0.01]
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True)(cls)
        pytrees.register(cls, lambda field: fields_of(cls)[field.name].is_leaf)

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            object.__setattr__(self, name, field.clean(name, getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuse values that are each fine alone but do not go together."""

    def refuse_both(self, name: str, other: str) -> None:
        """Refuse a part together with a field that it replaces, unless that has its default."""
        if getattr(self, name) is None or eager.is_traced(getattr(self, other)):
            return
        value, default = getattr(self, other), getattr(type(self), other)
        (given, kind), (usual, usual_kind) = jax.tree.flatten(value), jax.tree.flatten(default)
        # Through `init`, the default's numbers have been rounded to float32.
        is_default = len({kind, usual_kind}) == 1 and all(
            a == b if isinstance(b, str) else np.allclose(a, b)
            for a, b in zip(given, usual, strict=True)
        )
        if not is_default:
            raise checks.InputError(f"{name} takes the place of {other}; give only one of them")

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        if unknown := changes.keys() - fields_of(type(self)).keys():
            raise checks.unknown("field", min(unknown), fields_of(type(self)))
        return dataclasses.replace(self, **changes)


def part(protocol: type) -> checks.Check:
    """The check for a field that holds None, or a part with this protocol."""

    def check(name: str, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, type):
            raise checks.InputError(f"{name} needs an instance: write {value.__name__}(...)")
        if not isinstance(value, protocol) or jax.tree_util.all_leaves([value]):
            raise checks.InputError(
                f"{name} must be of a class that derives from fa.Settings and "
                f"{protocol.__name__}, not {value!r}"
            )
        return value

    return check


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

"""A config or an environment as plain data, from which the library's own parts can be built again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config.settings import Constant
from jaxrl_fa.envs.base import Env
from jaxrl_fa.runner.planning.fields import describe, fields_in

OWN = "own"
"""The key that stands in for a part which only its user can build."""

_PACKAGES = "jaxrl_fa", "jax", "flax", "optax"
_MOST_NUMBERS = 100_000


def of(value: Any) -> Any:
    """As `describe`, but it keeps what `describe` sums up, and marks what is not the library's."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | jax.Array | np.generic | Constant):
        array = np.asarray(value)
        return array.tolist() if array.size <= _MOST_NUMBERS else {OWN: "a large array"}
    if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
        kind = value if isinstance(value, type) else type(value)
        if kind is value or not _is_ours(kind):
            return {OWN: kind.__name__}
        changed = {n: x for n, x in fields_in(value).items() if x is not default_of(kind, n)}
        return {"type": kind.__name__} | {name: of(x) for name, x in changed.items()}
    if isinstance(value, list | tuple):
        return [of(item) for item in value]
    if callable(value) and _is_ours(value) and hasattr(value, "__name__"):
        return {"function": value.__name__, "in": value.__module__.rpartition(".")[2]}
    return {OWN: type(value).__name__ if isinstance(value, Mapping) else describe(value)}


def of_env(env: Env) -> Any:
    """The name and options that `make` was given, if that was a name which imports nothing."""
    source, options, _ = env.made_from or (None, {}, {})
    if not isinstance(source, str) or ":" in source:
        return {OWN: env.name}
    return {"name": source, "options": {name: of(x) for name, x in options.items()}}


def default_of(kind: type, name: str) -> Any:
    """The default of a field, or `dataclasses.MISSING`."""
    field = getattr(kind, "__dataclass_fields__", {}).get(name)
    return dataclasses.MISSING if field is None else field.default


def _is_ours(part: Any) -> bool:
    return (getattr(part, "__module__", None) or "").partition(".")[0] in _PACKAGES

"""Grids of configs."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant

MAX_SETTINGS = 100_000

ENV = "env."
"""What the name of an environment's option starts with in a grid."""

SETTING = "setting"
"""The dimension of a grid that is a list of settings."""


class Grid:
    """Every combination of some values for some fields of a config.

    Attributes:
        coordinates: for each field, its values as numbers or as labels.
        configs: one for each combination, with the last field varying fastest.
    """

    def __init__(self, config: Any, grid: Mapping[str, Any]) -> None:
        if not isinstance(grid, Mapping):
            raise checks.InputError(f"grid must be a dict from field names to values, not {grid!r}")
        axes = {name: _axis(name, values) for name, values in grid.items()}
        if (size := math.prod(map(len, axes.values()))) > MAX_SETTINGS:
            raise checks.InputError(
                f"the grid has {size:,} settings; the limit is {MAX_SETTINGS:,}"
            )
        self.configs = [
            replace(config, dict(zip(axes, combination, strict=True)))
            for combination in itertools.product(*axes.values())
        ]
        self.coordinates = {}
        stride = size
        for name, axis in axes.items():
            stride //= len(axis)
            cleaned = [_get(self.configs[i * stride], name) for i in range(len(axis))]
            given = grid[name]
            labels = list(map(_as_typed, given)) if isinstance(given, Mapping) else cleaned
            self.coordinates[name] = _coordinate(name, labels)

    def groups(self) -> list[list[int]]:
        """The indices of the configs, grouped by the compiled program that they need."""
        groups: dict[Any, list[int]] = {}
        for index, config in enumerate(self.configs):
            numbers, structure = jax.tree.flatten(config)
            types = tuple((np.asarray(n).dtype.kind, np.shape(n)) for n in numbers)
            groups.setdefault((structure, types), []).append(index)
        return list(groups.values())


def replace(node: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """A copy of `node` with fields changed. A name with dots reaches into nested fields."""
    fields = fields_in(node)
    new = {name: value for name, value in changes.items() if "." not in name}
    for head in dict.fromkeys(name.partition(".")[0] for name in changes):
        if head not in fields:
            if not fields:
                raise checks.InputError(
                    f"{prefix[:-1] or 'config'} is {node!r}, which has no field {head!r}"
                )
            raise checks.unknown("field", prefix + head, [prefix + name for name in paths(node)])
        inner = {n.partition(".")[2]: v for n, v in changes.items() if n.startswith(head + ".")}
        if inner:
            new[head] = replace(new.get(head, fields[head]), inner, f"{prefix}{head}.")
        elif type(fields[head]) is float and type(new[head]) is int:
            new[head] = float(new[head])
    if not new:
        return node
    if isinstance(node, Mapping):
        return {**node, **new}
    return node._replace(**new) if hasattr(node, "_replace") else dataclasses.replace(node, **new)


def fields_in(node: Any) -> dict[str, Any]:
    """The fields of a dataclass, a dict or a named tuple. Anything else has none."""
    if dataclasses.is_dataclass(node):
        names = [
            f.name for f in dataclasses.fields(node) if f.init and f.name not in ("parent", "name")
        ]
        return {name: getattr(node, name) for name in names}
    if isinstance(node, Mapping):
        return dict(node)
    return node._asdict() if hasattr(node, "_asdict") else {}


def paths(node: Any) -> Iterable[str]:
    """The dotted name of every field, nested ones included."""
    for name, value in fields_in(node).items():
        yield name
        yield from (f"{name}.{path}" for path in paths(value))


def _get(node: Any, path: str) -> Any:
    for name in path.split("."):
        node = fields_in(node)[name]
    return node


def describe(value: Any) -> Any:
    """Any setting as plain data for JSON, the same in every process."""
    if fields := fields_in(value):
        kind = {} if isinstance(value, Mapping) else {"type": type(value).__name__}
        return kind | {str(name): describe(field) for name, field in fields.items()}
    if isinstance(value, np.ndarray | jax.Array | np.generic | Constant):
        array = np.asarray(value)
        return array.tolist() if array.size <= 16 else repr(Constant(array))
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        values = values.values()
    elif isinstance(values, np.ndarray | jax.Array):
        values = np.atleast_1d(values)
    elif isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    if not (axis := list(map(_as_typed, values))):
        raise checks.InputError(f"grid[{name!r}] has no values")
    return axis


def _as_typed(value: Any) -> Any:
    """A NumPy or JAX value as Python's. Through text, so that a float32 0.1 is 0.1 and can be selected."""
    if not isinstance(value, np.ndarray | np.generic | jax.Array):
        return value
    array = np.asarray(value)
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def _coordinate(name: str, values: list[Any]) -> np.ndarray:
    plain = [describe(value) for value in values]
    plain = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in plain]
    if not all(isinstance(value, int | float) for value in plain):
        plain = [_label(value) for value in plain]
    if len(set(plain)) < len(plain):
        raise checks.InputError(
            f"grid[{name!r}] has values that repeat or look alike: {plain}; to name them yourself, "
            "give a dict from labels to values"
        )
    return np.array(plain)


def _label(plain: Any) -> str:
    if isinstance(plain, dict):
        fields = ", ".join(f"{k}={_label(v)}" for k, v in plain.items() if k != "type")
        return f"{plain.get('type', '')}({fields})"
    return f"({', '.join(map(_label, plain))})" if isinstance(plain, list) else str(plain)

"""Reading, replacing and describing the nested fields of a config."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant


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


def get(node: Any, path: str) -> Any:
    """The field with a dotted name."""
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

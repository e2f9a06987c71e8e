"""Grids of settings: every combination of some values, or a list."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.grids import MAX_SETTINGS
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.schedules import or_schedule

GridLike: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]
"""The values of each field, to be taken in every combination; or a list of settings."""


ENV = "env."
"""What the name of an environment's option starts with in a grid."""

SETTING = "setting"
"""The dimension of a grid that is a list of settings."""


class Grid:
    """The settings of a sweep. In a product, the last field varies fastest.

    Attributes:
        coordinates: for each dimension, its values as numbers or as labels.
        columns: for a list of settings, the same for each field.
        changes: for each setting, the value of each field.
        configs: for each setting, the learner's config.
        env_options: for each setting, the options of `env` that vary or follow a schedule.
    """

    def __init__(self, config: Any, grid: GridLike | None, env: Env | None = None) -> None:
        self._config, self._env = config, env
        self.coordinates: dict[str, np.ndarray] = {}
        self.columns: dict[str, np.ndarray] = {}
        if grid is None or isinstance(grid, Mapping):
            self._read_product(grid or {})
        elif is_list_of_settings(grid):
            self._read_list(grid)
        else:
            raise checks.InputError(
                "grid must be a dict from field names to values, or a list of dicts with one for "
                f"each setting, not {grid!r}"
            )

    def labels(self, setting: int) -> dict[str, Any]:
        """What results show for each field of one setting."""
        return labels_of(self.coordinates, self.columns, setting)

    def value(self, setting: int, name: str) -> Any:
        """Any field of one setting, as the config or the environment holds it."""
        if not self._is_of_env(name):
            return fields.get(self.configs[setting], name)
        protocol = self._env.protocol if self._env else {}
        return fields.get({**protocol, **self.env_options[setting]}, name.removeprefix(ENV))

    def only(self, setting: int) -> dict[str, object]:
        """The grid of just one of the settings, under the same labels."""
        return {name: {x: self.changes[setting][name]} for name, x in self.labels(setting).items()}

    def _read_product(self, grid: Mapping[str, Any]) -> None:
        axes = {name: _axis(name, values) for name, values in grid.items()}
        stride = _check_size(math.prod(map(len, axes.values())))
        self._build([dict(zip(axes, x, strict=True)) for x in itertools.product(*axes.values())])
        for name, axis in axes.items():
            stride //= len(axis)
            values = [self.value(i * stride, name) for i in range(len(axis))]
            is_labelled = isinstance(grid[name], Mapping)
            labels = _labels(map(_as_typed, grid[name]) if is_labelled else values)
            if len(set(labels.tolist())) < len(labels):
                raise checks.InputError(
                    f"grid[{name!r}] has values that repeat or look alike: {labels.tolist()}; to "
                    "name them yourself, give a dict from labels to values"
                )
            self.coordinates[name] = labels

    def _read_list(self, grid: Sequence[Mapping[str, Any]]) -> None:
        count, names = _check_size(len(grid)), list(dict.fromkeys(itertools.chain(*grid)))
        self._build([{name: _as_typed(x) for name, x in setting.items()} for setting in grid])
        self.coordinates = {SETTING: np.arange(count)}
        for name in names:
            try:
                values = [self.value(i, name) for i in range(count)]
            except KeyError:
                raise checks.InputError(f"give {name} in every setting of the grid") from None
            self.columns[name] = _labels(values)
            for changes, value in zip(self.changes, values, strict=True):
                changes.setdefault(name, value)
        if any(map(self._is_of_env, names)):  # every setting must carry the same options
            self._build(self.changes)
        first: dict[tuple[Any, ...], int] = {}
        for i in range(count):
            if (earlier := first.setdefault(tuple(self.labels(i).values()), i)) != i:
                raise checks.InputError(
                    f"settings {earlier} and {i} of the grid repeat or look alike: {self.labels(i)}"
                )

    def _build(self, changes: list[dict[str, Any]]) -> None:
        self.changes = changes
        self.configs = [
            fields.replace(self._config, {n: x for n, x in each.items() if not self._is_of_env(n)})
            for each in changes
        ]
        self.env_options = [
            self._env_options({n[len(ENV) :]: x for n, x in each.items() if self._is_of_env(n)})
            for each in changes
        ]

    def _is_of_env(self, name: str) -> bool:
        if not isinstance(name, str):
            raise checks.InputError(f"the names in a grid must be text, not {name!r}")
        return name.startswith(ENV)

    def _env_options(self, changes: dict[str, Any]) -> dict[str, Any]:
        made_from = self._env.made_from if self._env else None
        options = dict(made_from.schedules) if made_from else {}
        for name, value in changes.items():
            if "." not in name:
                is_real = name in options or self._holds_float(name) or type(value) is float
                options[name] = or_schedule(checks.real)(ENV + name, value) if is_real else value
        nested = {name: value for name, value in changes.items() if "." in name}
        return fields.replace(options, nested, ENV)

    def _holds_float(self, name: str) -> bool:
        protocol = self._env.protocol if self._env else {}
        return isinstance(protocol.get(name, getattr(self._env, name, None)), float)


def is_list_of_settings(grid: object) -> TypeGuard[Sequence[Mapping[str, Any]]]:
    """Whether a grid is one."""
    return (
        isinstance(grid, list | tuple) and bool(grid) and all(isinstance(x, Mapping) for x in grid)
    )


def labels_of(
    coordinates: Mapping[str, Any], columns: Mapping[str, Any], setting: int
) -> dict[str, Any]:
    """The label of each field at one setting, given a grid's `coordinates` and `columns`."""
    if columns:
        return {name: _as_typed(column[setting]) for name, column in columns.items()}
    places = np.unravel_index(setting, [len(axis) for axis in coordinates.values()])
    return {name: _as_typed(x[i]) for (name, x), i in zip(coordinates.items(), places, strict=True)}


def label(value: Any) -> int | float | str:
    """What results show for a value that was given no label."""
    plain = fields.describe(value)
    plain = plain[0] if isinstance(plain, list) and len(plain) == 1 else plain
    return plain if isinstance(plain, int | float) else _text(plain)


def _check_size(size: int) -> int:
    if size > MAX_SETTINGS:
        raise checks.InputError(f"the grid has {size:,} settings; the limit is {MAX_SETTINGS:,}")
    return size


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


def _labels(values: Iterable[Any]) -> np.ndarray:
    labels = list(map(label, values))
    return np.array(list(map(str, labels)) if any(isinstance(x, str) for x in labels) else labels)


def _text(plain: Any) -> str:
    if isinstance(plain, dict):
        parts = ", ".join(f"{k}={_text(v)}" for k, v in plain.items() if k != "type")
        return f"{plain.get('type', '')}({parts})"
    return f"({', '.join(map(_text, plain))})" if isinstance(plain, list) else str(plain)

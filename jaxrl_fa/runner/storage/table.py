"""The table that runs fill in, and the Dataset that it becomes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.runner.loop.run import Run
from jaxrl_fa.runner.planning import devices

STATUS = {"steps": np.int64, "points": np.int64, "diverged": bool, "unfinished": bool}


class Table:
    """The points of every run, with a row for each. What has not been observed is NaN.

    Args:
        coordinates: those of the grid, then the seeds, then the points.
        shapes: the shape and dtype of each value at one point.
        columns: for a grid that is a list of settings, the values of each field.
    """

    def __init__(
        self,
        coordinates: Mapping[str, np.ndarray],
        shapes: Mapping[str, Any],
        columns: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.coordinates, self._columns = coordinates, columns or {}
        *self.shape, self.num_points = map(len, coordinates.values())
        runs = math.prod(self.shape)
        check_size(runs, self.num_points, shapes)
        self.values = {
            name: np.full((runs, self.num_points, *x.shape), np.nan, _dtype(x))
            for name, x in shapes.items()
        }
        self.status: dict[str, np.ndarray] = {
            name: np.zeros(runs, dtype) for name, dtype in STATUS.items()
        }
        self.steps, self.points = self.status["steps"], self.status["points"]

    def is_active(self, rows: Any = ...) -> np.ndarray:
        """Which runs have more to do."""
        stopped = self.status["diverged"][rows] | self.status["unfinished"][rows]
        return (self.points[rows] < self.num_points) & ~stopped

    def label(self, row: int) -> str:
        """The setting and seed of a run, in words."""
        index = np.unravel_index(row, self.shape)
        labels = {name: column[index[0]] for name, column in self._columns.items()}
        labels |= {
            name: x[i] for (name, x), i in zip(self.coordinates.items(), index, strict=False)
        }
        return ", ".join(f"{name}={value}" for name, value in labels.items())

    def record(self, rows: np.ndarray, runs: Run, log: Mapping[str, Any]) -> None:
        """Take in a chunk of the runs in `rows`. Any further runs in the block are padding."""
        before = self.points[rows]
        for name, column in self.status.items():
            column[rows] = np.array(getattr(runs, name), ndmin=1)[: len(rows)]
        logged = self.points[rows] - before
        run, slot = np.nonzero(np.arange(logged.max()) < logged[:, None])
        for name, values in log.items():
            self.values[name][rows[run], before[run] + slot] = values[run, slot]

    def clear(self, rows: np.ndarray) -> None:
        """Forget how far some runs got. They write the same points again as they start over."""
        for column in self.status.values():
            column[rows] = 0

    def snapshot(self, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        """Some rows, for a checkpoint."""
        done = max(self.points[rows].max(), 1)
        return {f"status.{name}": [column[rows]] for name, column in self.status.items()} | {
            f"values.{name}": [values[rows, :done]] for name, values in self.values.items()
        }

    def restore(self, rows: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
        """Put a `snapshot` back."""
        for name, column in self.status.items():
            column[rows] = arrays[f"status.{name}"]
        for name, values in self.values.items():
            values[rows, : arrays[f"values.{name}"].shape[1]] = arrays[f"values.{name}"]

    def dataset(self, attrs: Mapping[str, Any]) -> xr.Dataset:
        """The table over its coordinates. It shares the table's memory."""
        dims = list(self.coordinates)
        variables: dict[str, Any] = {
            name: (
                [*dims, *(f"{name}_dim_{i}" for i in range(values.ndim - 2))],
                values.reshape(*self.shape, *values.shape[1:]),
            )
            for name, values in self.values.items()
        }
        for name in ("diverged", "unfinished") if dims[-1] == "episode" else ("diverged",):
            variables[name] = dims[:-1], self.status[name].reshape(self.shape)
        columns = {name: (dims[0], column) for name, column in self._columns.items()}
        return xr.Dataset(variables, coords={**self.coordinates, **columns}, attrs=attrs)


def check_size(runs: int, points: int, shapes: Mapping[str, Any]) -> None:
    """Refuse results that would not fit in memory."""
    size = runs * points * sum(x.size * _dtype(x).itemsize for x in shapes.values())
    if size > devices.host_memory() / 2:
        raise checks.InputError(
            f"the results of {runs:,} runs with {points:,} points each would take "
            f"{size / 1e9:,.1f} GB, more than half of the free memory; ask for fewer points"
        )


def _dtype(value: Any) -> np.dtype:
    """float64 keeps means over many runs accurate; arrays such as weights stay compact."""
    return np.dtype(value.dtype if value.shape else np.float64)

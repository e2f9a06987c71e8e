"""Which settings of some sweeps a plot shows: all of them, or the best over some fields."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels, runs, selection, settings
from jaxrl_fa.analysis.settings import Values
from jaxrl_fa.runner.planning.grid import SETTING

Results = xr.Dataset | Mapping[str, xr.Dataset]
"""One sweep's results, or a dict from labels to those of several."""

_FLAGS = "diverged", "unfinished"


@dataclasses.dataclass(frozen=True)
class Row:
    """One setting.

    Attributes:
        index: its place along `settings.as_rows`.
        values: its fields, other than those of `best_over`.
        best: the values of those, if it won.
    """

    index: int
    values: Values
    best: Values = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A sweep's label, which may be empty, its results, and the settings to show."""

    label: str
    results: xr.Dataset
    rows: list[Row]

    @property
    def fields(self) -> list[str]:
        return list(self.rows[0].values)

    @property
    def is_list(self) -> bool:
        """Whether its grid was a list of settings or a random search, and not a product."""
        return SETTING in self.results.dims

    def failures(self, rows: Iterable[Row]) -> str:
        """How many runs of some settings failed, in words; empty if none did."""
        return labels.failures(self._flags.isel({SETTING: [row.index for row in rows]}))

    @functools.cached_property
    def _flags(self) -> xr.Dataset:
        return settings.as_rows(self.results[[x for x in _FLAGS if x in self.results]])

    def column(self, field: str) -> list:
        """One field's value in each row."""
        if field in self.fields:
            return [row.values[field] for row in self.rows]
        if field in self.results.coords and not self.results[field].dims:  # left by `sel`
            return [self.results[field].item()] * len(self.rows)
        raise checks.InputError(f"the grid has no parameter {field!r}; it has {self.fields}")


def sweeps(
    results: Results,
    variable: str | None,
    best_over: str | Sequence[str] | None,
    minimize: bool | None,
    *,
    last: float = 1.0,
    on_axes: Sequence[str] = (),
) -> list[Sweep]:
    """The sweeps to draw. Each is tuned over those fields of `best_over` that it has."""
    named = {"": results} if isinstance(results, xr.Dataset) else results
    if not isinstance(named, Mapping) or not named:
        raise checks.InputError("give the results of a sweep, or a dict from labels to several")
    everything = []
    for label, each in named.items():
        _check_scalar(runs.curves(each, variable), each)
        everything.append(Sweep(str(label), each, _rows(each)))
    tuned = _tuned_fields(best_over, everything, on_axes)
    minimize = checks.optional(checks.flag)("minimize", minimize)
    return [
        _at_best(sweep, runs.scores(sweep.results, variable, last=last), tuned, minimize)
        if set(tuned) & set(sweep.fields)
        else sweep
        for sweep in everything
    ]


def by_row(interval: xr.Dataset) -> xr.Dataset:
    """An interval over a grid, along the one dimension that `Row.index` counts."""
    return xr.Dataset({name: settings.as_rows(part) for name, part in interval.items()})


def grouped(rows: Iterable[Row], fields: Sequence[str]) -> list[list[Row]]:
    """The rows that agree on some fields, in order of first appearance."""
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.values[field] for field in fields), []).append(row)
    return list(groups.values())


def _rows(results: xr.Dataset) -> list[Row]:
    each = settings.values_of(settings.as_rows(results.diverged))
    return [Row(index, values) for index, values in enumerate(each)]


def _tuned_fields(
    best_over: str | Sequence[str] | None, sweeps: list[Sweep], on_axes: Sequence[str]
) -> list[str]:
    if best_over is None:
        return []
    fields = list(best_over) if isinstance(best_over, list | tuple) else [best_over]
    known = dict.fromkeys(field for sweep in sweeps for field in sweep.fields)
    for field in fields:
        if not isinstance(field, str):
            raise checks.InputError(f"best_over must be a name or a list of names, not {field!r}")
        if settings.is_of_env(field):
            raise checks.InputError(
                f"best_over cannot choose {field}: it belongs to the task, not to the learner"
            )
        if field in on_axes:
            raise checks.InputError(f"{field} is on an axis, so it cannot be in best_over too")
        if not any(field in sweep.results.coords for sweep in sweeps) or field in (SETTING, "seed"):
            raise checks.unknown("best_over field", field, known)
    return list(map(str, fields))


def _at_best(sweep: Sweep, scores: xr.DataArray, tuned: list[str], minimize: bool | None) -> Sweep:
    minimize = selection.direction(scores, minimize)
    table = settings.as_rows(scores).transpose(SETTING, "seed").values
    failed = np.isnan(table).sum(1)
    cost = np.where(failed, 0, table.mean(1) if minimize else -table.mean(1))
    kept = [field for field in sweep.fields if field not in tuned]
    rows = []
    for group in grouped(sweep.rows, kept):
        # If none is eligible, the one with the fewest failures stands in, to be shown as failed.
        winner = min(group, key=lambda row: (failed[row.index], cost[row.index]))
        best = {field: x for field, x in winner.values.items() if field in tuned}
        values = {field: winner.values[field] for field in kept}
        rows.append(Row(winner.index, values, {} if failed[winner.index] else best))
    return dataclasses.replace(sweep, rows=rows)


def _check_scalar(data: xr.DataArray, results: xr.Dataset) -> None:
    if data.ndim != results.diverged.ndim + 1 or "seed" not in data.dims:
        raise checks.InputError(
            f"{data.name} must have one number for each seed and point, not dimensions {data.dims}"
        )

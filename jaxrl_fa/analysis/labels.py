"""Naming the settings of a grid in tables and legends."""

import itertools
import math
from collections.abc import Iterator, Sequence

import xarray as xr

from jaxrl_fa.analysis import runs
from jaxrl_fa.analysis.selection import sensitivity


def text(value: object) -> str:
    """A coordinate's value as it is shown."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def settings(results: xr.Dataset, names: Sequence[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """For each combination of some dimensions: its label, and its position for `isel`."""
    for index in itertools.product(*(range(results.sizes[name]) for name in names)):
        where = dict(zip(names, index, strict=True))
        parts = (
            f"{name.rpartition('.')[2]}={text(results[name][i].item())}"
            for name, i in where.items()
        )
        yield ", ".join(parts), where


def failures(results: xr.Dataset) -> str:
    """How many runs failed, in words; empty if none did."""
    counts = {
        flag: int(results[flag].sum()) for flag in ("diverged", "unfinished") if flag in results
    }
    return ", ".join(
        f"{count} of {results.diverged.size} {flag}" for flag, count in counts.items() if count
    )


def summary(results: xr.Dataset, variable: str | None = None) -> list[dict[str, str]]:
    """A row for each setting, with its mean and 95% interval over all points and over the last tenth.

    Args:
        results: what `fa.sweep` or `fa.load` returns.
        variable: the name of one in the results; by default `main_variable`.

    Returns:
        Rows of text, each a dict from the heading of a column to its cell.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> [(row["setting"], row["failed runs"]) for row in fa.analysis.summary(results)]
        [('lam=0', 'none'), ('lam=0.9', 'none')]
    """
    columns = {"whole run": sensitivity(results, variable)}
    if runs.can_score(results, variable, 0.1):
        columns["last tenth"] = sensitivity(results, variable, last=0.1)
    return [
        {"setting": label or "default"}
        | {name: _estimate(column.isel(where)) for name, column in columns.items()}
        | {"failed runs": failures(results.isel(where)) or "none"}
        for label, where in settings(results, runs.grid_names(results))
    ]


def _estimate(interval: xr.Dataset) -> str:
    if interval.missing:
        return f"no value in {int(interval.missing)} runs"
    centre, half = float(interval.centre), float(interval.high - interval.centre)
    if not 0 < half < math.inf:
        return f"{centre:.5g}" if half else f"{centre:.5g} ± 0"
    places = 1 - math.floor(math.log10(float(f"{half:.2g}")))  # two digits of the interval
    return " ± ".join(f"{round(x, places) + 0:.{max(places, 0)}f}" for x in (centre, half))

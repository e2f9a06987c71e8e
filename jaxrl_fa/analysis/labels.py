"""Naming the settings of a grid in tables and legends."""

import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence

import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import runs
from jaxrl_fa.analysis.selection import sensitivity
from jaxrl_fa.analysis.settings import is_of_env
from jaxrl_fa.runner.planning.grid import SETTING

Names = Mapping[str, str]
"""The user's own names for fields, variables and axes."""

_SYMBOLS = {"step_size": "α", "lam": "λ", "gamma": "γ", "epsilon": "ε"}
_TABLE_DIGITS, _PLOT_DIGITS, _ALL_DIGITS = 6, 3, 17


def text(value: object, digits: int = _TABLE_DIGITS) -> str:
    """A coordinate's value as it is shown."""
    if not isinstance(value, float):
        return str(value)
    if value.is_integer() and abs(value) < 1e6:
        return str(int(value))
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.{max(digits, _TABLE_DIGITS)}g}"  # 1230, not 1.23e+03


def texts(values: Iterable[Hashable], digits: int = _PLOT_DIGITS) -> dict[Hashable, str]:
    """How to show each value of one field, with more digits for those that would look alike."""
    shown = {value: text(value, digits) for value in values}
    for more in range(digits + 1, _ALL_DIGITS + 1):
        alike: dict[str, list[Hashable]] = {"1": [] if 1 in shown else [1]}  # γ=0.9999 is not 1
        for value, label in shown.items():
            alike.setdefault(label, []).append(value)
        unclear = [x for group in alike.values() if len(group) > 1 for x in group if x in shown]
        if not unclear:
            break
        shown |= {value: text(value, more) for value in unclear}
    return shown


def checked(names: Names | None) -> Names:
    """The user's `names=`."""
    if names is not None and not isinstance(names, Mapping):
        raise checks.InputError(
            f"names must be a dict such as {{'step_size': 'learning rate'}}, not {names!r}"
        )
    return names or {}


def field_name(field: str, names: Names, among: Collection[str] = ()) -> str:
    """What a plot calls a field: the user's name, its symbol, or its last part in words."""
    short = _short(field, among)
    if field in names or short in names:
        return str(names[field if field in names else short])
    if short in _SYMBOLS and not is_of_env(field):
        return _SYMBOLS[short]
    return short.replace("_", " ")


def variable_name(variable: Hashable, names: Names, prefix: str = "") -> str:
    """What a plot calls a variable or the time axis. The user's name is kept as it is."""
    return str(names.get(str(variable), prefix + str(variable).replace("_", " ")))


def action_names(actions: Sequence[str] | None, count: int) -> list[str]:
    """The user's names for the actions, or their numbers."""
    if actions is None:
        return [f"action {action}" for action in range(count)]
    if len(actions) != count:
        raise checks.InputError(f"there are {count} actions, but {len(actions)} names for them")
    return [str(name) for name in actions]


def settings(results: xr.Dataset, names: Sequence[str]) -> Iterator[tuple[str, dict[str, int]]]:
    """For each combination of some dimensions: its label in code names, and its place for `isel`."""
    along = {field: name for name in names for field in _fields_along(results, name)}
    picked = picked_setting(results)
    fields = [*picked, *along]
    titles = {field: field if is_of_env(field) else _short(field, fields) for field in fields}
    columns = {field: results[field].values.tolist() for field in along}
    shown = {field: texts(column, _TABLE_DIGITS) for field, column in columns.items()}
    for index in itertools.product(*(range(results.sizes[name]) for name in names)):
        where = dict(zip(names, index, strict=True))
        values = {field: text(value) for field, value in picked.items()} | {
            field: shown[field][columns[field][where[name]]] for field, name in along.items()
        }
        yield ", ".join(f"{titles[field]}={value}" for field, value in values.items()), where


def picked_setting(results: xr.Dataset) -> dict[str, Hashable]:
    """The fields of the one setting that `results.sel(setting=...)` left; otherwise nothing."""
    if SETTING not in results.coords or SETTING in results.dims:
        return {}
    return {
        str(name): coordinate.item()
        for name, coordinate in results.coords.items()
        if not coordinate.dims and name not in (SETTING, "seed", "episode", "step")
    }


def _fields_along(results: xr.Dataset, dim: str) -> list[str]:
    listed = [str(name) for name, x in results.coords.items() if x.dims == (dim,) and name != dim]
    return listed if dim == SETTING and listed else [dim]


def _short(field: str, among: Collection[str]) -> str:
    """The last part of a dotted name, unless another field ends the same way."""
    last = field.rpartition(".")[2]
    is_shared = any(other != field and other.rpartition(".")[2] == last for other in among)
    return field if is_shared else last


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
        | {name: estimate(column.isel(where)) for name, column in columns.items()}
        | {"failed runs": failures(results.isel(where)) or "none"}
        for label, where in settings(results, runs.grid_names(results))
    ]


def estimate(interval: xr.Dataset) -> str:
    """A mean and its interval, to the digits that the interval supports."""
    if interval.missing:
        return f"no value in {int(interval.missing)} runs"
    centre, half = float(interval.centre), float(interval.high - interval.centre)
    if not 0 < half < math.inf:
        return f"{centre:.5g}" if half else f"{centre:.5g} ± 0"
    places = 1 - math.floor(math.log10(float(f"{half:.2g}")))  # two digits of the interval
    return " ± ".join(f"{round(x, places) + 0:.{max(places, 0)}f}" for x in (centre, half))

"""Comparing the settings of a grid, and picking one without flattering it."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import runs, settings
from jaxrl_fa.analysis.intervals import confidence_interval
from jaxrl_fa.runner.planning.grid import SETTING

_HIGHER_IS_BETTER = None, "episode_return", "reward_per_step", "greedy_return"
_FRACTIONS = "lam", "gamma", "epsilon"


def sensitivity(
    results: xr.Dataset, variable: str | None = None, *, last: float = 1.0, level: float = 0.95
) -> xr.Dataset:
    """The confidence interval of the mean score at each setting of the grid.

    Args:
        results: what `fa.sweep` or `fa.load` returns.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.
        level: the confidence, between 0 and 1.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over the grid's names.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> interval = fa.analysis.sensitivity(results)
        >>> interval.centre.dims, bool((interval.low <= interval.high).all())
        (('lam',), True)
    """
    return confidence_interval(runs.scores(results, variable, last=last), level)


class Selection(NamedTuple):
    """The outcome of `select`.

    Attributes:
        setting: the best one on the first half of the seeds.
        score: its mean over the other half, which had no say in the choice.
        low: the lower end of the confidence interval of `score`.
        high: its upper end.
        naive: the best mean over all seeds, which luck has helped; do not report it.
        excluded: how many settings were not eligible, because a run of theirs has no score.
        on_edge: the fields whose best value is the lowest or the highest that was tried, so that a
            wider grid might do better.

    Examples:
        >>> import jaxrl_fa as fa
        >>> import xarray as xr
        >>> returns = [[1, 1, 2, 2], [9, 7, 4, 6]]
        >>> scores = xr.DataArray(returns, {"lam": [0, 0.9], "seed": range(4)})
        >>> choice = fa.analysis.select(scores)
        >>> choice.score, choice.naive, choice.excluded
        (5.0, 6.5, 0)
    """

    setting: dict[str, Any]
    score: float
    low: float
    high: float
    naive: float
    excluded: int
    on_edge: tuple[str, ...]


class Unranked(checks.InputError):
    """The scores are well formed, but cannot say which setting is best."""


def is_lower_better(scores: xr.DataArray) -> bool | None:
    """Which way is better for some scores, or None if only the user can know."""
    if scores.name == "value_error":
        return None if (scores < 0).any() else True  # negated, to be maximised
    return False if scores.name in _HIGHER_IS_BETTER else None


def select(scores: xr.DataArray, *, minimize: bool | None = None, level: float = 0.95) -> Selection:
    """The best setting, with a score that is free of the bias of a maximum over noisy means.

    Half of the seeds choose and the other half score. With one seed that cannot be done, and the
    interval is infinite. The options of an environment are not chosen: a setting's score is its
    mean over them.

    Args:
        scores: one number for each setting and seed, as `fa.analysis.scores` gives.
        minimize: whether lower is better. Returns and unnamed scores are maximised, and
            `value_error` is minimised; for any other variable you must say.
        level: the confidence, between 0 and 1.

    Returns:
        A `Selection`: the setting, and its score with an interval.

    Examples:
        >>> import jaxrl_fa as fa
        >>> import xarray as xr
        >>> returns = [[1, 1, 2, 2], [9, 7, 4, 6]]
        >>> scores = xr.DataArray(returns, {"lam": [0, 0.9], "seed": range(4)})
        >>> fa.analysis.select(scores).setting
        {'lam': 0.9}
        >>> fa.analysis.select(scores, minimize=True).score
        2.0
    """
    if (
        not isinstance(scores, xr.DataArray)
        or "seed" not in scores.dims
        or {"episode", "step"} & set(scores.dims)
    ):
        raise checks.InputError(
            "select takes one number for each run: pass fa.analysis.scores(results)"
        )
    sign, rows = -1 if direction(scores, minimize) else 1, settings.as_rows(scores)
    tried, table = _over_envs(rows.transpose(SETTING, "seed").values, settings.values_of(rows))
    eligible = np.flatnonzero(np.isfinite(table).all(1))
    if not len(eligible):
        raise Unranked("every setting has a run that diverged or has no score")
    half = table.shape[1] // 2
    best = eligible[(sign * table[eligible, : max(half, 1)]).sum(1).argmax()]
    held_out = confidence_interval(table[best, half:], level)
    return Selection(
        tried[best],
        score=float(held_out.centre),
        low=float(held_out.low),
        high=float(held_out.high),
        naive=float(sign * (sign * table[eligible].mean(1)).max()),
        excluded=len(table) - len(eligible),
        on_edge=on_edge(tried[best], tried),
    )


def direction(scores: xr.DataArray, minimize: bool | None) -> bool:
    """Whether lower is better, for scores that can rank settings."""
    if scores.attrs.get("of_fixed_policy"):
        raise Unranked(
            f"a prediction learner, or one on logged data, cannot affect {scores.name}, so that "
            "cannot rank its settings; give the sweep a measure of its error or its greedy return"
        )
    minimize = is_lower_better(scores) if minimize is None else checks.flag("minimize", minimize)
    if minimize is None:
        raise Unranked(f"is a lower {scores.name} better? Pass minimize=True or minimize=False")
    return minimize


def on_edge(best: settings.Values, tried: list[settings.Values]) -> tuple[str, ...]:
    """The numeric fields of `best` that might have been better still beyond the values tried."""

    def is_on_edge(name: str, value: Any) -> bool:
        if type(value) not in (int, float) or len(values := {x[name] for x in tried}) < 2:
            return False
        is_least = value == 0 or (value == 1 and type(value) is int)
        is_most = value == 1 and name in _FRACTIONS
        return (value == min(values) and not is_least) or (value == max(values) and not is_most)

    return tuple(name for name, value in best.items() if is_on_edge(name, value))


def _over_envs(
    table: np.ndarray, values: list[settings.Values]
) -> tuple[list[settings.Values], np.ndarray]:
    """The learner's settings, and the mean of each over the environments in the grid."""
    rows: dict[tuple[Any, ...], list[int]] = {}
    for row, each in enumerate(values):
        rows.setdefault(tuple(settings.of_learner(each).items()), []).append(row)
    envs = {frozenset(str(settings.of_env(values[row])) for row in each) for each in rows.values()}
    if len(envs) > 1:
        raise Unranked(
            "these settings were not all run on the same environments, so none is the best"
        )
    return list(map(dict, rows)), np.stack([table[each].mean(0) for each in rows.values()])

"""Statistics over several tasks at once, after Agarwal et al. (2021)."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy.stats
import xarray as xr
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import intervals, tasks
from jaxrl_fa.analysis.intervals import PerSeed
from jaxrl_fa.analysis.study import Sweeps, as_study
from jaxrl_fa.analysis.tuning import tuned


def normalised_scores(
    study: Sweeps,
    *,
    tune: str = "per_env",
    variable: str | None = None,
    last: float | None = None,
    minimize: bool | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
) -> dict[str, dict[str, xr.DataArray]]:
    """The scores of `tuned`, on a scale that all tasks share and on which higher is better.

    Args:
        study: what `fa.study` returns, or a dict from (learner, environment) to a sweep's results.
        tune: this and the rest are as for `tuned`.
        variable: what to score.
        last: the fraction of each run to score.
        minimize: whether lower is better.
        bounds: for each task, the scores that become 0 and 1.

    Returns:
        For each learner, its scores by task, as `interquartile_mean`, `performance_profile` and
        `probability_of_improvement` take them.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, steps=20)
        >>> scores = fa.analysis.normalised_scores(study)
        >>> float(fa.analysis.interquartile_mean(scores["SARSA"]).centre)
        0.5
    """
    study = as_study(study, variable=variable, last=last, minimize=minimize, bounds=bounds)
    by_task = tasks.split(study)
    scores: dict[str, dict[str, xr.DataArray]] = {learner: {} for learner in study.learners}
    for (learner, task), best in tuned(study, tune=tune).items():
        values = tasks.normalised(best.scores.values, task, by_task, study.scoring)
        values = values if best.setting is not None else np.full_like(values, np.nan)
        scores[learner][task] = best.scores.copy(data=values).rename(None)
    return scores


def performance_profile(
    scores: Mapping[str, PerSeed], thresholds: ArrayLike | None = None, level: float = 0.95
) -> xr.Dataset:
    """The share of runs that score above each threshold, with each task counting alike.

    Args:
        scores: each task's, one for each seed, on a common scale.
        thresholds: by default 101, from the lowest score to the highest.
        level: the confidence of the interval at each threshold.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over `threshold`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> scores = {"easy": [5, 6, 7, 100], "hard": [0, 2, 3, 4]}
        >>> fa.analysis.performance_profile(scores, thresholds=[2, 6]).centre.values.tolist()
        [0.75, 0.25]
    """
    samples = _samples(scores)
    if thresholds is None:
        known = np.nan_to_num(np.concatenate(samples))
        thresholds = np.linspace(known.min(), known.max(), 101)
    limits = np.ravel(checks.finite_array("thresholds", thresholds))
    above = [np.where(np.isnan(x), np.nan, x > limits[:, None]) for x in samples]

    def share(*above: np.ndarray, axis: int) -> np.ndarray:
        return np.mean([each.mean(axis) for each in above], 0)

    return _probability(above, share, level, {"threshold": limits})


def probability_of_improvement(
    first: Mapping[str, PerSeed], second: Mapping[str, PerSeed], level: float = 0.95
) -> xr.Dataset:
    """The chance that a run of `first` scores above one of `second`, on a task picked at random.

    Args:
        first: each task's scores, one for each seed. Ties count half, and the scale does not matter.
        second: the same for what it is compared with, on the same tasks.
        level: the confidence of the interval.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> first, second = {"easy": [5, 7], "hard": [1, 1]}, {"easy": [4, 6], "hard": [1, 1]}
        >>> float(fa.analysis.probability_of_improvement(first, second).centre)
        0.625
    """
    samples = _samples(first)
    if _samples(second) and first.keys() != second.keys():
        raise checks.InputError(f"both need the same tasks, not {list(first)} and {list(second)}")
    samples += _samples({task: second[task] for task in first})

    def chance(*samples: np.ndarray, axis: int) -> np.ndarray:
        pairs = zip(samples[: len(first)], samples[len(first) :], strict=True)
        return np.mean([_beats(a, b, axis) for a, b in pairs], 0)

    return _probability(samples, chance, level, {})


def _beats(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    """Mann and Whitney's U, as a share of all pairs."""
    n, m = a.shape[axis], b.shape[axis]
    ranks = scipy.stats.rankdata(np.concatenate([a, b], axis), axis=axis)
    return (ranks.take(range(n), axis).mean(axis) - (n + 1) / 2) / m


def _samples(scores: Mapping[str, PerSeed]) -> list[np.ndarray]:
    is_by_task = isinstance(scores, Mapping) and not isinstance(scores, xr.Dataset)
    samples = [intervals.by_seed(x).values for x in scores.values()] if is_by_task else []
    if not samples or any(sample.ndim != 1 for sample in samples):
        raise checks.InputError("give a dict from tasks to scores, with one number for each seed")
    return samples


def _probability(
    samples: list[np.ndarray],
    statistic: Callable[..., np.ndarray],
    level: float,
    coordinates: dict[str, np.ndarray],
) -> xr.Dataset:
    centre, low, high = intervals.stratified(samples, statistic, level)
    # Resampling sees no doubt when all runs agree, so the interval is at least Wilson's there.
    runs = min(sample.shape[-1] for sample in samples) * (
        len(samples) if coordinates else len(samples) // 2
    )
    z = scipy.stats.norm.ppf((1 + level) / 2)
    low, high = np.clip(low, 0, runs / (runs + z**2)), np.clip(high, z**2 / (runs + z**2), 1)
    every = xr.DataArray(np.concatenate(samples, -1), coordinates, [*coordinates, "seed"])
    return intervals.as_dataset(every, centre, low, high)

"""Intervals over seeds, after Patterson et al., "Empirical Design in Reinforcement Learning".

Each function returns a Dataset with `centre`, `low` and `high`, and `missing`, which counts the
runs that were NaN. If any was, the other three are NaN: the rest are not a fair sample.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import scipy.stats
import xarray as xr
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks

PerSeed: TypeAlias = xr.DataArray | ArrayLike
"""A DataArray with a `seed` dimension, or one number for each seed."""

_RESAMPLES = 2000
_FEW_SEEDS = 10


def confidence_interval(data: PerSeed, level: float = 0.95, method: str = "t") -> xr.Dataset:
    """The mean over seeds, and where the true mean probably lies. One seed gives (-inf, inf).

    Args:
        data: a DataArray with a `seed` dimension, or one number for each seed.
        level: the confidence, between 0 and 1.
        method: "t" for Student's interval, or "bootstrap" for the expanded percentile bootstrap.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over the dimensions other than `seed`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> interval = fa.analysis.confidence_interval([8, 9, 10, 11, 12])
        >>> [round(float(interval[name]), 2) for name in ("low", "centre", "high")]
        [8.04, 10.0, 11.96]
    """
    data, level = by_seed(data), _level("level", level)
    method = checks.one_of("t", "bootstrap")("method", method)
    values, count = data.values, data.shape[-1]
    mean = values.mean(-1)
    if count == 1:
        return as_dataset(data, mean, mean - np.inf, mean + np.inf)
    if method == "bootstrap":
        return as_dataset(data, mean, *_bootstrap([values], np.mean, level))
    half = scipy.stats.t.ppf((1 + level) / 2, count - 1) * values.std(-1, ddof=1) / np.sqrt(count)
    return as_dataset(data, mean, mean - half, mean + half)


def tolerance_interval(data: PerSeed, coverage: float = 0.9, level: float = 0.95) -> xr.Dataset:
    """The median, and a range that holds `coverage` of all runs, whatever their distribution.

    The attribute `level` is the confidence reached. With too few seeds (46 for the defaults) the
    range is that of all of them, and the confidence is lower than was asked for.

    Args:
        data: a DataArray with a `seed` dimension, or one number for each seed.
        coverage: the share of all runs that the range should hold.
        level: the confidence that it does.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over the dimensions other than `seed`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> interval = fa.analysis.tolerance_interval(range(1, 102))
        >>> [float(interval[name]) for name in ("low", "centre", "high")]
        [2.0, 51.0, 100.0]
    """
    data, coverage, level = by_seed(data), _level("coverage", coverage), _level("level", level)
    ordered, count = np.sort(data.values), data.shape[-1]
    # The range from the k-th lowest to the k-th highest holds the coverage with this confidence.
    confidences = scipy.stats.binom.cdf(count - 2 * np.arange(1, count // 2 + 2), count, coverage)
    trimmed = max(int((confidences >= level).sum()) - 1, 0)
    interval = as_dataset(
        data, np.median(ordered, -1), ordered[..., trimmed], ordered[..., -1 - trimmed]
    )
    return interval.assign_attrs(level=float(confidences[trimmed]))


def paired_difference(
    first: PerSeed, second: PerSeed, level: float = 0.95, method: str = "t"
) -> xr.Dataset:
    """The confidence interval of `first` − `second`, seed by seed.

    Args:
        first: a DataArray with a `seed` dimension, or one number for each seed.
        second: the same for what it is compared with, on the same seeds and budget.
        level: the confidence, between 0 and 1.
        method: "t" for Student's interval, or "bootstrap" for the expanded percentile bootstrap.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over the dimensions other than `seed`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> gain = fa.analysis.paired_difference([11, 52, 93], [10, 50, 90])
        >>> float(gain.centre), round(float(gain.high), 2)
        (2.0, 4.48)
    """
    budgets = [getattr(each, "attrs", {}).get("budget") for each in (first, second)]
    if all(budgets) and budgets[0] != budgets[1]:
        raise checks.InputError(
            f"these scores are over {budgets[0]} and over {budgets[1]}, so they cannot be compared"
        )
    first, second = by_seed(first), by_seed(second)
    for name in set(first.dims) & set(second.dims):
        if set(first[name].values) != set(second[name].values):
            raise checks.InputError(
                f"a paired difference needs the same values of {name} on both sides"
            )
    return confidence_interval(first - second, level, method)


def interquartile_mean(tasks: Mapping[str, PerSeed], level: float = 0.95) -> xr.Dataset:
    """The mean of the middle half of all runs on all tasks (Agarwal et al. 2021).

    Args:
        tasks: each task's scores, on a common scale and with equally many seeds.
        level: the confidence of the interval, a bootstrap that resamples seeds within each task.

    Returns:
        A Dataset of `centre`, `low`, `high` and `missing`, over the dimensions other than `seed`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> tasks = {"easy": [5, 6, 7, 100], "hard": [0, 2, 3, 4]}
        >>> float(fa.analysis.interquartile_mean(tasks).centre)
        4.5
    """
    samples = [by_seed(scores) for scores in tasks.values()]
    if len({sample.shape for sample in samples}) != 1:
        raise checks.InputError(
            "give at least one task, and equally many seeds and points for each"
        )
    first = samples[0]
    for sample in samples:
        if set(sample.dims) != set(first.dims) or any(
            set(sample[name].values) != set(first[name].values) for name in first.dims[:-1]
        ):
            raise checks.InputError("every task needs the same settings and points")
    samples = [
        s.transpose(*first.dims).reindex_like(first.isel(seed=0, drop=True)) for s in samples
    ]
    values = [sample.values for sample in samples]

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        ordered = np.sort(np.concatenate(samples, axis), axis)
        cut = ordered.shape[axis] // 4
        return ordered.take(range(cut, ordered.shape[axis] - cut), axis).mean(axis)

    return as_dataset(xr.concat(samples, "seed"), *stratified(values, statistic, level))


def stratified(
    samples: list[np.ndarray], statistic: Callable[..., np.ndarray], level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A statistic of some samples, and the ends of its interval when each is resampled apart."""
    centre, level = statistic(*samples, axis=-1), _level("level", level)
    if any(sample.shape[-1] == 1 for sample in samples):
        return centre, centre - np.inf, centre + np.inf
    return centre, *_bootstrap(samples, statistic, level)


def _bootstrap(
    samples: list[np.ndarray], statistic: Callable[..., np.ndarray], level: float
) -> tuple[np.ndarray, np.ndarray]:
    # Plain percentiles are too narrow for few seeds; Hesterberg's (2015) expansion corrects that.
    count = min(sample.shape[-1] for sample in samples)
    widened = np.sqrt(count / (count - 1)) * scipy.stats.t.ppf((1 + level) / 2, count - 1)
    level = min(2 * scipy.stats.norm.cdf(widened) - 1, 1 - 1e-12)
    samples = list(map(np.nan_to_num, samples))  # `as_dataset` puts the NaNs back
    result = scipy.stats.bootstrap(
        samples,
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(10**7 // sum(sample.size for sample in samples), 1),
        axis=-1,
        confidence_level=level,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    low, high = result.confidence_interval
    if count >= _FEW_SEEDS:
        return low, high
    # No percentile can pass the extremes of a few seeds, so Student's interval is the least.
    centre, half = statistic(*samples, axis=-1), widened * result.standard_error
    return np.minimum(low, centre - half), np.maximum(high, centre + half)


def by_seed(data: PerSeed) -> xr.DataArray:
    """The data as floats, with `seed` as its last dimension."""
    if isinstance(data, xr.Dataset):
        raise checks.InputError(
            "give one variable, such as fa.analysis.scores(results), not the whole Dataset"
        )
    if not isinstance(data, xr.DataArray) and np.ndim(data) == 1:
        data = xr.DataArray(np.asarray(data), dims="seed")
    if not isinstance(data, xr.DataArray) or not data.sizes.get("seed"):
        raise checks.InputError(
            "the data needs a seed dimension, or to be one number for each seed"
        )
    return data.transpose(..., "seed").astype(float)


def _level(name: str, value: float) -> float:
    if not 0 < checks.real(name, value) < 1:
        raise checks.InputError(f"{name} must lie strictly between 0 and 1, not {value}")
    return float(value)


def as_dataset(
    data: xr.DataArray, centre: ArrayLike, low: ArrayLike, high: ArrayLike
) -> xr.Dataset:
    """An interval over the seeds of `data`, which is NaN wherever one of them is."""
    missing = data.isnull().sum("seed")
    parts = {"centre": centre, "low": low, "high": high}
    interval = {
        name: missing.copy(data=np.asarray(part)).where(missing == 0)
        for name, part in parts.items()
    }
    return xr.Dataset(interval | {"missing": missing})

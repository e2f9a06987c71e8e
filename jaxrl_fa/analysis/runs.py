"""Each run's learning curve, and one score for it."""

import json

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.runner.loop import episodes

_OF_THE_POLICY = "reward_per_step", "episode_return", "episode_length"
_OF_EPISODES = {"episode_return": "return", "episode_length": "length"}
# Points fall on whole steps of all environments, so ten of them are only about a tenth each.
_SLACK = 1.5


def time_axis(data: xr.Dataset | xr.DataArray) -> str:
    """Whether the points are along "episode" or "step"."""
    for name in ("episode", "step"):
        if name in data.dims:
            return name
    raise checks.InputError("these results have no episode or step dimension")


def check_one_sweep(results: object) -> None:
    """Refuse anything but the results of a sweep."""
    if not isinstance(results, xr.Dataset):
        raise checks.InputError(
            f"this takes the results of one sweep, not a {type(results).__name__}; call it on each"
        )


def grid_names(results: xr.Dataset) -> list[str]:
    """The dimensions of the grid."""
    check_one_sweep(results)
    return [str(name) for name in results.diverged.dims if name != "seed"]


def failed(results: xr.Dataset) -> xr.DataArray:
    """Which runs diverged, or stopped at the step limit."""
    return results.diverged | results.get("unfinished", False)


def num_envs(results: xr.Dataset) -> np.ndarray:
    """Each value that the config's `num_envs` takes."""
    config = json.loads(results.attrs.get("config", "{}"))
    usual = config.get("num_envs", 1) if isinstance(config, dict) else 1
    return np.ravel(results.coords.get("num_envs", usual))


def has_fixed_policy(results: xr.Dataset) -> bool:
    """Whether the policy was fixed, so that the learner had no say in the rewards."""
    task = results.attrs.get("task") or results.attrs.get("learner", "").partition(".")[0]
    return task in ("prediction", "offline")


def main_variable(results: xr.Dataset) -> str:
    """What to show if nothing is asked for.

    That is the value error; else, under a fixed or logged policy, the first measure by name that is
    one number; else the reward per step, or the return.

    Args:
        results: what `fa.sweep` or `fa.load` returns.

    Returns:
        The name of a variable of the results.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> fa.analysis.main_variable(results)
        'episode_return'
    """
    own = sorted(
        str(name)
        for name, data in results.data_vars.items()
        if name not in (*_OF_THE_POLICY, *episodes.NAMES)
        and data.dims == results.episode_return.dims
    )
    preferred = "value_error", *(own if has_fixed_policy(results) else ()), *_OF_THE_POLICY
    return next(name for name in preferred if name in results)


def curves(results: xr.Dataset, variable: str | None = None) -> xr.DataArray:
    """A variable for every run, with the gaps filled where no episode happened to end.

    Such a point takes the value of the episode that was under way, which for a run's last is the
    one that `scores` gives it. The points after a run diverged stay NaN.

    Args:
        results: what `fa.sweep` or `fa.load` returns.
        variable: the name of one in the results; by default `main_variable`.

    Returns:
        A DataArray over the grid's names, `seed`, and `episode` or `step`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> fa.analysis.curves(results, "episode_length").dims
        ('lam', 'seed', 'episode')
    """
    check_one_sweep(results)
    variable = main_variable(results) if variable is None else variable
    if variable not in results:
        raise checks.unknown("variable", variable, map(str, results.data_vars))
    data = results[variable]
    if variable not in _OF_EPISODES or "step" not in data.dims:
        return data
    data = data.transpose(*results.diverged.dims, "step")
    seen, index = data.notnull().values, np.arange(data.shape[-1])
    following = np.minimum.accumulate(np.where(seen, index, len(index))[..., ::-1], -1)[..., ::-1]
    filled = np.take_along_axis(data.values, np.minimum(following, index[-1]), -1)
    if (ongoing := results.get(f"ongoing_{_OF_EPISODES[variable]}")) is None:
        in_last = _last_episode_of_format_1(results, data)
    else:
        in_last = ongoing.transpose(*data.dims).values[..., -1:]
    return data.copy(data=np.where(following < len(index), filled, in_last))


def _last_episode_of_format_1(results: xr.Dataset, data: xr.DataArray) -> np.ndarray:
    """Format 1 has nothing on it. It gets the value before, until it outlasts the limit and all others."""
    steps = data.step.values
    last = np.where(data.notnull().values, np.arange(len(steps)), 0).max(-1, keepdims=True)
    time_limit = json.loads(results.attrs.get("protocol", "{}")).get("max_steps") or 0
    longest = max(time_limit, float(results.episode_length.fillna(0).max()))
    patience = num_envs(results).max() * longest
    known = (steps - steps[last] <= patience) & ~results.diverged.values[..., None]
    return np.where(known, np.take_along_axis(data.values, last, -1), np.nan)


def scores(results: xr.Dataset, variable: str | None = None, *, last: float = 1.0) -> xr.DataArray:
    """One number for each run, over the last fraction of it. A run that failed scores NaN.

    It is the mean over the points, but for returns and lengths under `steps=`. There it is the mean
    over the episodes that end in that fraction, whatever the points. An episode that the budget
    cuts off counts as a part of the one before it, until it has outlasted that; from then on it
    counts as it stands.

    Args:
        results: what `fa.sweep` or `fa.load` returns.
        variable: the name of one in the results; by default `main_variable`.
        last: the fraction of each run to score, counted from its end.

    Returns:
        A DataArray over the grid's names and `seed`, for the intervals and for `select`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> scores = fa.analysis.scores(results, last=1 / 3)
        >>> scores.dims, bool((scores == results.episode_return.sel(episode=3)).all())
        (('lam', 'seed'), True)
    """
    data, last = curves(results, variable), checks.positive_fraction("last", last)
    axis = time_axis(data)
    widths = _widths(results[axis].values)
    # How much of the stretch that each point covers lies in the last fraction.
    within = np.clip(np.cumsum(widths) - round((1 - last) * widths.sum(), 6), 0, widths)
    kept = {axis: within > 0}
    if _is_pooled(results, str(data.name)):
        if not can_score(results, str(data.name), last):
            raise checks.InputError(
                f"last={last:g} is less than the last of these {len(widths)} points; sweep with more points"
            )
        share = xr.DataArray((within / widths)[within > 0], dims=axis)
        mean = _mean_over_episodes(results.isel(kept), str(data.name), share)
    else:
        weights = xr.DataArray((within / within.sum())[within > 0], dims=axis)
        mean = (data.isel(kept) * weights).sum(axis, skipna=False)
    mean = mean.where(np.isfinite(mean) & ~failed(results)).rename(data.name)
    return mean.assign_attrs(
        budget=f"{results[axis].values[-1]:,} {axis}s",
        of_fixed_policy=int(has_fixed_policy(results) and data.name in _OF_THE_POLICY),
    )


def can_score(results: xr.Dataset, variable: str | None, last: float) -> bool:
    """Whether the points are close enough together to tell that last fraction from the rest."""
    widths = _widths(results[time_axis(results)].values)
    pooled = _is_pooled(results, variable or main_variable(results))
    return not pooled or widths[-1] <= _SLACK * last * widths.sum()


def _is_pooled(results: xr.Dataset, variable: str) -> bool:
    return variable in _OF_EPISODES and "ended_steps" in results


def _widths(positions: np.ndarray) -> np.ndarray:
    """The stretch that each point covers. They need not be evenly spaced, nor start at 0."""
    return np.diff(
        positions, prepend=max(2 * positions[0] - positions[1], 0) if len(positions) > 1 else 0
    )


def _mean_over_episodes(results: xr.Dataset, variable: str, share: xr.DataArray) -> xr.DataArray:
    def count(steps: xr.DataArray, length: xr.DataArray) -> xr.DataArray:
        return (steps / length).where(steps != 0, 0)

    def total(episodes: xr.DataArray, mean: xr.DataArray) -> xr.DataArray:
        return (episodes * mean).where(episodes != 0, 0)

    end = results.isel(step=-1, drop=True)
    ended = share * count(results.ended_steps, results.episode_length)
    ongoing = count(end.ongoing_steps, end.ongoing_length)
    sums = total(ended, results[variable]).sum("step", skipna=False)
    sums += total(ongoing, end[f"ongoing_{_OF_EPISODES[variable]}"])
    return sums / (ended.sum("step", skipna=False) + ongoing)

"""Each run's learning curve, and one score for it."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_fa import checks

_OF_THE_POLICY = "reward_per_step", "episode_return", "episode_length"


def time_axis(data: xr.Dataset | xr.DataArray) -> str:
    """Whether the points are along "episode" or "step"."""
    for name in ("episode", "step"):
        if name in data.dims:
            return name
    raise checks.InputError("these results have no episode or step dimension")


def check_one_sweep(results: Any) -> None:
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


def is_prediction(results: xr.Dataset) -> bool:
    """Whether the policy was fixed, so that the learner had no say in the rewards."""
    task = results.attrs.get("task") or results.attrs.get("learner", "").partition(".")[0]
    return task == "prediction"


def main_variable(results: xr.Dataset) -> str:
    """What to show if nothing is asked for.

    That is the value error; else for prediction the first measure by name that is one number; else the
    reward per step, or the return.
    """
    own = sorted(
        str(name)
        for name, data in results.data_vars.items()
        if name not in _OF_THE_POLICY and data.dims == results.episode_return.dims
    )
    preferred = "value_error", *(own if is_prediction(results) else ()), *_OF_THE_POLICY
    return next(name for name in preferred if name in results)


def curves(results: xr.Dataset, variable: str | None = None) -> xr.DataArray:
    """A variable for every run, with the gaps filled where no episode happened to end.

    Such a point takes the value of the episode that was under way. In a run's last episode, which
    has no value, it takes that of the one before, unless the episode has outlasted both the time
    limit and all others. The points after a run diverged stay NaN.
    """
    check_one_sweep(results)
    variable = main_variable(results) if variable is None else variable
    if variable not in results:
        raise checks.unknown("variable", variable, map(str, results.data_vars))
    data = results[variable]
    if variable not in ("episode_return", "episode_length") or "step" not in data.dims:
        return data
    data = data.transpose(*results.diverged.dims, "step")
    seen, index, steps = data.notnull().values, np.arange(data.shape[-1]), data.step.values
    following = np.minimum.accumulate(np.where(seen, index, len(index))[..., ::-1], -1)[..., ::-1]
    last = np.where(seen, index, 0).max(-1, keepdims=True)
    time_limit = json.loads(results.attrs.get("protocol", "{}")).get("max_steps") or 0
    config = json.loads(results.attrs.get("config", "{}"))
    num_envs = results.coords.get(
        "num_envs", config.get("num_envs", 1) if isinstance(config, dict) else 1
    )
    patience = int(np.max(num_envs)) * max(
        time_limit, float(results.episode_length.fillna(0).max())
    )
    known = (following < len(index)) | (
        (steps - steps[last] <= patience) & ~results.diverged.values[..., None]
    )
    filled = np.take_along_axis(data.values, np.minimum(following, last), -1)
    return data.copy(data=np.where(known, filled, np.nan))


def scores(results: xr.Dataset, variable: str | None = None, *, last: float = 1.0) -> xr.DataArray:
    """The mean of each run's curve, over the last fraction of it. A run that failed scores NaN."""
    data = curves(results, variable)
    axis = time_axis(data)
    marks = results[axis].values
    # Points need not be evenly spaced, so each counts for the stretch that it covers.
    widths = np.diff(marks, prepend=marks[0] - (marks[1] - marks[0]) if len(marks) > 1 else 0)
    start = marks[-1] - checks.positive_fraction("last", last) * widths.sum()
    kept = marks > start + 1e-6
    weights = xr.DataArray(widths[kept] / widths[kept].sum(), dims=axis)
    mean = (data.isel({axis: kept}) * weights).sum(axis, skipna=False)
    mean = mean.where(np.isfinite(mean) & ~failed(results)).rename(data.name)
    return mean.assign_attrs(
        budget=f"{marks[-1]:,} {axis}s",
        of_fixed_policy=int(is_prediction(results) and data.name in _OF_THE_POLICY),
    )

"""The settings of a sweep as rows, whether its grid was a product, a list or a random search."""

import math
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from jaxrl_fa.runner.planning.grid import ENV, SETTING

Data = TypeVar("Data", xr.Dataset, xr.DataArray)

Values = dict[str, Any]
"""What a setting gives to each field that the grid varies."""


def as_rows(data: Data) -> Data:
    """Results or scores along one dimension, `setting`, with each field as a coordinate along it.

    `setting` counts from 0, with a product's last field varying fastest. With no grid there is one.
    """
    dims = [str(dim) for dim in _per_run(data).dims if dim not in ("seed", "episode", "step")]
    if dims == [SETTING]:
        return data
    if not dims:
        return data.drop_vars(SETTING, errors="ignore").expand_dims({SETTING: [0]})
    shape = [data.sizes[dim] for dim in dims]
    places = np.unravel_index(np.arange(math.prod(shape)), shape)
    data = data.assign_coords({dim: data[dim] for dim in dims})
    rows = data.isel({dim: xr.Variable("_row", x) for dim, x in zip(dims, places, strict=True)})
    rows = rows.drop_vars(SETTING, errors="ignore").rename(_row=SETTING)
    return rows.assign_coords({SETTING: np.arange(math.prod(shape))}).transpose(SETTING, ...)


def values_of(rows: Data) -> list[Values]:
    """Each of `as_rows`'s settings."""
    columns = {
        str(name): coordinate.values.tolist()
        for name, coordinate in rows.coords.items()
        if coordinate.dims == (SETTING,) and name != SETTING
    }
    if not columns and rows.sizes[SETTING] > 1:  # a user's own array of scores
        columns = {SETTING: rows[SETTING].values.tolist()}
    return [{name: x[i] for name, x in columns.items()} for i in range(rows.sizes[SETTING])]


def is_of_env(name: str) -> bool:
    """Whether a name in a grid belongs to the task, and so is not the learner's to choose."""
    return name.startswith(ENV)


def of_env(values: Values) -> Values:
    """The part of a setting that says which task it is."""
    return {name: x for name, x in values.items() if is_of_env(name)}


def of_learner(values: Values) -> Values:
    """The part of a setting that may be tuned."""
    return {name: x for name, x in values.items() if not is_of_env(name)}


def _per_run(data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    return data.diverged if isinstance(data, xr.Dataset) else data

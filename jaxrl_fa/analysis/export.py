"""Results as CSV."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrl_fa import checks


def to_csv(results: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a row for each run and point. NaN is an empty cell, and an array takes a column an entry."""
    dims = results.episode_return.dims
    columns = {}
    for name, data in results.data_vars.items():
        extra = [dim for dim in data.dims if dim not in dims]
        if not extra:
            columns[name] = data
            continue
        entries = data.stack(entry=extra, create_index=False).transpose("entry", ...)
        columns |= {f"{name}_{i}": entry for i, entry in enumerate(entries)}
    frame = xr.Dataset(columns).to_dataframe(dims).reset_index()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_as_text)
    try:
        frame.rename(columns=_as_text).to_csv(
            Path(path), index=False, mode="w" if overwrite else "x"
        )
    except FileExistsError:
        raise checks.InputError(f"{path} already exists") from None


def _as_text(value: Any) -> str:
    """Keep a spreadsheet from running a label as a formula."""
    return f"'{value}" if str(value).startswith(("=", "+", "-", "@", "\t", "\r")) else str(value)

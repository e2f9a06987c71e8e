"""Results as CSV."""

import os
from pathlib import Path

import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa._files import replacing


def to_csv(results: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a row for each run and point. NaN is an empty cell, and an array takes a column an entry.

    The entries of `w` are `w_0`, `w_1` and so on, or `w__0` if such a name is taken.

    Args:
        results: what `fa.sweep` or `fa.load` returns.
        path: the file to write.
        overwrite: whether to replace a file that exists. If not, that is an error.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> fa.analysis.to_csv(results, "results.csv")
        >>> from pathlib import Path
        >>> header, *rows = Path("results.csv").read_text().splitlines()
        >>> header.split(",")[:3], len(rows)
        (['lam', 'seed', 'episode'], 24)
    """
    dims = results.episode_return.dims
    columns = {
        name: data for name, data in results.data_vars.items() if set(data.dims) <= set(dims)
    }
    for name in [name for name in results.data_vars if name not in columns]:
        extra = [dim for dim in results[name].dims if dim not in dims]
        entries = results[name].stack(entry=extra, create_index=False).transpose("entry", ...)
        stem = f"{name}_"
        while any(f"{stem}{i}" in columns or f"{stem}{i}" in dims for i in range(len(entries))):
            stem += "_"
        columns |= {f"{stem}{i}": entry for i, entry in enumerate(entries)}
    frame = xr.Dataset(columns).to_dataframe(dims).reset_index()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_as_text)
    if Path(path).exists() and not overwrite:
        raise checks.InputError(f"{path} already exists")
    with replacing(Path(path)) as file:
        frame.rename(columns=_as_text).to_csv(file, index=False)


def _as_text(value: object) -> str:
    """Keep a spreadsheet from running a label as a formula."""
    return f"'{value}" if str(value).startswith(("=", "+", "-", "@", "\t", "\r")) else str(value)

"""What the commands print and draw."""

from collections.abc import Sequence
from pathlib import Path

import rich
import xarray as xr
from rich.table import Table
from rich.text import Text

import jaxrl_fa as fa


def shown_variables(results: xr.Dataset) -> list[str]:
    """The main variable, and those that the command line measures besides."""
    others = [name for name in ("greedy_return", "start_value") if name in results]
    return list(dict.fromkeys([fa.analysis.main_variable(results), *others]))


def print_summary(results: xr.Dataset) -> None:
    """A table with a row for each setting."""
    for variable in shown_variables(results):
        rows = fa.analysis.summary(results, variable)
        table = Table(*rows[0], box=None)
        for row in rows:
            table.add_row(*map(Text, row.values()))
        print(
            f"Mean {variable.replace('_', ' ')} and its 95% interval over seeds ({results.sizes['seed']}):"
        )
        rich.print(table)


def save_curves(panels: Sequence[tuple[xr.Dataset, str]], path: Path) -> None:
    """Learning curves side by side, for each pair of results and a variable."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 * len(panels), 4), layout="constrained")
    for ax, (results, variable) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        fa.analysis.plot_curves(results, variable, ax=ax)
        learner = results.attrs["learner"].rpartition(".")[2]
        ax.set_title(f"{learner} on {results.attrs['env']}, {results.sizes['seed']} seeds")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    print(f"Saved {path}")

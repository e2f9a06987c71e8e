"""One self-contained HTML page that compares sweeps."""

import base64
import io
import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_fa._config import checks
from jaxrl_fa._files import write_text
from jaxrl_fa.analysis import labels, plots, runs, selection

_SIGNATURE = '<meta name="generator" content="jaxrl_fa">'
_MOST_CURVES = 12


def write_report(sweeps: Mapping[str, xr.Dataset], path: str | os.PathLike[str]) -> None:
    """Write the page for some labelled sweeps. It replaces an earlier report, but no other file.

    Args:
        sweeps: the results of each, by label. Those on one task are also drawn together.
        path: the HTML file to write.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> fa.analysis.write_report({"SARSA(λ)": results}, "report.html")
        >>> from pathlib import Path
        >>> "Best setting" in Path("report.html").read_text(encoding="utf-8")
        True
    """
    path = Path(path)
    if path.exists() and _SIGNATURE not in path.read_text(encoding="utf-8", errors="replace")[:500]:
        raise checks.InputError(f"{path} exists and is not a report; give another name")
    comparable: dict[tuple[str, ...], dict[str, xr.Dataset]] = defaultdict(dict)
    sections = []
    for name, results in sweeps.items():
        choice = _choice(results)
        sections.append(_section(name, results, choice))
        task = (
            results.attrs["env"],
            runs.main_variable(results),
            runs.time_axis(results),
            results.attrs["protocol"],
        )
        comparable[task][name] = _at_best(results, choice)
    comparisons = [
        {"title": env, "image": _image(plots.plot_curves, group)}
        for (env, *_), group in comparable.items()
        if len(group) > 1
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("report.html").render(sections=sections, comparisons=comparisons)
    write_text(path, page)


def _choice(results: xr.Dataset) -> selection.Selection | None:
    try:
        return selection.select(runs.scores(results)) if runs.grid_names(results) else None
    except selection.Unranked:
        return None


def _at_best(results: xr.Dataset, choice: selection.Selection | None) -> xr.Dataset:
    """The chosen setting or, if none could be chosen, the first with the fewest failed runs."""
    if choice is not None:
        return results.sel({name: [value] for name, value in choice.setting.items()})
    failures = runs.failed(results).sum("seed")
    fewest = np.unravel_index(failures.values.argmin(), failures.shape)
    return results.isel({name: [i] for name, i in zip(failures.dims, fewest, strict=True)})


def _section(name: str, results: xr.Dataset, choice: selection.Selection | None) -> dict[str, Any]:
    grid = runs.grid_names(results)
    is_crowded = results.diverged.size > _MOST_CURVES * results.sizes["seed"]
    shown = _at_best(results, choice) if is_crowded else results
    images = {"Learning curves": _image(plots.plot_curves, shown)}
    if "greedy_return" in results:
        images["Greedy evaluation"] = _image(plots.plot_curves, shown, "greedy_return")
    if grid:
        parameter = "step_size" if "step_size" in grid else grid[0]
        images["Sensitivity"] = _image(plots.plot_sensitivity, results, parameter)
    if len(grid) == 2:
        images["Heat map"] = _image(plots.plot_heat_map, results, *grid)
    facts = {key: results.attrs[key] for key in ("learner", "env", "backend")}
    axis = runs.time_axis(results)
    return {
        "name": name,
        "facts": facts
        | {"seeds": results.sizes["seed"], f"{axis}s": f"{int(results[axis][-1]):,}"},
        "failures": labels.failures(results),
        "variable": runs.main_variable(results).replace("_", " "),
        "rows": labels.summary(results),
        "choice": choice,
        "images": images,
        "details": json.dumps(
            {k: json.loads(results.attrs[k]) for k in ("config", "protocol", "versions")}, indent=2
        ),
    }


def _image(plot: Callable[..., Any], *args: Any) -> str:
    figure, buffer = Figure(figsize=(6, 3.8), layout="constrained"), io.BytesIO()
    plot(*args, ax=figure.add_subplot())
    figure.savefig(buffer, format="png", dpi=140)
    return base64.b64encode(buffer.getvalue()).decode()

"""One self-contained HTML page that compares sweeps."""

import base64
import io
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_fa._config import checks
from jaxrl_fa._files import write_text
from jaxrl_fa.analysis import labels, panels, plots, runs, selection, settings, tables, tuning
from jaxrl_fa.analysis.across_tasks import normalised_scores, probability_of_improvement
from jaxrl_fa.analysis.intervals import interquartile_mean
from jaxrl_fa.analysis.study import Scoring, Study, Sweeps, as_study
from jaxrl_fa.analysis.study_plots import plot_profiles, plot_study
from jaxrl_fa.runner.planning.grid import SETTING

_SIGNATURE = '<meta name="generator" content="jaxrl_fa">'
_MOST_CURVES = 12


def write_report(
    sweeps: Mapping[str, xr.Dataset] | Sweeps,
    path: str | os.PathLike[str],
    *,
    tune: str = "per_env",
) -> None:
    """Write the page for a study or some sweeps. It replaces an earlier report, but no other file.

    Args:
        sweeps: a study, or the results of each sweep by label. The page opens with a table of each
            on each task.
        path: the HTML file to write.
        tune: how the table's settings are chosen, as for `tuned`.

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
    tune = checks.one_of(*tuning.WAYS)("tune", tune)
    if not sweeps or isinstance(sweeps, xr.Dataset):
        raise checks.InputError("give a study, or a dict from labels to the results of sweeps")
    if all(isinstance(key, tuple) for key in sweeps):
        study = as_study(cast(Sweeps, sweeps))
        named = {" on ".join(key): results for key, results in study.items()}
    else:
        named = {str(label): results for label, results in sweeps.items()}
        study = _as_study(named)
    sections = [_section(name, results, study.scoring) for name, results in named.items()]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("report.html").render(sections=sections, **_overview(study, tune))
    write_text(path, page)


def _as_study(sweeps: Mapping[str, xr.Dataset]) -> Study:
    """Sweeps are of one task if they agree in environment, protocol, variable and budget."""
    tasks: dict[tuple[Any, ...], str] = {}
    keyed = {}
    for label, results in sweeps.items():
        variable, env, axis = (
            runs.main_variable(results),
            results.attrs["env"],
            runs.time_axis(results),
        )
        task = env, results.attrs["protocol"], variable, axis, int(results[axis][-1])
        alike = sum(other[0] == env for other in tasks)
        keyed[label, tasks.setdefault(task, f"{env} ({alike + 1})" if alike else env)] = results
    return Study(keyed)


def _overview(study: Study, tune: str) -> dict[str, Any]:
    try:
        sheet = tables.sheet(study, tune)
    except selection.Unranked as error:
        return {"no_table": str(error)}
    curves = _encoded(
        plot_study(study, tune=tune, figure=panels.figure_for(len(sheet.rows[0]) - 1))
    )
    scores = normalised_scores(study, tune=tune)
    shapes = {tuple((task, x.size) for task, x in own.items()) for own in scores.values()}
    tasks = {tuple(own) for own in scores.values()}
    if (
        len(scores) < 2
        or len(tasks) > 1
        or len(min(tasks)) < 2
        or any(len({n for _, n in x}) > 1 for x in shapes)
    ):
        return {"sheet": sheet, "curves": curves}

    def cells(learner: str) -> list[str]:
        chances = (
            ""
            if other == learner
            else _range(probability_of_improvement(scores[learner], scores[other]))
            for other in scores
        )
        return [learner, _range(interquartile_mean(scores[learner])), *chances]

    headings = ["Learner", "IQM", *(f"Chance of beating {other}" for other in scores)]
    across = {"rows": [headings, *map(cells, scores)], "image": _image(plot_profiles, scores)}
    return {
        "sheet": sheet,
        "curves": curves,
        "across": across,
        "has_bounds": bool(study.scoring.bounds),
    }


def _range(interval: xr.Dataset) -> str:
    if interval.missing:
        return f"no value in {int(interval.missing)} runs"
    return "{:.2f} ({:.2f} to {:.2f})".format(
        *(float(interval[x]) for x in ("centre", "low", "high"))
    )


def _choice(results: xr.Dataset, scoring: Scoring) -> selection.Selection | None:
    if not any(map(settings.of_learner, settings.values_of(settings.as_rows(results)))):
        return None
    try:
        scores = runs.scores(results, scoring.variable, last=scoring.last)
        return selection.select(scores, minimize=scoring.minimize)
    except selection.Unranked:
        return None


def _at_best(results: xr.Dataset, choice: selection.Selection | None) -> xr.Dataset:
    """The chosen setting or, if none could be chosen, the first with the fewest failed runs."""
    rows = settings.as_rows(results)
    if choice is None:
        return rows.isel({SETTING: [int(runs.failed(rows).sum("seed").values.argmin())]})
    values = map(settings.of_learner, settings.values_of(rows))
    return rows.isel({SETTING: [each == choice.setting for each in values]})


def _section(name: str, results: xr.Dataset, scoring: Scoring) -> dict[str, Any]:
    choice, variable = _choice(results, scoring), scoring.variable or runs.main_variable(results)
    grid = list(settings.values_of(settings.as_rows(results))[0])
    is_crowded = results.diverged.size > _MOST_CURVES * results.sizes["seed"]
    shown = _at_best(results, choice) if is_crowded else results
    images = {"Learning curves": _image(plots.plot_curves, shown, variable)}
    if "greedy_return" in results and variable != "greedy_return":
        images["Greedy evaluation"] = _image(plots.plot_curves, shown, "greedy_return")
    if grid:
        parameter = "step_size" if "step_size" in grid else grid[0]
        images["Sensitivity"] = _image(
            plots.plot_sensitivity, results, parameter, variable, last=scoring.last
        )
    if len(grid) == 2:
        images["Heat map"] = _image(
            plots.plot_heat_map, results, *grid, variable, last=scoring.last
        )
    facts = {key: results.attrs[key] for key in ("learner", "env", "backend")}
    axis = runs.time_axis(results)
    return {
        "name": name,
        "facts": facts
        | {"seeds": results.sizes["seed"], f"{axis}s": f"{int(results[axis][-1]):,}"},
        "failures": labels.failures(results),
        "variable": variable.replace("_", " "),
        "rows": labels.summary(results, variable),
        "choice": choice,
        "images": images,
        "details": json.dumps(
            {k: json.loads(results.attrs[k]) for k in ("config", "protocol", "versions")}, indent=2
        ),
    }


def _image(plot: Callable[..., Any], *args: Any, **options: Any) -> str:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    plot(*args, **options, ax=figure.add_subplot())
    return _encoded(figure)


def _encoded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return base64.b64encode(buffer.getvalue()).decode()

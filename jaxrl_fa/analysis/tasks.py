"""A study by task. Each environment is one, or one for each setting of its options in the grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import runs, selection, settings
from jaxrl_fa.analysis.study import Scoring, Study
from jaxrl_fa.runner.planning.grid import ENV, SETTING


class Candidates(NamedTuple):
    """The settings of one learner on one task.

    Attributes:
        sweep: the key of their sweep in the study.
        rows: their results, along `setting`.
        values: their fields, the environment's too.
        scores: over `setting` and `seed`.
        sign: 1 if a higher score is better, and else −1.
    """

    sweep: tuple[str, str]
    rows: xr.Dataset
    values: list[settings.Values]
    scores: xr.DataArray
    sign: int


Tasks = dict[tuple[str, str], Candidates]
"""By the labels of a learner and a task."""


def split(study: Study) -> Tasks:
    """The candidates of each learner on each task, which must be fit to compare."""
    tasks: Tasks = {}
    for (learner, env), results in study.items():
        rows = settings.as_rows(results)
        scores, values = score(rows, study.scoring), settings.values_of(rows)
        sign = -1 if selection.direction(scores, study.scoring.minimize) else 1
        names = [_name(env, settings.of_env(each)) for each in values]
        for task in dict.fromkeys(names):
            own = [i for i, name in enumerate(names) if name == task]
            at = {SETTING: own}
            tasks[learner, task] = Candidates(
                (learner, env), rows.isel(at), [values[i] for i in own], scores.isel(at), sign
            )
    for task in dict.fromkeys(task for _, task in tasks):
        _check_comparable(task, on_task(tasks, task))
    return tasks


def score(results: xr.Dataset, scoring: Scoring) -> xr.DataArray:
    """One number for each run."""
    scores = runs.scores(results, scoring.variable, last=scoring.last)
    if scores.ndim != results.diverged.ndim:
        raise checks.InputError(f"{scores.name} must be one number at each point")
    return scores.transpose(..., "seed")


def on_task(tasks: Tasks, task: str) -> list[Candidates]:
    """Those of every learner."""
    return [candidates for (_, name), candidates in tasks.items() if name == task]


def normalised(
    scores: np.ndarray, task: str, tasks: Tasks, scoring: Scoring, seeds: slice = slice(None)
) -> np.ndarray:
    """Scores on a scale that all tasks share, where 1 is good.

    It is the line through the task's `bounds`, or else the share of the task's runs, of every
    learner and setting at these `seeds`, that a score beats. Ties count half.
    """
    rivals = on_task(tasks, task)
    if scoring.bounds is not None:
        poor, good = read_bounds(scoring, task, rivals[0].sweep[1])
        return (scores - poor) / (good - poor)
    sign = rivals[0].sign
    pool = np.concatenate([each.scores.values[:, seeds].ravel() for each in rivals])
    pool = np.sort(np.nan_to_num(sign * pool, nan=-np.inf))
    places = (np.searchsorted(pool, sign * scores, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return np.where(np.isnan(scores), np.nan, sum(places) / (2 * len(pool)))


def read_bounds(scoring: Scoring, task: str, env: str) -> tuple[float, float]:
    """A poor and a good score of a task, or else of its environment."""
    bounds = scoring.bounds or {}
    pair = checks.each(checks.real)(f"bounds[{task!r}]", bounds.get(task, bounds.get(env, ())))
    if len(set(pair)) != 2 or len(pair) != 2:
        raise checks.InputError(f"bounds needs a poor score and a good one for {task!r}")
    return pair


def _name(env: str, options: settings.Values) -> str:
    def shown(value: object) -> str:
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

    return ", ".join(
        [env, *(f"{name.removeprefix(ENV)}={shown(x)}" for name, x in options.items())]
    )


def _check_comparable(task: str, rivals: Sequence[Candidates]) -> None:
    def refuse(what: str, found: Sequence[object]) -> None:
        each = ", ".join(
            f"{x} for {rival.sweep[0]}" for x, rival in zip(found, rivals, strict=True)
        )
        raise checks.InputError(f"the {what} on {task} differ, so they cannot be compared: {each}")

    if len(set(names := [rival.scores.name for rival in rivals])) > 1:
        refuse("variables", names)
    axes = [runs.time_axis(rival.rows) for rival in rivals]
    lengths = [int(rival.rows[axis][-1]) for rival, axis in zip(rivals, axes, strict=True)]
    # A budget is rounded up to whole steps of all of a run's environments.
    rounding = max(np.lcm.reduce(runs.num_envs(rival.rows)) for rival in rivals)
    if len(set(axes)) > 1 or np.ptp(lengths) >= rounding:
        refuse("budgets", [rival.scores.attrs["budget"] for rival in rivals])

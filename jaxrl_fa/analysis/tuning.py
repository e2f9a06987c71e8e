"""Each learner's best setting on each task, scored on seeds that had no say in the choice."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import selection, settings, tasks
from jaxrl_fa.analysis.study import Study, Sweeps, as_study
from jaxrl_fa.runner.planning.grid import SETTING

WAYS = "per_env", "across_envs"

Winners = dict[tuple[str, str], int | None]
"""For each learner and task, a place among its candidates; None if each has a failed run."""


class Tuned(NamedTuple):
    """One learner on one task, at its best setting.

    Attributes:
        setting: that setting, or None if every setting has a run that failed.
        results: its runs on seeds that had no say in the choice. With no `setting`, those of the one
            with the fewest failures.
        scores: one for each of those runs.
        seeds: which they are: "fresh" from a study's second stage, "held out" for the second half of
            the sweep's, or "all" if there was no choice to make.
        on_edge: the fields whose best value is the lowest or the highest that was tried.
        minimize: whether a lower score is better.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, steps=20)
        >>> best = fa.analysis.tuned(study)["SARSA", "PuddleWorld"]
        >>> best.setting, best.seeds, best.scores.dims
        ({}, 'all', ('seed',))
    """

    setting: dict[str, object] | None
    results: xr.Dataset
    scores: xr.DataArray
    seeds: str
    on_edge: tuple[str, ...]
    minimize: bool


def tuned(
    study: Sweeps,
    *,
    tune: str = "per_env",
    variable: str | None = None,
    last: float | None = None,
    minimize: bool | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
) -> dict[tuple[str, str], Tuned]:
    """The best setting of each learner on each task, with scores that luck has not inflated.

    If the study reran these winners, all its seeds choose and the fresh ones score. Otherwise half
    of the seeds choose and the other half score. A setting with a failed run cannot win.

    Args:
        study: what `fa.study` returns, or a dict from (learner, environment) to a sweep's results.
        tune: "per_env" for the best setting on each task, or "across_envs" for one setting for each
            learner, by its mean normalised score.
        variable: what to score. This and the rest are by default as the study was given them.
        last: the fraction of each run to score, counted from its end.
        minimize: whether lower is better, as for `select`.
        bounds: for each task or environment, a poor score and a good one, which are normalised to 0
            and 1. With none, a score becomes the share of the study's runs on its task that it beats.

    Returns:
        A `Tuned` for each pair of a learner and a task. A grid over an environment's options makes a
        task of each value, such as "CartPole-v1, gravity=1.6".

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> grid = {"epsilon": [0.1, 1]}
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], grid=grid, seeds=4, episodes=20)
        >>> best = fa.analysis.tuned(study)["SARSA", "PuddleWorld"]
        >>> best.setting, best.seeds, best.on_edge
        ({'epsilon': 0.1}, 'fresh', ('epsilon',))
    """
    study = as_study(study, variable=variable, last=last, minimize=minimize, bounds=bounds)
    tune, by_task = checks.one_of(*WAYS)("tune", tune), tasks.split(study)
    best = winners(study, by_task, tune)
    with_choice = [
        key for key, place in best.items() if place is not None and len(by_task[key].values) > 1
    ]
    reruns = {key: _rerun(study, by_task[key], best[key]) for key in with_choice}
    half = 0
    if any(rerun is None for rerun in reruns.values()):
        half = min(by_task[key].rows.sizes["seed"] for key in with_choice) // 2
        best, reruns = winners(study, by_task, tune, slice(max(half, 1))), {}

    def at_best(key: tuple[str, str]) -> Tuned:
        candidates, place = by_task[key], best[key]
        fewest_failures = int(candidates.scores.isnull().sum("seed").values.argmin())
        results = candidates.rows.isel(
            {SETTING: fewest_failures if place is None else place}, drop=True
        )
        seeds, tried = "all", list(map(settings.of_learner, candidates.values))
        if (rerun := reruns.get(key)) is not None:
            results, seeds = rerun, "fresh"
        elif place is not None and len(tried) > 1:
            results, seeds = results.isel(seed=slice(half, None)), "held out"
        setting = None if place is None else tried[place]
        on_edge = selection.on_edge(setting or {}, tried)
        scores = tasks.score(results, study.scoring)
        return Tuned(setting, results, scores, seeds, on_edge, candidates.sign < 0)

    return {key: at_best(key) for key in by_task}


def winners(study: Study, by_task: tasks.Tasks, tune: str, seeds: slice = slice(None)) -> Winners:
    """The best candidates on some of the seeds."""
    merits = {}
    for key, each in by_task.items():
        scores = each.sign * each.scores.values[:, seeds]
        if tune == "across_envs":
            scores = tasks.normalised(each.sign * scores, key[1], by_task, study.scoring, seeds)
        merits[key] = np.where(each.scores.notnull().all("seed"), scores.mean(1), np.nan)
    if tune == "across_envs":
        merits = {key: _mean_over_tasks(key, by_task, merits) for key in merits}
    return {key: None if np.isnan(x).all() else int(np.nanargmax(x)) for key, x in merits.items()}


def _mean_over_tasks(
    key: tuple[str, str], by_task: tasks.Tasks, merits: Mapping[tuple[str, str], np.ndarray]
) -> np.ndarray:
    def names(key: tuple[str, str]) -> list[str]:
        return [str(sorted(settings.of_learner(each).items())) for each in by_task[key].values]

    own = [other for other in by_task if other[0] == key[0]]
    by_name = [dict(zip(names(other), merits[other], strict=True)) for other in own]
    if any(each.keys() != by_name[0].keys() for each in by_name):
        raise selection.Unranked(
            f"to be tuned across environments, {key[0]} needs the same settings on each; a dict "
            "from labels to values lets one label have another value on each"
        )
    # The smallest of nudges breaks ties in one order, whatever the order on this task.
    order = {name: place for place, name in enumerate(by_name[0])}
    return np.array(
        [np.mean([x[name] for x in by_name]) - 1e-14 * order[name] for name in names(key)]
    )


def _rerun(study: Study, candidates: tasks.Candidates, place: int | None) -> xr.Dataset | None:
    for rerun in map(settings.as_rows, study.reruns.get(candidates.sweep, ())):
        if place is not None and settings.values_of(rerun) == [candidates.values[place]]:
            return rerun.isel({SETTING: 0}, drop=True)
    return None

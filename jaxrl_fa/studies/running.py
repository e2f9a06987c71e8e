"""One call runs a paper's experiments."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import selection, tasks, tuning
from jaxrl_fa.analysis.study import Scoring, Study
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.runner.execution.job import Job, warn_about
from jaxrl_fa.runner.execution.progress import Show, bar
from jaxrl_fa.runner.execution.team import together
from jaxrl_fa.runner.planning.devices import DeviceLike
from jaxrl_fa.runner.planning.grid import SETTING, GridLike
from jaxrl_fa.runner.planning.plan import read_seeds
from jaxrl_fa.runner.sweep import STEP_LIMIT
from jaxrl_fa.studies import entries, planning
from jaxrl_fa.studies.entries import Entries, PerEnv
from jaxrl_fa.studies.folder import Key, StudyFolder

FIRST_FRESH_SEED = 1_000_000
"""Far from the first stage's, so that those can grow."""


def study(
    learners: Entries,
    envs: Mapping[str, EnvLike] | Iterable[EnvLike],
    *,
    grid: GridLike | PerEnv | None = None,
    seeds: int | Iterable[int] = 1,
    fresh_seeds: int | None = None,
    steps: float | PerEnv | None = None,
    episodes: float | PerEnv | None = None,
    epochs: float | None = None,
    points: int | None = None,
    measure: Mapping[str, Callable[..., object]] | PerEnv | None = None,
    greedy_episodes: int | None = None,
    track: Mapping[str, Callable[..., object]] | None = None,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
    step_limit: float = STEP_LIMIT,
    variable: str | None = None,
    last: float = 1.0,
    minimize: bool | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float | None = None,
    callback: Callable[[xr.Dataset], object] | None = None,
    progress: bool = True,
    device: DeviceLike | None = None,
) -> Study:
    """Sweep each learner on each environment, and then rerun each winning setting on fresh seeds.

    Every sweep is checked before the first begins. Arguments that are not listed here are those of
    `fa.sweep`. `grid`, `steps`, `episodes` and `measure` may also be functions of the environment.

    Args:
        learners: by label. Alone, a learner takes its preset. Or give `(learner, config)`, or
            `(learner, config, grid)` to add a grid of its own; each may be a function of the
            environment, and a config of None is the preset.
        envs: a list of what `fa.envs.make` accepts, or a dict of them by label.
        grid: each learner takes the fields that it has.
        fresh_seeds: how many to rerun the winners on; by default, as many as `seeds`. With 0,
            `fa.analysis` holds out half of the seeds.
        measure: for prediction, `value_error` by default, where a finite model gives it.
        greedy_episodes: adds the measure `greedy_return`, over so many episodes, to each learner.
        variable: what the winners are chosen by. This and the next three are as for
            `fa.analysis.tuned`, and become its defaults.
        last: the fraction of each run to score.
        minimize: whether lower is better.
        bounds: for each environment, a poor score and a good one, for tuning across them.
        out: one folder for it all. The same call resumes there, and one with more learners,
            environments, settings, seeds or steps runs only what is new.
        callback: it is given each sweep's results in turn, with their `label` as an attribute.

    Returns:
        A `Study`. `study[learner, env]` is the Dataset of that sweep.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning, sarsa_lambda
        >>> learners = {"SARSA(λ)": sarsa_lambda, "Q-learning": q_learning}
        >>> study = fa.study(learners, ["PuddleWorld"], grid={"lam": [0, 0.9]}, seeds=4, steps=500)
        >>> study["SARSA(λ)", "PuddleWorld"].diverged.dims, study["Q-learning", "PuddleWorld"].diverged.dims
        (('lam', 'seed'), ('seed',))
    """
    seeds, folder = read_seeds(seeds), None if out is None else StudyFolder(out)
    fresh = _fresh(
        seeds, len(seeds) if fresh_seeds is None else checks.whole("fresh_seeds", fresh_seeds)
    )
    if checkpoint_seconds is not None:
        checkpoint_seconds = checks.non_negative("checkpoint_seconds", checkpoint_seconds)

    planner = planning.Planner(
        steps=steps,
        episodes=episodes,
        epochs=epochs,
        points=points,
        step_limit=step_limit,
        measure=measure,
        greedy_episodes=greedy_episodes,
        track=track,
        policy=policy,
        behaviour=behaviour,
        device=device,
    )
    with contextlib.ExitStack() as claims, together() as team, POOL.in_use():
        given, made = entries.read_learners(learners), entries.read_envs(envs)
        scoring = _scoring(Scoring(variable, last, minimize, bounds), made)
        if folder:
            folder.refuse_other_files()
        team.gather(np.zeros(1))  # no process writes until all have looked

        first, tried = {}, {}
        for key in ((learner, env) for learner in given for env in made):
            with _naming(key):
                env = made[key[1]]
                tried[key] = entries.entry(
                    given[key[0]], env, entries.on(env, grid), entries.on(env, steps)
                )
                plan = planner.plan(tried[key], env, seeds)
                first[key] = Job(plan, folder.of_sweep(key) if folder else None, team)
                if len(plan.settings) > 1 and fresh.size:
                    planning.check_can_rank(plan, scoring)
        for label, env in made.items():
            planning.check_all_used(
                entries.on(env, grid), [x for key, x in tried.items() if key[1] == label]
            )

        total = sum(job.plan.runs for job in first.values())
        expected = total + sum(len(fresh) for job in first.values() if len(job.plan.settings) > 1)
        title = f"Study of {', '.join(given)} on {', '.join(made)}: {total:,} runs"
        with bar(title, progress) as show:
            stages = _Stages(folder, claims, checkpoint_seconds, callback, show)
            stages.run([(" on ".join(key), job) for key, job in first.items()], total / expected)
            done = Study({key: _results(job) for key, job in first.items()}, {}, scoring)
            second = []
            for key, index in _winners(done) if expected > total else ():
                settings = first[key].plan.grid
                path = folder.of_rerun(key, settings.labels(index)) if folder else None
                alone = tried[key]._replace(grid=settings.only(index))
                second.append((key, Job(planner.plan(alone, made[key[1]], fresh), path, team)))
            stages.run([(f"{' on '.join(key)}, fresh seeds", job) for key, job in second], 1)

        reruns: dict[Key, list[xr.Dataset]] = {}
        for key, job in second:
            reruns.setdefault(key, []).append(_results(job))
        done = Study(done.sweeps, reruns, scoring)
        if folder:
            folder.finish(done)
    for key, job in (*first.items(), *second):
        warn_about(_results(job), job.plan.budget, f"{' on '.join(key)}: ")
    return done


class _Stages:
    """Runs lists of jobs under one progress bar."""

    def __init__(
        self,
        folder: StudyFolder | None,
        claims: contextlib.ExitStack,
        checkpoint_seconds: float | None,
        callback: Callable[[xr.Dataset], object] | None,
        show: Show,
    ) -> None:
        self._folder, self._claims, self._seconds = folder, claims, checkpoint_seconds
        self._callback, self._show, self._done = callback, show, 0.0

    def run(self, jobs: list[tuple[str, Job]], until: float) -> None:
        """Finish some jobs, by label, while the bar moves on to the fraction `until`."""
        for _, job in jobs:
            job.check()
        if self._folder and any(job.results is None for _, job in jobs):
            self._folder.begin()
        per_run = (until - self._done) / max(sum(job.plan.runs for _, job in jobs), 1)
        for label, job in jobs:
            self._run(label, job, per_run * job.plan.runs)

    def _run(self, label: str, job: Job, share: float) -> None:
        def show(fraction: float) -> None:
            self._show(self._done + share * fraction, label)

        def callback(results: xr.Dataset) -> None:
            if self._callback:
                self._callback(results.assign_attrs(label=label))

        show(0)
        job.claim(self._claims)
        job.run(self._seconds, self._callback and callback, show)
        self._done += share


def _results(job: Job) -> xr.Dataset:
    assert job.results is not None
    return job.results


def _fresh(seeds: np.ndarray, count: int) -> np.ndarray:
    candidates = FIRST_FRESH_SEED + np.arange(count + len(seeds))
    return candidates[~np.isin(candidates, seeds)][:count]


def _scoring(given: Scoring, envs: Mapping[str, Env]) -> Scoring:
    minimize = checks.optional(checks.flag)("minimize", given.minimize)
    bounds = given.bounds and {
        name: tasks.read_bounds(given, name, name) for name in (*envs, *given.bounds)
    }
    return Scoring(
        given.variable, checks.positive_fraction("last", given.last), minimize, bounds or None
    )


def _winners(study: Study) -> list[tuple[Key, int]]:
    """The sweep and the setting of each winner, by either way of tuning."""
    by_task, found = tasks.split(study), []
    for tune in tuning.WAYS:
        with contextlib.suppress(selection.Unranked):  # the settings differ between environments
            for key, place in tuning.winners(study, by_task, tune).items():
                if place is not None and len((each := by_task[key]).values) > 1:
                    found.append((each.sweep, int(each.rows[SETTING][place])))
    return list(dict.fromkeys(found))


@contextlib.contextmanager
def _naming(key: Key) -> Iterator[None]:
    try:
        yield
    except checks.InputError as error:
        raise checks.InputError(f"{' on '.join(key)}: {error}") from None

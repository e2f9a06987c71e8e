"""One call runs an experiment."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable

import jax
import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.execution.job import Job, warn_about
from jaxrl_fa.runner.execution.progress import bar
from jaxrl_fa.runner.execution.team import together
from jaxrl_fa.runner.execution.wave import Wave
from jaxrl_fa.runner.loop import batches
from jaxrl_fa.runner.loop.blocks import code_for
from jaxrl_fa.runner.planning import placement
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.devices import DeviceLike
from jaxrl_fa.runner.planning.grid import GridLike
from jaxrl_fa.runner.planning.plan import Measures, Plan, Tracks, source_for
from jaxrl_fa.runner.storage.origin import SavedOrigin
from jaxrl_fa.runner.storage.table import Table

STEP_LIMIT = 1_000_000


def sweep(
    learner: Learner[C, S],
    config: C,
    env: EnvLike,
    *,
    seeds: int | Iterable[int] = 1,
    steps: float | None = None,
    episodes: float | None = None,
    epochs: float | None = None,
    points: int | None = None,
    grid: GridLike | None = None,
    measure: Measures[S] | None = None,
    track: Tracks[S] | None = None,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
    step_limit: float = STEP_LIMIT,
    start: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float | None = None,
    callback: Callable[[xr.Dataset], object] | None = None,
    progress: bool = True,
    device: DeviceLike | None = None,
) -> xr.Dataset:
    """Run a learner for every seed at every setting of a grid, on all cores or devices.

    Args:
        learner: a `fa.Learner`, such as a module of `jaxrl_fa.control` or `jaxrl_fa.prediction`.
        config: the learner's config.
        env: what `fa.envs.make` returns or accepts, which includes logged data.
        seeds: a count, or the seeds themselves. A run's randomness depends on its seed alone.
        steps: the transitions in each run. Give this or `episodes`.
        episodes: the episodes in each run; each is one point of the results.
        epochs: with logged data, the passes over it; 1 by default.
        points: with `steps` or `epochs`, how many points to report; 100 by default.
        grid: values for fields of the config, such as `{"lam": [0, 0.9]}`. Dots reach nested
            fields, "env.gravity" is an option of the environment, and a dict in place of the list
            gives each value a label. Or a list with a dict for each setting, as `fa.grids.random`
            gives; its dimension is `setting`.
        measure: functions of the learner's state, taken at each point. One that has an argument
            named `key` is also given a random key, and one that requires `env` the run's
            environment. One that returns a dict gives a variable `name.entry` for each entry.
        track: functions of the state and the transition that it is about to learn from,
            averaged over the steps since the last point.
        policy: for prediction, the policy to evaluate: "uniform", probabilities of the actions
            (a vector, or a row for each state), a function from an observation to probabilities
            or to an action, or a function from a key and an observation to an action.
        behaviour: for off-policy prediction, the policy that acts. See `fa.fit` for logged data.
        step_limit: with `episodes`, a run stops and is marked `unfinished` once one of its
            episodes has lasted this many steps.
        start: the folder of a finished sweep of this learner. Each run goes on, under this config
            and in a new episode, from the state of the run there with its seed and setting.
        out: a folder to save in. The same call then resumes if it was stopped, returns at once
            if it was finished, and given more seeds, steps or settings runs only what is new.
        checkpoint_seconds: the time between checkpoints; by default a minute, or more if saving
            is slow.
        callback: called after each chunk with the results so far, for your own logger.
        progress: whether to show a progress bar.
        device: "cpu", "gpu" or "tpu", or a JAX device, or a list of them. By default a small
            linear sweep takes the host's cores and any other the accelerators, and a resumed
            sweep stays where it began.

    Returns:
        A Dataset over the grid's names, `seed`, and `episode` or `step`. It holds
        `episode_return`, `episode_length`, `diverged`, what was measured and tracked, and with
        `steps` the sums that `fa.analysis.scores` reads. What was not observed is NaN, so take
        means with `skipna=False`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> grid = {"lam": [0, 0.9]}
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=4, episodes=3, grid=grid)
        >>> dict(results.episode_return.sizes)
        {'lam': 2, 'seed': 4, 'episode': 3}
    """
    # The folder stays claimed until every process has saved.
    with contextlib.ExitStack() as claim, together() as team, POOL.in_use():
        env = source_for(learner, config, env)
        plan = Plan(
            learner,
            config,
            env,
            seeds=seeds,
            budget=Budget.over(env, steps, episodes, epochs, points, step_limit),
            grid=grid,
            measure=measure,
            track=track,
            policy=policy,
            behaviour=behaviour,
            device=device,
            origin=None if start is None else functools.partial(SavedOrigin, start),
        )
        if checkpoint_seconds is not None:
            checkpoint_seconds = checks.non_negative("checkpoint_seconds", checkpoint_seconds)
        job = Job(plan, out, team)
        job.claim(claim)
        attrs, runs = plan.attrs(), "1 run" if plan.runs == 1 else f"{plan.runs:,} runs"
        title = f"{attrs['learner']} on {attrs['env']}: {runs} on {attrs['backend']}"
        with bar(title, progress and job.results is None) as show:
            results = job.run(checkpoint_seconds, callback, lambda done: show(done, ""))
    warn_about(results, plan.budget)
    return results


def train(
    learner: Learner[C, S],
    config: C,
    env: EnvLike,
    *,
    seed: int = 0,
    steps: float | None = None,
    episodes: float | None = None,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
    step_limit: float = STEP_LIMIT,
    device: DeviceLike | None = None,
) -> S:
    """Make one run: the one that `fa.sweep` would make with this seed.

    Args:
        learner: a `fa.Learner`.
        config: the learner's config.
        env: what `fa.envs.make` returns or accepts.
        seed: all of the run's randomness comes from this.
        steps: the transitions in the run. Give this or `episodes`.
        episodes: the episodes in the run.
        policy: for prediction, the policy to evaluate, in any form that `fa.sweep` takes.
        behaviour: for off-policy prediction, the policy that acts.
        step_limit: with `episodes`, the run stops with a warning once an episode is this long.
        device: as for `fa.sweep`.

    Returns:
        The learner's last state, for its `predict` and `act`, or for `fa.evaluate`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> state = fa.train(sarsa_lambda, config, "CartPole-v1", steps=500)
        >>> int(state.step), sarsa_lambda.predict(state, [0.0, 0.0, 0.1, 0.0]).shape
        (500, (2,))
    """
    env = source_for(learner, config, env)
    budget = Budget.over(env, steps, episodes, None, None, step_limit)
    plan = Plan(
        learner,
        config,
        env,
        seeds=[seed],
        budget=budget,
        policy=policy,
        behaviour=behaviour,
        device=device,
    )
    table = Table(plan.coordinates, plan.point)
    wave = Wave(plan, np.arange(1), table)
    with POOL.in_use():
        wave.start()
        for _ in wave.chunks():
            pass
    warn_about(table.dataset({}), plan.budget)
    return batches.unwrap(wave.first_run().state)


def compile_for(
    device: DeviceLike,
    learner: Learner[C, S],
    config: C,
    env: EnvLike,
    *,
    seeds: int | Iterable[int] = 1,
    steps: float | None = None,
    episodes: float | None = None,
    epochs: float | None = None,
    points: int | None = None,
    grid: GridLike | None = None,
    measure: Measures[S] | None = None,
    track: Tracks[S] | None = None,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
    step_limit: float = STEP_LIMIT,
) -> jax.stages.Compiled:
    """The compiled loop that `fa.sweep` would run on a device, for one block of its runs.

    Nothing is run. On an accelerator a block is all the runs that the device holds at once. The
    arguments after the first are those of `fa.sweep`, and the grid must need only one program.

    Args:
        device: as for `fa.sweep`. It may also be one that can only be compiled for, from
            `jax.experimental.topologies`; that is taken to have room for every run.

    Returns:
        The executable. `.memory_analysis()` gives its memory needs, and `.as_text()` its kernels.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> loop = fa.compile_for("cpu", sarsa_lambda, config, "CartPole-v1", seeds=8, episodes=3)
        >>> loop.memory_analysis().argument_size_in_bytes < 1e6
        True
    """
    env = source_for(learner, config, env)
    budget = Budget.over(env, steps, episodes, epochs, points, step_limit)
    plan = Plan(
        learner,
        config,
        env,
        seeds=seeds,
        budget=budget,
        grid=grid,
        measure=measure,
        track=track,
        policy=policy,
        behaviour=behaviour,
        device=device,
    )
    if len(plan.programs) > 1:
        raise checks.InputError(
            f"this grid changes shapes or static fields, so it needs {len(plan.programs)} programs; "
            "compile for one of those settings at a time"
        )
    program = plan.programs[0][0]
    runs = placement.wave_size(program, plan.runs, plan.workers)
    layout = placement.layout(program, runs, plan.workers)
    return code_for(program, layout).advance_on(plan.workers.devices[0]).result()

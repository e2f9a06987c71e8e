"""The compiled loop: it advances one run for a while, and logs the points that it passes.

It is written for one run. Every loop tests `in_any_run`, so that under `vmap` all runs turn
together and no state has to be held back with a select over a whole replay buffer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxrl_fa import checks, loops, vectors
from jaxrl_fa.loops import in_any_run
from jaxrl_fa.runner.run import Run

# A run that has diverged may never end an episode, so long episodes pause to check on it.
_HEALTH_PERIOD = 1024


class Goal(NamedTuple):
    """What a chunk is to do. These are traced, so changing them compiles nothing.

    Attributes:
        turns: the most times to call `step`.
        points: how many points a finished run has.
        stops: for each slot of the log, the step count at that point or, when points are
            episodes, the longest that the episode may last.
    """

    turns: Any
    points: Any
    stops: Any


class Steps(Protocol):
    """The parts of an `Experiment` that the loop calls."""

    step: Any
    summarise: Any
    values_are_finite: Any

    @property
    def by_episodes(self) -> bool: ...


class _Carry(NamedTuple):
    run: Run
    turns: jax.Array
    logged: jax.Array
    log: dict[str, jax.Array]
    finished: Run | None


def is_active(run: Run, points: Any) -> Any:
    """Whether the run has more to do."""
    return (run.points < points) & ~run.diverged & ~run.unfinished


def advance(
    experiment: Steps,
    run: Run,
    goal: Goal,
    *,
    in_company: bool,
    fuse: Callable[[Callable[..., Any]], Callable[..., Any]],
) -> tuple[Run, dict[str, jax.Array]]:
    """Run until the turns are used up, the log is full or the run is finished.

    Args:
        in_company: the run is under `vmap`, where it keeps stepping until the others finish too.
        fuse: wraps the inner loop, to compile it as one kernel.
    """
    slots = len(goal.stops)

    def reached_point(run: Run, stop: jax.Array) -> jax.Array:
        return run.tally.episodes > 0 if experiment.by_episodes else run.steps >= stop

    def is_due(run: Run, stop: jax.Array) -> jax.Array:
        if not experiment.by_episodes:
            return reached_point(run, stop)
        return (run.episode_length % _HEALTH_PERIOD == 0) | out_of_steps(run, stop)

    def out_of_steps(run: Run, stop: jax.Array) -> jax.Array:
        return (run.episode_length >= stop) | (run.steps == checks.MAX_COUNT)

    @fuse
    def steps_until_due(run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array) -> Any:
        def one_turn(carry: tuple[Run, jax.Array, jax.Array]) -> tuple[Run, jax.Array, jax.Array]:
            run, turns = experiment.step(carry[0]), carry[1] - 1
            return run, turns, (turns > 0) & ~in_any_run(active & is_due(run, stop))

        return jax.lax.while_loop(lambda c: c[2], one_turn, (run, turns, jnp.ones((), bool)))[:2]

    def to_next_pause(carry: _Carry) -> _Carry:
        active, stop = is_active(carry.run, goal.points), goal.stops[carry.logged]
        run, turns = steps_until_due(carry.run, carry.turns, stop, active)

        due, at_point = active & is_due(run, stop), active & reached_point(run, stop)
        healthy = ~due | experiment.values_are_finite(run)
        is_last = at_point & (run.points + 1 == goal.points)
        healthy = loops.when(is_last, lambda ok: ok & _all_finite(run.state), healthy)
        at_point &= healthy

        def write(log: dict[str, jax.Array]) -> dict[str, jax.Array]:
            point = experiment.summarise(run)
            return {name: log[name].at[carry.logged].set(point[name], mode="drop") for name in log}

        log = jax.lax.cond(in_any_run(at_point), write, lambda log: log, carry.log)
        run = run.replace(
            points=run.points + at_point,
            tally=loops.select(at_point, vectors.zeros_like(run.tally), run.tally),
            diverged=run.diverged | ~healthy,
            unfinished=run.unfinished
            | (experiment.by_episodes and due & healthy & out_of_steps(run, stop)),
        )
        finished = carry.finished
        if finished is not None:
            finished = loops.when(active & ~is_active(run, goal.points), lambda _: run, finished)
        return _Carry(run, turns, carry.logged + at_point, log, finished)

    def goes_on(carry: _Carry) -> jax.Array:
        has_room = ~in_any_run(carry.logged == slots)
        return (carry.turns > 0) & has_room & in_any_run(is_active(carry.run, goal.points))

    point, zero = jax.eval_shape(experiment.summarise, run), jnp.zeros((), jnp.int32)
    log = {name: jnp.zeros((slots, *value.shape)) for name, value in point.items()}
    # Runs finish their episodes at different times; each is kept as it was when it did.
    finished = run if in_company and experiment.by_episodes else None
    run, _, _, log, finished = jax.lax.while_loop(
        goes_on, to_next_pause, _Carry(run, goal.turns, zero, log, finished)
    )
    if finished is not None:
        run = loops.select(is_active(run, goal.points), run, finished)
    return run, log


def _all_finite(state: Any) -> jax.Array:
    leaves = jax.tree.leaves(getattr(state, "params", ()))
    return jnp.array([jnp.isfinite(leaf).all() for leaf in leaves], bool).all()

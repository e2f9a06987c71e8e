"""A chunk: it advances one run for a while, and logs the points that it passes.

It is written for one run. Its loop tests `in_any_run`, so that under `vmap` all runs turn together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa.runner.loop.program import Program
from jaxrl_fa.runner.loop.run import Run

# A run that has diverged may never end an episode, so long episodes pause to check on it.
_HEALTH_PERIOD = 1024


class Goal(NamedTuple):
    """What a chunk is to do. These are traced, so changing them compiles nothing.

    Attributes:
        turns: the most times to call `step`.
        points: how many points a finished run has.
        first: the number of the point that `stops` begins with.
        stops: the step count at each of the next points or, when points are episodes, the
            longest that each may last.
        window: over logged data, the transitions to take. The chunk ends with them.
    """

    turns: Any
    points: Any
    first: Any
    stops: Any
    window: Any = None


class _Carry(NamedTuple):
    run: Run
    turns: jax.Array
    logged: jax.Array
    log: dict[str, jax.Array]


def is_due(by_episodes: bool, run: Run, stop: jax.Array) -> jax.Array:
    """Whether a run that has just taken a step must pause."""
    if not by_episodes:
        return run.steps >= stop
    return (run.episode_length % _HEALTH_PERIOD == 0) | _out_of_steps(run, stop)


def advance(
    program: Program, drive: Callable[..., tuple[Run, jax.Array]], run: Run, goal: Goal
) -> tuple[Run, dict[str, jax.Array]]:
    """Run until the turns are used up, the log is full or the run is finished.

    Args:
        drive: a `Driver`, already given `is_due`.
    """
    slots, by_episodes = len(goal.stops), program.by_episodes

    def is_active(carry: _Carry) -> jax.Array:
        run = carry.run
        has_room = (carry.logged if by_episodes else run.points - goal.first) < slots
        has_more = (run.points < goal.points) & ~run.diverged & ~run.unfinished
        has_more &= goal.window is None or run.steps < goal.window.end
        return has_room & has_more & (carry.turns > 0)

    def to_next_pause(carry: _Carry) -> _Carry:
        active = is_active(carry)
        stop = goal.stops.at[carry.run.points - goal.first].get(mode="clip")
        pause = stop if goal.window is None else jnp.minimum(stop, goal.window.end)
        run, turns = drive(carry.run.replace(window=goal.window), carry.turns, pause, active)

        due = active & is_due(by_episodes, run, stop)
        at_point = due & (run.tally.episodes > 0) if by_episodes else due
        healthy = ~due | program.values_are_finite(run)
        is_last = at_point & (run.points + 1 == goal.points)
        healthy = xla.when(is_last, lambda ok: ok & _all_finite(run.state), healthy)
        at_point &= healthy

        def write(log: dict[str, jax.Array]) -> dict[str, jax.Array]:
            point = program.summarise(run)
            return {name: xla.put(log[name], carry.logged, point[name]) for name in log}

        log = xla.when(at_point, write, carry.log)
        run = run.replace(
            points=run.points + at_point,
            tally=xla.select(at_point, vectors.zeros_like(run.tally), run.tally),
            diverged=run.diverged | ~healthy,
            unfinished=run.unfinished | (by_episodes and due & healthy & _out_of_steps(run, stop)),
        )
        return _Carry(run, turns, carry.logged + at_point, log)

    def goes_on(carry: _Carry) -> jax.Array:
        return xla.in_any_run(is_active(carry))

    log = {name: jnp.zeros((slots, *value.shape)) for name, value in program.point.items()}
    first = _Carry(run, goal.turns, jnp.zeros((), jnp.int32), log)
    last = jax.lax.while_loop(goes_on, to_next_pause, first)
    return last.run, last.log


def _out_of_steps(run: Run, stop: jax.Array) -> jax.Array:
    return (run.episode_length >= stop) | (run.steps == checks.MAX_COUNT)


def _all_finite(state: Any) -> jax.Array:
    leaves = jax.tree.leaves(getattr(state, "params", ()))
    return jnp.array([jnp.isfinite(leaf).all() for leaf in leaves], bool).all()

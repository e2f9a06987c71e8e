"""The ways to repeat a step until a run is due for a pause. They know nothing of what a step does.

Each is written for one run. Its loops test `in_any_run`, so that under `vmap` all runs turn together.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._xla import control_flow, gpu, jaxprs
from jaxrl_fa._xla.packing import Packing
from jaxrl_fa._xla.target import Target, target
from jaxrl_fa.runner.loop.run import Run

Step = Callable[[Run], Run]
IsDue = Callable[[Run, jax.Array], jax.Array]

# The host waits once for each stretch, and a run that is due idles for the rest of it.
_LONGEST_STRETCH, _SHORTEST_STRETCH = 32, 4
_STRETCH_WITH_EPISODES = 16
_LONGEST_PERIOD = 256
_NUMBERS_IN_A_STRETCH = 2**30
_SMALL_PER_ENV = 8


class Driver(Protocol):
    """Takes at most `turns` steps, but at least one, and stops if `is_due(run, stop)` after one."""

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        """The run, and the turns that are left."""


class StepByStep(NamedTuple):
    """For CPUs: a test after each step. Under `vmap`, all pause as soon as one is due.

    Attributes:
        step: is also told whether the run is active. It may ignore that if all finish together.
    """

    step: Callable[[Run, jax.Array], Run]

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        def one_turn(carry: tuple[Run, jax.Array, jax.Array]) -> tuple[Run, jax.Array, jax.Array]:
            run, turns = self.step(carry[0], active), carry[1] - 1
            return run, turns, (turns > 0) & ~xla.in_any_run(active & is_due(run, stop))

        return jax.lax.while_loop(lambda c: c[2], one_turn, (run, turns, jnp.ones((), bool)))[:2]


class InStretches:
    """For accelerators: stretches of a known number of steps, in which the host never waits.

    A run idles through the rest of a stretch once it is due. It also idles if its next step needs
    work that would make the host wait, such as the updates at an episode's end. That step is then
    taken whole after the stretch. Either way each run takes the same steps as on a CPU.

    Args:
        on_host: a step calls back to Python. The host then waits anyway, so every step is whole.

    Attributes:
        length: the steps in a stretch.
        unroll: how many of them are compiled in a row.
        fingerprint: a hash of the traced steps.
    """

    def __init__(self, step: Step, run: Run, runs: int, by_episodes: bool, on_host: bool) -> None:
        left_out = control_flow.LeftOut()

        def quick_step(run: Run, allowed: jax.Array) -> tuple[Run, jax.Array]:
            nonlocal left_out
            with control_flow.leaving_out_waits() as left_out:
                stepped = xla.only_if(allowed, step, run)
            if not left_out.conditions:
                return stepped, allowed
            # Only the conditions are kept from that first step, so XLA drops the rest of it.
            allowed &= ~functools.reduce(operator.or_, left_out.conditions)
            with control_flow.leaving_out_waits():
                return xla.only_if(allowed, step, run), allowed

        def whole_step(run: Run, allowed: jax.Array) -> tuple[Run, jax.Array]:
            return xla.only_if(allowed, step, run), allowed

        self._target, self._by_episodes = Target(accelerator_runs=runs), by_episodes
        self._quick_step = jax.jit(quick_step, inline=True)
        self._whole_step = jax.jit(whole_step, inline=True)
        with target(self._target):
            traced = (self._whole_step if on_host else self._quick_step).trace(run, run.diverged)
        self.fingerprint = jaxprs.fingerprint(traced.jaxpr)
        self._ends_whole = on_host or bool(left_out.conditions)

        numbers = runs * jaxprs.numbers_computed(traced.jaxpr.jaxpr)
        self.length = 0 if on_host else _length(numbers, left_out.periods, by_episodes)
        self.unroll = 1 if self._ends_whole else gpu.unroll(traced.jaxpr.jaxpr, runs)

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        def take(step: Callable[..., tuple[Run, jax.Array]], now: _Going) -> _Going:
            run, stepped = step(now.run, now.moving)
            turns = now.turns - stepped
            return _Going(run, now.moving & ~(stepped & is_due(run, stop)) & (turns > 0), turns)

        def stretch(carry: Any) -> Any:
            if self.length:
                carry = gpu.loop(packing.turns[0], carry, self.length, self.unroll)
            return packing.turns[-1](carry) if self._ends_whole else carry

        def goes_on(carry: Any) -> jax.Array:
            moving = packing.unpack(carry).moving
            # All runs reach a number of steps together, so their point is measured only once.
            waiting = self._by_episodes and xla.in_any_run(active & ~moving)
            return xla.in_any_run(moving) & jnp.logical_not(waiting)

        steps = [self._quick_step] if self.length else []
        steps += [self._whole_step] if self._ends_whole else []
        with target(self._target):
            packing = Packing(
                [functools.partial(take, step) for step in steps],
                _Going(run, active, turns),
                small=_SMALL_PER_ENV * run.episode_length.size,
            )
            last = packing.unpack(jax.lax.while_loop(goes_on, stretch, packing.first))
        return last.run, last.turns


class _Going(NamedTuple):
    run: Run
    moving: jax.Array
    turns: jax.Array


def _length(numbers: int, periods: list[int], by_episodes: bool) -> int:
    """The steps in a stretch, given the numbers that one computes and the periods of its work."""
    if periods and min(periods) <= _LONGEST_PERIOD and not by_episodes:
        return min(periods) - 1  # the whole step then falls where the periodic work does
    length = _STRETCH_WITH_EPISODES if by_episodes else _LONGEST_STRETCH
    while length > _SHORTEST_STRETCH and length * numbers > _NUMBERS_IN_A_STRETCH:
        length //= 2
    return length

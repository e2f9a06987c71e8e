"""The ways to repeat a step until a run is due for a pause. They know nothing of what a step does.

Each is written for one run. Its loops test `in_any_run`, so that under `vmap` all runs turn together.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._xla import control_flow, gpu, jaxprs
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

    @property
    def idles(self) -> bool:
        """Whether a run under `vmap` stays as it is while it is not active, or once it is due."""

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        """The run, and the turns that are left."""


class StepByStep(NamedTuple):
    """For CPUs: a test after each step. Under `vmap`, all runs step until any is due."""

    step: Step
    idles: bool = False

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        def one_turn(carry: tuple[Run, jax.Array, jax.Array]) -> tuple[Run, jax.Array, jax.Array]:
            run = xla.only_if(active, self.step, carry[0]) if self.idles else self.step(carry[0])
            turns = carry[1] - 1
            return run, turns, (turns > 0) & ~xla.in_any_run(active & is_due(run, stop))

        return jax.lax.while_loop(lambda c: c[2], one_turn, (run, turns, jnp.ones((), bool)))[:2]


class InStretches:
    """For accelerators: stretches of a known number of steps, in which the host never waits.

    A run idles through the rest of a stretch once it is due. It also idles if its next step needs
    work that would make the host wait, such as the updates at an episode's end. That step is then
    taken whole after the stretch. Either way each run takes the same steps as on a CPU.

    Attributes:
        length: the steps in a stretch.
        unroll: how many of them are compiled in a row.
        fingerprint: a hash of the traced steps.
    """

    idles = True

    def __init__(self, step: Step, run: Run, runs: int, by_episodes: bool) -> None:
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

        self._target = Target(accelerator_runs=runs)
        self._quick_step = jax.jit(quick_step, inline=True)
        with target(self._target):
            quick = self._quick_step.trace(run, run.diverged).jaxpr
        self._whole_step = jax.jit(whole_step, inline=True) if left_out.conditions else None
        self._by_episodes = by_episodes
        self.fingerprint = jaxprs.fingerprint(quick)

        numbers = runs * jaxprs.numbers_computed(quick.jaxpr)
        self.unroll = 1 if left_out.conditions else gpu.unroll(numbers)
        period = min(left_out.periods, default=None)
        if period and period <= _LONGEST_PERIOD and not by_episodes:
            self.length = period - 1  # the whole step then falls where the periodic work does
        else:
            self.length = _STRETCH_WITH_EPISODES if by_episodes else _LONGEST_STRETCH
            while self.length > _SHORTEST_STRETCH and self.length * numbers > _NUMBERS_IN_A_STRETCH:
                self.length //= 2

    def __call__(
        self, is_due: IsDue, run: Run, turns: jax.Array, stop: jax.Array, active: jax.Array
    ) -> tuple[Run, jax.Array]:
        whole_steps = int(self._whole_step is not None)

        def take(
            step: Callable[..., tuple[Run, jax.Array]], now: _Going, allowed: jax.Array
        ) -> _Going:
            run, stepped = step(now.run, allowed)
            return _Going(run, now.moving & ~(stepped & is_due(run, stop)), now.turns - 1)

        def quick_turn(now: _Going, _: jax.Array) -> _Going:
            return take(self._quick_step, now, now.moving & (now.turns > whole_steps))

        def stretch(now: _Going) -> _Going:
            small = _SMALL_PER_ENV * run.episode_length.size
            with target(self._target):
                now = xla.fold(
                    quick_turn, now, jnp.arange(self.length), small=small, unroll=self.unroll
                )
                return now if self._whole_step is None else take(self._whole_step, now, now.moving)

        def goes_on(now: _Going) -> jax.Array:
            # All runs reach a number of steps together, so their point is measured only once.
            waiting = self._by_episodes and xla.in_any_run(active & ~now.moving)
            return (now.turns > 0) & xla.in_any_run(now.moving) & jnp.logical_not(waiting)

        last = jax.lax.while_loop(goes_on, stretch, _Going(run, active, turns))
        return last.run, last.turns


class _Going(NamedTuple):
    run: Run
    moving: jax.Array
    turns: jax.Array

"""Compiled code for a block of runs, which is the flat list of the leaves of its `Run`."""

import dataclasses
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_fa._xla import cpu, gpu, lapack
from jaxrl_fa.runner.loop import chunk
from jaxrl_fa.runner.loop.drivers import Driver, InStretches, StepByStep
from jaxrl_fa.runner.loop.program import Program
from jaxrl_fa.runner.loop.run import Run


class Layout(NamedTuple):
    """How the runs of a block are batched and driven.

    Attributes:
        runs: its places. A block of one has no leading axis, as taking that away would copy it.
        vmapped: the runs go side by side, and not one after another.
        fused: the steps between pauses are one CPU kernel.
        in_stretches: it has the loop for accelerators.
        padding: how many of its places hold no run.
        may_vmap: on a CPU, other numbers of these runs go side by side, and must round alike.
    """

    runs: int
    vmapped: bool
    fused: bool = False
    in_stretches: bool = False
    padding: int = 0
    may_vmap: bool = False


class Code(NamedTuple):
    """`start(numbers, seeds, saved, is_padding)` gives a block, which `advance_on(device)` moves.

    The latter compiles in the background, so that `start` can meanwhile.
    """

    start: Callable[..., list[jax.Array]]
    advance_on: Callable[[Any], Future[jax.stages.Compiled]]


def code_for(program: Program, layout: Layout) -> Code:
    """The jitted functions, shared with any earlier program that computes the same."""
    layout = layout._replace(padding=0)
    if layout.in_stretches:
        driver = program.in_stretches(layout.runs)
        return _code(_Key((program.identity, driver.fingerprint, layout), program, layout, driver))
    may_idle = layout.vmapped and program.by_episodes
    step = cpu.for_one_kernel(program.step) if layout.fused else program.step
    one_by_one = StepByStep(program.step_if if may_idle else lambda run, _: step(run))
    return _code(_Key((program.identity, layout), program, layout, one_by_one))


@dataclasses.dataclass(frozen=True)
class _Key:
    identity: tuple[Any, ...]
    program: Program = dataclasses.field(compare=False)
    layout: Layout = dataclasses.field(compare=False)
    driver: Driver = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _code(key: _Key) -> Code:
    program, layout, driver = key.program, key.layout, key.driver
    structure = jax.tree.structure(program.run)

    def safe(function: Callable[..., Any]) -> Callable[..., Any]:
        may_deadlock = program.factorises and not layout.in_stretches
        return lapack.one_matrix_at_a_time(function) if may_deadlock else function

    def each_run(function: Callable[..., Any], *block: Any) -> Any:
        if layout.runs == 1:
            return function(*block)
        if layout.vmapped:
            return jax.vmap(function)(*block)
        return jax.lax.map(lambda run: function(*run), block)

    def start(
        numbers: list[jax.Array], seeds: jax.Array, saved: Any, is_padding: jax.Array
    ) -> list[jax.Array]:
        runs = each_run(program.start, numbers, seeds, saved)
        return jax.tree.leaves(runs.replace(unfinished=is_padding))

    def advance(
        block: list[jax.Array], goal: chunk.Goal
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        def drive(*args: Any) -> tuple[Run, jax.Array]:
            run, turns = driver(functools.partial(chunk.is_due, program.by_episodes), *args)
            return run.replace(window=None), cpu.touching(args[0].window, turns)

        loop = cpu.fuse(drive) if layout.fused else drive
        runs, log = each_run(
            lambda run: chunk.advance(program, loop, run, goal),
            jax.tree.unflatten(structure, block),
        )
        return jax.tree.leaves(runs), jax.tree.leaves(log)

    compilations: dict[Any, Future[jax.stages.Compiled]] = {}

    def advance_on(device: Any) -> Future[jax.stages.Compiled]:
        earlier = compilations.get(device)
        if earlier is None or (earlier.done() and earlier.exception()):  # memory may be free by now
            compilations[device] = compile_on(device)
        return compilations[device]

    def compile_on(device: Any) -> Future[jax.stages.Compiled]:
        # Tracing here, and not at a worker's first call, keeps the caller's thread-local settings.
        def placed(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
            sharding = jax.sharding.SingleDeviceSharding(device)
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        runs = (layout.runs,) if layout.runs > 1 else ()
        block = [placed(runs + leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(program.run)]
        goal = chunk.Goal(*(placed(shape, np.int32) for shape in ((), (), (), (program.slots,))))
        goal = goal._replace(
            window=jax.tree.map(lambda x: placed(x.shape, x.dtype), program.window)
        )
        options = {}
        if device.platform == "cpu":
            keep_barriers = program.keeps_barriers and not layout.in_stretches
            options = cpu.options(layout.fused, keep_barriers, layout.may_vmap, layout.vmapped)
        elif device.platform == "gpu":
            options = gpu.options(isinstance(driver, InStretches) and driver.unroll > 1)
        lowered = jax.jit(safe(advance), donate_argnums=0).lower(block, goal)
        return ThreadPoolExecutor(1).submit(lowered.compile, options)

    options = None if layout.in_stretches else cpu.RUN_ONCE
    return Code(jax.jit(safe(start), compiler_options=options), advance_on)

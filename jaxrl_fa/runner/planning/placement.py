"""Where runs go: on which devices, how many at once, and in what blocks."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._xla import cpu
from jaxrl_fa.runner.loop.blocks import Layout, code_for
from jaxrl_fa.runner.loop.program import Program, size_in_bytes
from jaxrl_fa.runner.planning.devices import Workers

# On CPU a block is sized to stay in a core's cache.
_CPU_BLOCK = 32
_VMAP_WEIGHT_BYTES = 160_000
_HOSTED_WEIGHT_BYTES = 2**22  # an exchange with a worker costs more than a miss of the cache
_BLOCK_BYTES = 2**26
_VMAPPED_BYTES = 2**29

# A core takes a small linear step in about a hundredth of the time that an H100 takes for any step.
_HOST_RUNS_PER_CORE = 100
_SMALL_STEP_NUMBERS = 2**15

_USABLE_MEMORY = 0.8


def default_workers(programs: Sequence[Program], runs: int, began_on: str | None) -> Workers:
    """The platform that a saved sweep began on, if it is here; else the one that should be faster."""
    if began_on and (same := Workers.of_platform(began_on)):
        return same
    host = Workers.of_platform("cpu")
    is_small = all(
        program.is_linear
        and (program.fits_kernel or program.is_hosted)
        and program.numbers_computed <= _SMALL_STEP_NUMBERS
        for program in programs
    )
    if host and is_small and runs <= _HOST_RUNS_PER_CORE * len(host) * jax.process_count():
        return host
    return Workers.read(None)


def layout(program: Program, runs: int, workers: Workers, in_step: bool = True) -> Layout:
    """The fastest way to batch `runs` runs for some workers.

    Args:
        in_step: the runs have all taken equally many steps.
    """
    if workers.platform != "cpu":
        return accelerator_layout(runs, workers)
    # A CPU is fastest on one run at a time if the loop is one kernel. If not, `vmap` shares the
    # cost of each launch while the weights stay in cache, unless runs would wait for each other.
    width = _VMAP_WEIGHT_BYTES // max(program.weight_bytes * program.num_envs, 1)
    if program.is_hosted:
        width = _HOSTED_WEIGHT_BYTES // max(program.weight_bytes, 1)
    fused = program.fits_kernel
    # Rollouts are wide already, and their returns would round differently under `vmap`.
    has_rollouts = program.num_envs > 1 and not program.keeps_replay
    would_wait = program.by_episodes and not program.is_hosted
    may_vmap = width > 1 and not (fused or would_wait or program.factorises or has_rollouts)
    vmapped = may_vmap and (in_step or program.by_episodes)
    most = min(_CPU_BLOCK, width if vmapped else _BLOCK_BYTES // size_in_bytes(program.run))
    blocks = len(workers) * math.ceil(runs / (len(workers) * max(most, 1)))
    size = math.ceil(runs / blocks)
    least = cpu.LEAST_MAPPED_RUNS
    if size < least and least * size_in_bytes(program.run) <= _BLOCK_BYTES:
        return Layout(least, vmapped=False, fused=fused, padding=least - size, may_vmap=may_vmap)
    return Layout(size, vmapped and size > 1, fused, may_vmap=may_vmap)


def accelerator_layout(runs: int, workers: Workers) -> Layout:
    """An accelerator wants the widest `vmap`."""
    size = math.ceil(runs / len(workers))
    return Layout(size, vmapped=size > 1, in_stretches=True)


def check_fits(program: Program, workers: Workers) -> None:
    """Refuse a run that cannot fit even alone."""
    need, free = _least_bytes(program), workers.free_memory()
    if need > free:
        parts = jax.tree.leaves_with_path(program.run.state)
        path, largest = max(parts, key=lambda part: size_in_bytes(part[1]))
        raise checks.InputError(
            f"one run needs {need / 1e9:,.1f} GB, but only {free / 1e9:,.1f} GB is free; the "
            f"largest part is state{jax.tree_util.keystr(path)}, at {size_in_bytes(largest) / 1e9:,.1f} GB"
        )


def wave_size(program: Program, runs: int, workers: Workers) -> int:
    """How many of `runs` runs to hold in memory at once. For an accelerator this compiles the loop."""
    room, need = _USABLE_MEMORY * workers.free_memory(), _least_bytes(program)
    if workers.platform == "cpu":
        # More runs than keep every core busy, with a whole block if that is vmapped, gain nothing.
        block = layout(program, runs, workers)
        side_by_side = min(block.runs, _VMAPPED_BYTES // need) if block.vmapped else 1
        wanted = len(workers) * int(np.clip(max(2**27 // need, side_by_side), 1, 4096))
        if program.is_hosted:  # the memory of a simulator is not known
            wanted = min(wanted, len(workers) * block.runs)
        return max(min(wanted, int(room // need), runs), 1)

    waves = max(math.ceil(runs * need / (room * len(workers))), 1)
    while True:
        size = math.ceil(runs / waves)  # equal waves share one compiled program
        block = layout(program, size, workers)
        needed = memory_needed(code_for(program, block).advance_on(workers.devices[0]).result())
        if needed <= room or block.runs == 1:
            return size
        waves = math.ceil(waves * needed / room)


def memory_needed(compiled: jax.stages.Compiled) -> int:
    """The bytes that a compiled program takes as it runs, its arguments included."""
    needs = compiled.memory_analysis()
    assert needs is not None
    held = needs.argument_size_in_bytes + needs.output_size_in_bytes - needs.alias_size_in_bytes
    return int(held + needs.temp_size_in_bytes)


def _least_bytes(program: Program) -> int:
    """A run, its log, and a gradient."""
    log = program.slots * size_in_bytes(program.point)
    return size_in_bytes(program.run) + log + program.weight_bytes

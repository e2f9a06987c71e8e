"""A wave is as many runs as are in memory at once. Workers take turns at its blocks."""

import contextlib
import dataclasses
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from jaxrl_fa import checks
from jaxrl_fa.runner import checkpoints, devices
from jaxrl_fa.runner.budget import Budget
from jaxrl_fa.runner.program import Program, as_number, size_in_bytes
from jaxrl_fa.runner.results import Table
from jaxrl_fa.runner.run import Run

# Long enough to hide the cost of returning to Python, and short enough to answer Ctrl-C.
_CHUNK_SECONDS = 1.0
_FIRST_TURNS = 256


@dataclasses.dataclass
class _Block:
    rows: np.ndarray
    advance: Callable[..., Any]
    leaves: list[jax.Array]


class Wave:
    """Some runs of one program, spread over the workers. They report to their rows of `table`."""

    def __init__(self, program: Program, rows: np.ndarray, table: Table, budget: Budget) -> None:
        self.program, self.rows, self.table, self.budget = program, rows, table, budget
        self._workers = devices.workers()
        self._layout = program.layout(len(rows), len(self._workers), self._workers[0].platform)
        self._code = program.compiled(self._layout)
        self._structure = jax.tree.structure(program.run)
        self._blocks: list[_Block] = []

    def start(self, configs: Sequence[Any], seeds: np.ndarray) -> None:
        """Begin the runs, given the config and the seed of each."""
        leaves = {id(config): config for config in configs}
        leaves = {
            key: list(map(as_number, jax.tree.leaves(config))) for key, config in leaves.items()
        }
        numbers = [
            np.stack(column) for column in zip(*(leaves[id(c)] for c in configs), strict=True)
        ]
        self._fill((numbers, seeds.astype(np.uint32)), self._code.start)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take up the runs from a `snapshot`, which may have been of another layout or device."""

        def build(columns: list[jax.Array], is_padding: jax.Array) -> list[jax.Array]:
            leaves = map(checkpoints.from_host, columns, jax.tree.leaves(self.program.run))
            run = jax.tree.unflatten(self._structure, leaves)
            return jax.tree.leaves(run.replace(unfinished=run.unfinished | is_padding))

        self._fill(
            ([arrays[name] for name in checkpoints.leaf_names(self.program.run, "run")],), build
        )

    def _fill(self, columns: Any, build: Callable[..., list[jax.Array]]) -> None:
        size, used = self._layout.runs, self._layout.runs - self._layout.spare
        for number, first in enumerate(range(0, len(self.rows), used)):
            end = min(first + used, len(self.rows))
            index = np.arange(first, first + size) if size > 1 else np.int64(first)
            device = self._workers[number % len(self._workers)]
            part = jax.tree.map(operator.itemgetter(np.minimum(index, end - 1)), columns)
            leaves = build(*jax.device_put((*part, index >= end), device, may_alias=False))
            self._blocks.append(_Block(self.rows[first:end], self._code.advance_on(device), leaves))

    def chunks(self) -> Iterator[None]:
        """Run to the end, and pause after each chunk."""
        turns = _FIRST_TURNS
        # Each worker has a core, and LAPACK's own threads would fight them for it.
        limit = (
            threadpool_limits(1, "blas") if self.program.factorises else contextlib.nullcontext()
        )
        with limit, ThreadPoolExecutor(len(self._workers)) as pool:
            while blocks := [
                block for block in self._blocks if self.table.is_active(block.rows).any()
            ]:
                began, steps = time.perf_counter(), self.table.steps[self.rows]
                for _ in pool.map(self._advance, blocks, [turns] * len(blocks)):
                    pass
                taken = (self.table.steps[self.rows] - steps).max() / self.program.num_envs
                seconds = max(_CHUNK_SECONDS, 0.02 * len(blocks) / len(self._workers))
                turns = int(
                    np.clip(taken * seconds / (time.perf_counter() - began), 1, 256 * turns)
                )
                yield

    def _advance(self, block: _Block, turns: int) -> None:
        goal = self.budget.goal(turns, self.table.points[block.rows].max(), self.program.slots)
        block.leaves, log = block.advance(block.leaves, goal)
        run: Run = jax.tree.unflatten(self._structure, block.leaves)
        for fault, found in run.faults.items():
            for row in block.rows[np.array(found, ndmin=1)[: len(block.rows)]]:
                raise checks.InputError(f"{fault} (in the run with {self.table.label(row)})")
        points = {
            name: self._on_host(x) for name, x in zip(sorted(self.program.point), log, strict=True)
        }
        self.table.record(block.rows, run, points)

    def _on_host(self, leaf: jax.Array) -> np.ndarray:
        array = checkpoints.to_host(leaf)
        return array if self._layout.runs > 1 else array[None]

    def snapshot(self) -> dict[str, list[np.ndarray]]:
        """Each leaf of the runs on the host, by name, in a part for each block."""
        return {
            name: [self._on_host(block.leaves[i])[: len(block.rows)] for block in self._blocks]
            for i, name in enumerate(checkpoints.leaf_names(self.program.run, "run"))
        }

    def first_run(self) -> Run:
        """The first of the runs."""
        runs = jax.tree.unflatten(self._structure, self._blocks[0].leaves)
        return jax.tree.map(operator.itemgetter(0), runs) if self._layout.runs > 1 else runs


def capacity(program: Program) -> int:
    """How many runs a wave can hold. A run that cannot fit even alone is refused."""
    workers, free = devices.workers(), devices.free_memory()
    run = size_in_bytes(program.run) + program.slots * size_in_bytes(program.point)
    need = run + program.weight_bytes  # room for a gradient
    on_cpu = workers[0].platform == "cpu"
    available = free if on_cpu else free // len(workers)
    if need > available:
        parts = jax.tree.leaves_with_path(program.run.state)
        path, largest = max(parts, key=lambda part: size_in_bytes(part[1]))
        raise checks.InputError(
            f"one run needs {need / 1e9:,.1f} GB, but only {available / 1e9:,.1f} GB is free; the "
            f"largest part is state{jax.tree_util.keystr(path)}, at {size_in_bytes(largest) / 1e9:,.1f} GB"
        )
    if not on_cpu:
        return len(workers) * max(available // (4 * need), 1)
    # More runs than keep every core busy gain nothing on a CPU.
    wanted = len(workers) * int(np.clip(2**27 // need, 1, 4096))
    return max(min(wanted, int(0.8 * free) // need), 1)

"""A wave is as many runs as are in memory at once. Workers take turns at its blocks."""

import dataclasses
import operator
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._xla import lapack
from jaxrl_fa.envs.hosted.env import HostedEnv, without_simulators
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.runner.execution import simulators
from jaxrl_fa.runner.loop import carrying
from jaxrl_fa.runner.loop.blocks import code_for
from jaxrl_fa.runner.loop.chunk import Goal
from jaxrl_fa.runner.loop.offline import OverLog
from jaxrl_fa.runner.loop.program import as_number
from jaxrl_fa.runner.loop.run import Run
from jaxrl_fa.runner.planning import placement
from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.runner.storage import checkpoints
from jaxrl_fa.runner.storage.table import Table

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

    def __init__(self, plan: Plan, rows: np.ndarray, table: Table) -> None:
        self.plan, self.rows, self.table = plan, rows, table
        self.program, self._workers = plan.program_of(rows), plan.workers.devices
        in_step = np.ptp(table.steps[rows]) == 0
        self._layout = placement.layout(self.program, len(rows), plan.workers, in_step)
        self._code = code_for(self.program, self._layout)
        self._structure = jax.tree.structure(self.program.run)
        self._blocks: list[_Block] = []
        env = self.program.experiment.env
        self._hosted = env if isinstance(env, HostedEnv) else None

    def start(self) -> None:
        """Put the runs at their first step."""
        settings, seeds = self.plan.members(self.rows)
        used, setting_of_run = np.unique(settings, return_inverse=True)
        leaves = [map(as_number, jax.tree.leaves(self.plan.settings[i])) for i in used]
        numbers = [np.stack(column)[setting_of_run] for column in zip(*leaves, strict=True)]

        like = carrying.carried(self.program.run.state)
        saved = self.plan.origin and self.plan.origin.states(settings, seeds, like)

        def build(
            numbers: list[jax.Array], seeds: jax.Array, saved: Any, is_padding: jax.Array
        ) -> Run:
            if saved is not None:
                leaves = map(checkpoints.from_host, saved.leaves, like.values())
                saved = saved._replace(leaves=list(leaves))
            run = self._run(self._code.start(numbers, seeds, saved, is_padding))
            return self._without_padded_simulators(run, is_padding)

        self._fill((numbers, seeds.astype(np.uint32), saved), build)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take up the runs from a `snapshot`, which may have been of another layout or device."""

        def build(columns: list[jax.Array], saved: jax.Array | None, is_padding: jax.Array) -> Run:
            run = self._run(map(checkpoints.from_host, columns, jax.tree.leaves(self.program.run)))
            run = self._without_padded_simulators(run, is_padding)
            if self._hosted:
                handles = self._hosted.loaded(run.env_state, run.action, np.asarray(saved))
                run = run.replace(env_state=handles)
            return run.replace(unfinished=run.unfinished | is_padding)

        columns = [arrays[name] for name in checkpoints.leaf_names(self.program.run, "run")]
        self._fill((columns, arrays.get(simulators.SAVED)), build)

    def _fill(self, columns: Any, build: Callable[..., Run]) -> None:
        size, used = self._layout.runs, self._layout.runs - self._layout.padding
        firsts = range(0, len(self.rows), used)
        if self._hosted:
            side_by_side = len(self.rows) if self._layout.vmapped else len(firsts)
            self._hosted.prepare(side_by_side * self.program.num_envs)
        for number, first in enumerate(firsts):
            end = min(first + used, len(self.rows))
            index = np.arange(first, first + size) if size > 1 else np.int64(first)
            device = self._workers[number % len(self._workers)]
            compiling = self._code.advance_on(device)
            part = jax.tree.map(operator.itemgetter(np.minimum(index, end - 1)), columns)
            with POOL.sharing_among(simulators.places(number, len(firsts))):
                run = build(*jax.device_put((*part, index >= end), device, may_alias=False))
                leaves = jax.block_until_ready(jax.tree.leaves(run))
            self._blocks.append(_Block(self.rows[first:end], compiling.result(), leaves))

    def _without_padded_simulators(self, run: Run, is_padding: jax.Array) -> Run:
        if not self._hosted:
            return run
        return run.replace(env_state=without_simulators(run.env_state, is_padding))

    def _run(self, leaves: Iterable[jax.Array]) -> Run:
        return jax.tree.unflatten(self._structure, leaves)

    def chunks(self) -> Iterator[None]:
        """Run to the end, and pause after each chunk."""
        turns = 1 if self._hosted else _FIRST_TURNS  # a simulator's step may take any time
        with (
            lapack.one_thread_each(self.program.factorises),
            ThreadPoolExecutor(len(self._workers)) as pool,
        ):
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
        if self._hosted:
            for block in self._blocks:
                self._hosted.close(self._run(block.leaves).env_state)

    def _advance(self, block: _Block, turns: int) -> None:
        """Take a block through one chunk, or over logged data through one for each window."""
        experiment, budget = self.program.experiment, self.plan.budget
        while turns > 0 and (active := block.rows[self.table.is_active(block.rows)]).size:
            goal = budget.goal(turns, self.table.points[active].min(), self.program.slots)
            if not isinstance(experiment, OverLog):
                return self._advance_to(block, goal)
            first = int(self.table.steps[active].min())
            left = (budget.length - first) // self.program.num_envs
            window = experiment.window(self.program.window, first, min(turns, left))
            self._advance_to(block, goal._replace(window=window))
            turns -= (int(window.end) - first) // self.program.num_envs

    def _advance_to(self, block: _Block, goal: Goal) -> None:
        block.leaves, log = block.advance(block.leaves, goal)
        run = self._run(block.leaves)
        for fault, found in run.faults.items():
            if (rows := block.rows[np.array(found, ndmin=1)[: len(block.rows)]]).size:
                raise checks.InputError(f"{fault} (in the run with {self.table.label(rows[0])})")
        logs = zip(sorted(self.program.point), map(self._on_host, log), strict=True)
        self.table.record(block.rows, run, dict(logs))

    def _on_host(self, leaf: Any) -> np.ndarray:
        array = checkpoints.to_host(leaf)
        return array if self._layout.runs > 1 else array[None]

    def snapshot(self) -> dict[str, list[np.ndarray]]:
        """Each leaf of the runs on the host, by name, in a part for each block."""
        arrays = {
            name: [self._on_host(block.leaves[i])[: len(block.rows)] for block in self._blocks]
            for i, name in enumerate(checkpoints.leaf_names(self.program.run, "run"))
        }
        if self._hosted:
            runs = (self._run(block.leaves) for block in self._blocks)
            saved = (self._on_host(self._hosted.save(run.env_state, run.action)) for run in runs)
            parts = [x[: len(block.rows)] for x, block in zip(saved, self._blocks, strict=True)]
            arrays[simulators.SAVED] = [simulators.joined(parts)]
        return arrays

    def first_run(self) -> Run:
        """The first of the runs."""
        runs = self._run(self._blocks[0].leaves)
        return jax.tree.map(operator.itemgetter(0), runs) if self._layout.runs > 1 else runs

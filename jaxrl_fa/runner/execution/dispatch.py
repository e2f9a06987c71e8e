"""Working through a plan one wave at a time, and checkpointing as it goes."""

import collections
import dataclasses
import time
import zlib
from collections.abc import Callable

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.runner.execution import simulators
from jaxrl_fa.runner.execution.team import Team
from jaxrl_fa.runner.execution.wave import Wave
from jaxrl_fa.runner.loop.program import Program
from jaxrl_fa.runner.planning import hosts, placement
from jaxrl_fa.runner.planning.plan import Plan, rows_of
from jaxrl_fa.runner.storage.checkpoints import Arrays, Checkpoints
from jaxrl_fa.runner.storage.folder import Folder
from jaxrl_fa.runner.storage.table import Table

# By default, saves are a minute apart, or further if they would take over 2.5% of the time.
_LEAST_SECONDS = 60
_RUNNING_PER_SAVING = 40


@dataclasses.dataclass
class _Group:
    """Runs of one program that are still to do. If they have checkpoints, they share them."""

    rows: np.ndarray
    saved: Checkpoints | None = None


class Dispatcher:
    """Fills in `table`. It saves every `seconds`, and calls `report` after each chunk."""

    def __init__(
        self,
        plan: Plan,
        table: Table,
        team: Team,
        folder: Folder | None,
        seconds: float | None,
        report: Callable[[], None],
    ) -> None:
        self._plan, self._table, self._team, self._folder = plan, table, team, folder
        self._seconds, self._report = seconds, report
        self._queue: collections.deque[_Group] = collections.deque()
        self._wave_sizes: dict[Program, int] = {}

    def run(self) -> None:
        """Finish the waves that were begun, and then the other runs."""
        plan, table = self._plan, self._table
        waves = self._folder.waves() if self._folder else []
        begun = [
            _Group(rows, saved)
            for saved in waves  # a stopped request may have had other seeds or settings
            if (rows := rows_of(plan.numbers, plan.seeds, saved.members())) is not None
        ]
        self._agree(begun)
        is_new = np.ones(plan.runs, bool)
        for group in begun:
            is_new[group.rows] = False
        self._queue.extend(hosts.share(begun))
        self._queue.extend(map(_Group, plan.by_program(hosts.share(np.flatnonzero(is_new)))))
        is_mine = np.zeros(plan.runs, bool)
        for group in self._queue:
            is_mine[group.rows] = True

        while self._queue:
            self._team.stop_if_asked()
            group = self._queue.popleft()
            try:
                if not self._resume(group):
                    self._begin(group)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                self._halve_waves(group.rows, error)
                self._queue.appendleft(group)
        self._team.merge(np.flatnonzero(is_mine), [*table.values.values(), *table.status.values()])

    def _agree(self, begun: list[_Group]) -> None:
        """All processes must see the same work before any adds to the folder."""
        attrs = self._plan.attrs()
        work = [attrs[name].encode() for name in ("learner", "env", "config", "protocol")]
        work += [
            values.tobytes()
            for values in (self._plan.coordinates | self._plan.grid.columns).values()
        ]
        work += [group.rows.tobytes() for group in begun]
        mine = np.array([zlib.crc32(each) for each in work])
        if not all(np.array_equal(mine, theirs) for theirs in self._team.gather(mine)):
            raise checks.InputError(
                "every process must ask for the same sweep, with all of its seeds and settings, "
                "and see the same files in out"
            )

    def _begin(self, group: _Group) -> None:
        """Run as many of the group as fit, and put the rest back in the queue."""
        size = self._wave_size(group.rows)
        group.rows, rest = group.rows[:size], group.rows[size:]
        if rest.size:
            self._queue.appendleft(_Group(rest))
        rows = group.rows
        self._table.clear(rows)
        wave = Wave(self._plan, rows, self._table)
        wave.start()
        if self._folder is None:
            for _ in wave.chunks():
                self._team.stop_if_asked()
                self._report()
        else:
            settings, seeds = self._plan.members(rows)
            saved = group.saved = self._folder.new_wave(self._plan.numbers[settings], seeds)
            self._run_saving(wave, lambda: self._save(saved, rows, wave.snapshot()))

    def _resume(self, group: _Group) -> bool:
        """Finish the group from its newest checkpoint, if it has one."""
        rows, saved, table = group.rows, group.saved, self._table
        if saved is None or (arrays := saved.load(budget=self._plan.budget)) is None:
            return False
        table.restore(rows, arrays)
        runs = {name: x for name, x in arrays.items() if name.startswith("run.")}
        del arrays
        if not table.is_active(rows).any():
            if saved.last_good and not 0 < saved.last_good.done_at <= self._plan.budget.length:
                # A longer request was stopped just here, so nothing marks this as an end yet.
                self._save(saved, rows, {name: [x[:]] for name, x in runs.items()})
            return True
        size = len(rows) if self._plan.workers.platform == "cpu" else self._wave_size(rows)
        if size < len(rows):
            runs = {name: x[:] for name, x in runs.items()}
        for first in range(0, len(rows), size):
            if table.is_active(rows[first : first + size]).any():
                self._resume_part(rows, slice(first, first + size), runs, saved)
        return True

    def _resume_part(self, rows: np.ndarray, part: slice, runs: Arrays, saved: Checkpoints) -> None:
        """Runs that were saved together but no longer fit take turns; the others wait in `runs`."""
        wave = Wave(self._plan, rows[part], self._table)
        if len(wave.rows) == len(rows):
            wave.restore(runs)
            runs.clear()
        else:
            wave.restore({name: x[part] for name, x in runs.items()})

        def save() -> None:
            snapshot = wave.snapshot()
            for name, array in runs.items():
                if name == simulators.SAVED:  # their length varies
                    parts = array[: part.start], *snapshot[name], array[part.stop :]
                    array = runs[name] = simulators.joined(parts)
                else:
                    np.concatenate(snapshot[name], out=array[part])
                snapshot[name] = [array]
            self._save(saved, rows, snapshot)

        self._run_saving(wave, save)

    def _save(
        self, saved: Checkpoints, rows: np.ndarray, runs: dict[str, list[np.ndarray]]
    ) -> None:
        budget, table = self._plan.budget, self._table
        positions = budget.positions if budget.axis == "step" else budget.positions[:0]
        done_at = 0 if table.is_active(rows).any() else budget.length
        saved.save(table.snapshot(rows) | runs | {"marks": [positions]}, done_at)

    def _run_saving(self, wave: Wave, save: Callable[[], None]) -> None:
        seconds = self._seconds
        due = time.monotonic() + (_LEAST_SECONDS if seconds is None else seconds)
        with self._team.interrupts.held():
            for _ in wave.chunks():
                began = time.monotonic()
                is_done = not self._table.is_active(wave.rows).any()
                if is_done or began >= due or self._team.is_stopping():
                    save()
                    pause = max(_LEAST_SECONDS, _RUNNING_PER_SAVING * (time.monotonic() - began))
                    due = time.monotonic() + (pause if seconds is None else seconds)
                    self._team.stop_if_asked()
                self._report()

    def _wave_size(self, rows: np.ndarray) -> int:
        program = self._plan.program_of(rows)
        if program in self._wave_sizes:
            return self._wave_sizes[program]
        size = placement.wave_size(program, len(rows), self._plan.workers)
        if size < len(rows):
            self._wave_sizes[program] = size
        return size

    def _halve_waves(self, rows: np.ndarray, error: Exception) -> None:
        program = self._plan.program_of(rows)
        failed = min(len(rows), self._wave_sizes.get(program, len(rows)))
        if failed == 1:
            raise checks.InputError(
                f"one run does not fit in the free memory of {self._plan.workers}: {error}"
            ) from None
        self._wave_sizes[program] = (failed + 1) // 2

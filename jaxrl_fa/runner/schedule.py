"""Working through a plan one wave at a time, and checkpointing as it goes."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxrl_fa.runner import hosts
from jaxrl_fa.runner.checkpoints import Checkpoints
from jaxrl_fa.runner.folder import Folder
from jaxrl_fa.runner.plan import Plan
from jaxrl_fa.runner.results import Table
from jaxrl_fa.runner.wave import Wave

# By default, saves are a minute apart, or further if they would take over 2.5% of the time.
_LEAST_SECONDS = 60
_RUNNING_PER_SAVING = 40


def run(
    plan: Plan,
    table: Table,
    folder: Folder | None,
    seconds: float | None,
    report: Callable[[], None],
) -> None:
    """Fill in the table. `report` is called after each chunk."""
    begun = [
        (plan.rows_of(*saved.members()), saved) for saved in (folder.waves() if folder else [])
    ]
    hosts.wait()  # all must see the same waves before any adds to them
    is_new = np.ones(len(table.steps), bool)
    for rows, _ in begun:
        is_new[rows] = False

    for rows, saved in hosts.share(begun):
        _run_saving(plan, table, rows, saved, seconds, report)
    for rows in plan.waves(hosts.share(np.flatnonzero(is_new))):
        if folder is not None:
            saved = Checkpoints.create(folder.checkpoints, *plan.members(rows))
            _run_saving(plan, table, rows, saved, seconds, report)
        else:
            for _ in plan.start(rows, table).chunks():
                report()
    hosts.merge(table)


def _run_saving(
    plan: Plan,
    table: Table,
    rows: np.ndarray,
    saved: Checkpoints,
    seconds: float | None,
    report: Callable[[], None],
) -> None:
    arrays = saved.load()
    if arrays is None:
        wave = plan.start(rows, table)
    else:
        table.restore(rows, arrays)
        if not table.is_active(rows).any():
            return
        wave = Wave(plan.program_of(rows), rows, table, plan.budget)
        wave.restore(arrays)
    del arrays

    due = time.monotonic() + (_LEAST_SECONDS if seconds is None else seconds)
    with _deferred_interrupts() as interrupts:
        for _ in wave.chunks():
            began = time.monotonic()
            if interrupts or began >= due or not table.is_active(rows).any():
                saved.save(table.snapshot(rows) | wave.snapshot())
                pause = max(_LEAST_SECONDS, _RUNNING_PER_SAVING * (time.monotonic() - began))
                due = time.monotonic() + (pause if seconds is None else seconds)
                while interrupts:
                    signal.raise_signal(interrupts.pop())
            report()


@contextlib.contextmanager
def _deferred_interrupts() -> Iterator[list[int]]:
    """Note a first Ctrl-C or SIGTERM, so that there is time to save. A second acts at once."""
    received: list[int] = []
    usual: dict[int, Any] = {}

    def note(number: int, _frame: Any) -> None:
        received.append(number)
        signal.signal(number, usual[number])

    if threading.current_thread() is threading.main_thread():  # only it may handle signals
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not None:  # Python could not put that handler back
                usual[number] = signal.signal(number, note)
    try:
        yield received
    finally:
        for each, handler in usual.items():
            signal.signal(each, handler)
        while received:
            signal.raise_signal(received.pop())

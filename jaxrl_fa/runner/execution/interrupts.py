"""Holding back Ctrl-C and SIGTERM until there has been time to save."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Interrupts:
    """Signals that wait for a safe moment.

    A second Ctrl-C acts at once. A second SIGTERM does not, as launchers repeat it unasked.

    Args:
        unwind: a signal that would kill the process raises `SystemExit` instead.
    """

    def __init__(self, unwind: bool) -> None:
        self.pending: set[int] = set()
        self._unwind = unwind
        self._usual: dict[int, Any] = {}

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Hold them until `deliver`, or the end of the outermost such block."""
        is_main = threading.current_thread() is threading.main_thread()  # only it may set handlers
        if self._usual or not is_main:
            yield
            return
        try:
            for number in (signal.SIGINT, signal.SIGTERM):
                # None is a handler that Python could not put back.
                if (usual := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                    self._usual[number] = usual
                    signal.signal(number, self._note)
            yield
        finally:
            for each, handler in self._usual.items():
                signal.signal(each, handler)
            try:
                self.deliver()
            finally:
                self._usual.clear()

    def deliver(self) -> None:
        """Let those that came have their usual effect."""
        while self.pending:
            number = self.pending.pop()
            if callable(usual := self._usual[number]):
                usual(number, None)
            elif self._unwind:
                raise exit_for(number)
            else:
                signal.signal(number, usual)
                signal.raise_signal(number)

    def _note(self, number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in self.pending:
            self.deliver()
        else:
            self.pending.add(number)


def exit_for(number: int) -> SystemExit:
    """An exit with the status that a shell gives to a process that this signal killed."""
    return SystemExit(128 + number)

"""Holding back Ctrl-C and SIGTERM until there has been time to save."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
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

"""The processes that share a sweep. What stops one stops all, once each has saved."""

import contextlib
import itertools
import json
import signal
from collections.abc import Iterator

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.runner.execution.board import Board
from jaxrl_fa.runner.execution.interrupts import Interrupts, exit_for
from jaxrl_fa.runner.planning import hosts

# One process's exception reaches the others as the first of these that it is, or else the last.
_KINDS = KeyboardInterrupt, SystemExit, checks.InputError, OSError, RuntimeError


class Team:
    """This process and any others. All must make the same calls of `gather`."""

    def __init__(self, board: Board | None) -> None:
        # If process 0 were killed, the coordinator would go with it, and the others would abort.
        self.interrupts = Interrupts(unwind=board is not None)
        self._board, self._rounds = board, itertools.count()

    def is_stopping(self) -> bool:
        """Whether it is time to save, and then to call `stop_if_asked`."""
        return bool(self.interrupts.pending) or self._stop_elsewhere() is not None

    def stop_if_asked(self) -> None:
        """Act on a signal, or raise what stopped another process. Call it with nothing unsaved."""
        self.interrupts.deliver()
        if (error := self._stop_elsewhere()) is not None:
            raise error

    def gather(self, array: np.ndarray) -> Iterator[np.ndarray]:
        """Wait for the array of every process, flattened. Call it with nothing unsaved."""
        if self._board is None:
            return iter([array.ravel()])
        topic, dtype = f"arrays/{next(self._rounds)}", array.dtype
        self._board.post(topic, array.tobytes())
        self._board.wait(topic, self.stop_if_asked)
        return (np.frombuffer(message, dtype) for _, message in self._board.read(topic))

    def merge(self, rows: np.ndarray, columns: list[np.ndarray]) -> None:
        """Give every process the `rows` of some arrays that each of the others has filled in."""
        if self._board is not None:
            all_rows = list(self.gather(rows))
            for column in columns:
                for theirs, values in zip(all_rows, self.gather(column[rows]), strict=True):
                    column[theirs] = values.reshape(len(theirs), *column.shape[1:])

    def _stop_elsewhere(self) -> BaseException | None:
        if self._board is None:
            return None
        for _, message in self._board.read("stopped"):
            kind, argument = json.loads(message)
            return _KINDS[kind](argument)
        return exit_for(signal.SIGTERM) if self._board.has_preemption_notice() else None


@contextlib.contextmanager
def together() -> Iterator[Team]:
    """A block that no process leaves until all are ready to. If it raises in one, it does in all."""
    if jax.process_count() == 1:
        yield Team(None)
        return
    board = Board()
    team = Team(board)
    with team.interrupts.held():
        try:
            yield team
            team.stop_if_asked()
        except BaseException as error:
            if not board.posted("stopped"):
                board.post("stopped", _describe(error))
            raise
        finally:
            board.post("left")
            board.wait("left")
            if hosts.is_first():
                board.erase("arrays")
        team.stop_if_asked()


def _describe(error: BaseException) -> bytes:
    kind = next((i for i, each in enumerate(_KINDS) if isinstance(error, each)), -1)
    text = f"process {jax.process_index()} stopped with {type(error).__name__}: {error}"
    argument = error.code if isinstance(error, SystemExit) else text
    return json.dumps([kind, argument], default=str).encode()

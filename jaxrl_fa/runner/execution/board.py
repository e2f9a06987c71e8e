"""Where the processes of `jax.distributed` leave messages for each other.

It is the coordinator's key-value store, which JAX has no public name for. A collective cannot serve:
a process that waits in one is deaf to signals, and times out.
"""

import itertools
import time
from collections.abc import Callable, Iterator

import jax
from jax._src import distributed

_PIECE_BYTES = 2**26  # a message cannot pass 2 GB
_LONGEST_PAUSE = 0.5

# Every process makes the same sweeps in the same order, so they agree on these.
_numbers = itertools.count()


class Board:
    """The messages of one sweep, by topic. Each process posts to a topic once at most."""

    def __init__(self) -> None:
        assert distributed.global_state.client is not None
        self._client = distributed.global_state.client
        self._root = f"jaxrl_fa/{next(_numbers)}"

    def post(self, topic: str, message: bytes = b"") -> None:
        """Leave this process's message."""
        me, starts = jax.process_index(), range(0, len(message), _PIECE_BYTES)
        for piece, start in enumerate(starts):
            key = f"{self._root}/{topic}/pieces/{me}/{piece}"
            self._client.key_value_set_bytes(key, message[start : start + _PIECE_BYTES])
        self._client.key_value_set(f"{self._root}/{topic}/posted/{me}", str(len(starts)))

    def posted(self, topic: str) -> dict[int, int]:
        """The processes that have posted, and the number of pieces in the message of each."""
        found = self._client.key_value_dir_get(f"{self._root}/{topic}/posted")
        return {int(key.rpartition("/")[2]): int(pieces) for key, pieces in found}

    def wait(self, topic: str, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Wait until all have posted, however long. JAX ends the wait if one of them has died."""
        pause = 0.005
        while len(self.posted(topic)) < jax.process_count():
            meanwhile()
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    def read(self, topic: str) -> Iterator[tuple[int, bytes]]:
        """Each process that has posted, in order, with its message."""
        for process, pieces in sorted(self.posted(topic).items()):
            keys = (f"{self._root}/{topic}/pieces/{process}/{piece}" for piece in range(pieces))
            yield process, b"".join(map(self._client.key_value_try_get_bytes, keys))

    def erase(self, topic: str) -> None:
        """Free a topic and those under it."""
        self._client.key_value_delete(f"{self._root}/{topic}")

    def has_preemption_notice(self) -> bool:
        """Whether JAX caught a SIGTERM, as it does from `initialize` on. It only makes this note."""
        try:
            self._client.key_value_try_get("RECEIVED_PREEMPTION_NOTICE")
        except jax.errors.JaxRuntimeError as error:
            if "NOT_FOUND" not in str(error):
                raise
            return False
        return True

"""What passes between a sweep and its workers."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import IO, Any, Protocol

import numpy as np

# The columns of a request, which has a row of int32 for each simulator. The action takes the rest.
WORKER, SLOT, TIME, SEED, ACTION = range(5)
# The columns of a reply's `numbers`, after the same first two.
TERMINATED, TRUNCATED, LOST_LIFE, CUT = range(2, 6)

NOBODY = -1
"""The worker of a handle that stands for no simulator, and the slot of one before its first step."""


class Kind(enum.IntEnum):
    """Of a message. A worker answers all but `DEFINE`, with `DONE` or `FAILED`."""

    DEFINE, RESET, STEP, CLOSE, SAVE, LOAD, DONE, FAILED = range(8)


class Misbehaviour(Exception):
    """What a simulator did wrong, in words that follow its name."""


class Simulator(Protocol):
    """One live environment. An observation is the list of its arrays."""

    def reset(self, seed: int | None) -> Sequence[Any]:
        """Start an episode. Only the first has a seed."""

    def step(self, action: Any) -> tuple[Sequence[Any], Any, bool, bool, bool]:
        """The observation, the reward, and whether it terminated, was truncated and lost a life."""

    def save(self) -> bytes | None:
        """Its whole state, if it can give that."""

    def load(self, saved: bytes) -> bool:
        """Take up a saved state after a reset, and say whether it could."""

    def close(self) -> None: ...


@dataclasses.dataclass
class Blueprint:
    """How to build a simulator, and what it takes and gives.

    Attributes:
        leaves: the shape and dtype of each array of an observation.
        action_size: how many real numbers an action is, or None if actions are numbered.
    """

    build: Callable[[], Simulator]
    leaves: Sequence[tuple[tuple[int, ...], np.dtype]]
    action_size: int | None

    @property
    def request_width(self) -> int:
        return ACTION + (self.action_size or 1)

    @functools.cached_property
    def reply(self) -> np.dtype:
        """One step's results. Each array is that of S′, and then that of the next episode's start."""
        arrays = [(f"obs{i}", dtype, (2, *shape)) for i, (shape, dtype) in enumerate(self.leaves)]
        return np.dtype([("numbers", np.int32, CUT + 1), ("reward", float), *arrays], align=True)


def send(pipe: IO[bytes], kind: Kind, subject: int, body: bytes) -> None:
    """Write one message. Its subject is the number of a blueprint."""
    pipe.write(kind.to_bytes() + subject.to_bytes(4) + len(body).to_bytes(8) + body)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[int, int, bytes]:
    """The kind, subject and body of the next message. It raises `EOFError` if the sender is gone."""
    header = pipe.read(13)
    body = pipe.read(size := int.from_bytes(header[5:]))
    if len(header) < 13 or len(body) < size:
        raise EOFError
    return header[0], int.from_bytes(header[1:5]), body

"""A worker process: it answers the messages on its standard input, until that is closed."""

import contextlib
import os
import pickle
import signal
import traceback
from typing import IO

import numpy as np

from jaxrl_fa.envs.hosted import messages
from jaxrl_fa.envs.hosted.messages import Kind, Misbehaviour
from jaxrl_fa.envs.hosted.slots import Slot, Slots


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Only the process that started this one writes to `requests`, so its pickles are trusted."""
    pickles: dict[int, bytes] = {}
    defined: dict[int, Slots] = {}
    try:
        while True:
            kind, subject, body = messages.receive(requests)
            if kind == Kind.DEFINE:
                pickles[subject] = body
                with contextlib.suppress(Exception):  # the first request will meet it again
                    defined[subject] = Slots(pickle.loads(body))
                continue
            try:
                slots = defined.get(subject) or Slots(pickle.loads(pickles[subject]))
                answer = _answer(defined.setdefault(subject, slots), kind, body)
            except (Exception, SystemExit) as error:
                messages.send(replies, Kind.FAILED, subject, _describe(error).encode())
            else:
                messages.send(replies, Kind.DONE, subject, answer)
    except (EOFError, BrokenPipeError):
        for slots in defined.values():
            slots.close_all()


def _answer(slots: Slots, kind: int, body: bytes) -> bytes:
    if kind == Kind.LOAD:
        return _replies([slots.load(row, saved) for row, saved in pickle.loads(body)])
    rows = np.frombuffer(body, np.int32).reshape(-1, slots.blueprint.request_width).tolist()
    if kind == Kind.SAVE:
        return pickle.dumps(list(map(slots.save, rows)))
    if kind == Kind.CLOSE:
        for row in rows:
            slots.close(row)
        return b""
    return _replies(list(map(slots.step if kind == Kind.STEP else slots.reset, rows)))


def _replies(slots: list[Slot]) -> bytes:
    joined = b"".join([slot.reply.tobytes() for slot in slots])
    replies: np.ndarray = np.frombuffer(joined, slots[0].reply.dtype)
    if not np.isfinite(replies["reward"]).all():
        raise Misbehaviour("gave a reward that is a NaN or an infinity")
    for name in (replies.dtype.names or ())[2:]:
        if replies[name].dtype.kind == "f" and np.isnan(replies[name]).any():
            raise Misbehaviour("gave an observation with a NaN")
    return joined


def _describe(error: BaseException) -> str:
    if isinstance(error, Misbehaviour):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if os.path.dirname(__file__) not in frame.filename]
    return (
        f"raised {type(error).__name__}: {error}\n{''.join(traceback.format_list(theirs))}".strip()
    )


if __name__ == "__main__":
    # A job's SIGTERM reaches every process, and the sweep needs this one to save.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what an environment prints must not be read as a reply
    serve(*pipes)

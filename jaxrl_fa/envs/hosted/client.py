"""Sharing a request among the workers, and putting their replies together. It is all NumPy."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.envs.hosted.messages import NOBODY, WORKER, Blueprint, Kind
from jaxrl_fa.envs.hosted.pool import POOL, Subject

_LENGTH_BYTES = 8


class Client:
    """Speaks for one environment. Requests may have any leading axes.

    Args:
        source: the user's code and data that decide what the simulators do.
    """

    def __init__(self, name: str, blueprint: Blueprint, source: Sequence[object] = ()) -> None:
        self.subject = Subject(name, pickled(name, blueprint))
        self._reply, self.source = blueprint.reply, source

    def fill(self, kind: Kind, results: list[np.ndarray], request: np.ndarray) -> None:
        """Reset, step or close, and write each field of the replies into one of `results`."""
        rows = request.reshape(-1, request.shape[-1])
        if kind == Kind.RESET:
            rows = _with_new_homes(rows, np.ones(len(rows), bool))
        shares = self._ask(kind, rows, lambda share: rows[share].tobytes())
        replies = self._joined(len(rows), () if kind == Kind.CLOSE else shares)
        for result, name in zip(results, self._reply.names or (), strict=False):
            result[...] = replies[name].reshape(result.shape)

    def save(self, request: np.ndarray) -> np.ndarray:
        """The bytes of each simulator, after its length and before any padding, along a last axis."""
        rows = request.reshape(-1, request.shape[-1])
        saved = np.full(len(rows), b"", object)
        for share, answer in self._ask(Kind.SAVE, rows, lambda share: rows[share].tobytes()):
            saved[share] = np.array(pickle.loads(answer), object)
        width = _LENGTH_BYTES + max(map(len, saved))
        padded = ((len(x).to_bytes(_LENGTH_BYTES) + x).ljust(width, b"\0") for x in saved)
        return np.frombuffer(b"".join(padded), np.uint8).reshape(*request.shape[:-1], width)

    def load(self, request: np.ndarray, saved: np.ndarray) -> np.ndarray:
        """The reverse of `save`. It gives the numbers of the replies, which say where each now is."""
        rows = request.reshape(-1, request.shape[-1])
        rows, saved = _with_new_homes(rows, rows[:, WORKER] != NOBODY), saved.reshape(len(rows), -1)

        def body(share: np.ndarray) -> bytes:
            states = (x.tobytes() for x in saved[share])
            whole = (x[_LENGTH_BYTES:][: int.from_bytes(x[:_LENGTH_BYTES])] for x in states)
            return pickle.dumps(list(zip(rows[share].tolist(), whole, strict=True)))

        numbers = self._joined(len(rows), self._ask(Kind.LOAD, rows, body))["numbers"]
        return numbers.reshape(*request.shape[:-1], -1)

    def _ask(
        self, kind: Kind, rows: np.ndarray, body: Callable[[np.ndarray], bytes]
    ) -> list[tuple[np.ndarray, bytes]]:
        """For each worker, which rows are its share, and its answer."""
        homes = rows[:, WORKER]
        shares = {number: homes == number for number in sorted(set(homes.tolist()) - {NOBODY})}
        answers = POOL.exchange(self.subject, kind, {n: body(x) for n, x in shares.items()})
        return list(zip(shares.values(), answers, strict=True))

    def _joined(self, count: int, shares: Sequence[tuple[np.ndarray, bytes]]) -> np.ndarray:
        if len(shares) == 1 and len(shares[0][1]) == count * self._reply.itemsize:
            return np.frombuffer(shares[0][1], self._reply)
        raw = np.zeros(
            (count, self._reply.itemsize), np.uint8
        )  # NumPy copies records field by field
        replies = raw.view(self._reply)[:, 0]
        replies["numbers"][:, WORKER] = NOBODY
        for share, answer in shares:
            raw[share] = np.frombuffer(answer, np.uint8).reshape(-1, raw.shape[1])
        return replies


class Call:
    """A `Client.fill` of one kind. Equal ones can share compiled code."""

    def __init__(self, client: Client, kind: Kind) -> None:
        self._client, self._kind = client, kind
        self.__wrapped__ = client.source  # which a folder's record takes the fingerprint of

    def __call__(self, results: list[np.ndarray], request: np.ndarray) -> None:
        self._client.fill(self._kind, results, request)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Subject, Kind]:
        return self._client.subject, self._kind


def pickled(name: str, value: Any) -> bytes:
    """`value` as a worker can take it, with any code of the user's script."""
    try:
        return cloudpickle.dumps(value)
    except (TypeError, ValueError, AttributeError, pickle.PicklingError) as error:
        raise checks.InputError(
            f"{name} cannot be copied to other processes ({error}); give a function that builds "
            "it, and make there whatever cannot be pickled"
        ) from None


def _with_new_homes(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    rows = rows.copy()
    rows[wanted, WORKER] = POOL.homes(int(wanted.sum()))
    return rows

"""A worker's simulators, each kept with its last reply.

A compiled loop may take a step, throw the result away, and take it again. The second time it is
given the same reply, so to the loop a step is a pure function of the handle and the action.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl_fa.envs.hosted import messages
from jaxrl_fa.envs.hosted.messages import ACTION, NOBODY, SEED, SLOT, TIME, Blueprint, Misbehaviour

Row = list[int]

_numbers = itertools.count()


class Slot:
    """One simulator, which has just been reset."""

    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self.simulator, self._is_discrete = blueprint.build(), blueprint.action_size is None
        self.reply = np.zeros((), blueprint.reply)
        self.numbers, self._reward, *arrays = (self.reply[x] for x in self.reply.dtype.names or ())
        self._successor, self._start = ([x[i, ...] for x in arrays] for i in (0, 1))
        self.time, self._action = 0, list[int]()
        _store(self._start, self.simulator.reset(seed))

    def step(self, row: Row) -> None:
        """Bring `reply` to that of this request. At an episode's end the next one is begun."""
        words = row[ACTION:]
        if row[TIME] == self.time - 1 and words == self._action:
            return
        if row[TIME] != self.time:
            raise Misbehaviour("cannot go back to an earlier state, as it is a live object")
        action = words[0] if self._is_discrete else np.array(words, np.int32).view(np.float32)
        obs, reward, terminated, truncated, lost_life = self.simulator.step(action)
        _store(self._successor, obs)
        self._reward[...] = reward
        self.numbers[messages.TERMINATED :] = terminated, truncated, lost_life, False
        self.time, self._action = self.time + 1, words
        if terminated or truncated:
            _store(self._start, self.simulator.reset(None))

    def load(self, row: Row, saved: bytes) -> None:
        """Go on from a checkpoint. If the simulator cannot, the saved step is its episode's last."""
        size, fresh_start = self.reply.nbytes, [x.copy() for x in self._start]
        self.reply[...] = np.frombuffer(saved[:size], self.reply.dtype)[0]
        self.time, self._action = row[TIME] + 1, row[ACTION:]
        if not (saved[size:] and self.simulator.load(saved[size:])):
            self.numbers[[messages.TRUNCATED, messages.CUT]] = True
            _store(self._start, fresh_start)


class Slots:
    """Those of one blueprint. Each method serves one row of a request."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self._playing: dict[int, Slot] = {}
        self._unplayed: dict[int, Slot] = {}  # by seed: several handles may come from one reset

    def reset(self, row: Row) -> Slot:
        if row[SEED] not in self._unplayed:
            self._unplayed[row[SEED]] = Slot(self.blueprint, row[SEED])
        slot = self._unplayed[row[SEED]]
        slot.numbers[: SLOT + 1] = row[messages.WORKER], NOBODY
        return slot

    def step(self, row: Row) -> Slot:
        if row[SLOT] == NOBODY:
            self.reset(row)
            slot = self._numbered(row, self._unplayed.pop(row[SEED]))
        elif row[SLOT] in self._playing:
            slot = self._playing[row[SLOT]]
        else:
            raise Misbehaviour("was stepped from a state whose simulator has been closed")
        slot.step(row)
        return slot

    def save(self, row: Row) -> bytes:
        """The run's next step is taken now, so that a cut episode can end with a true transition."""
        slot = self.step(row)
        return slot.reply.tobytes() + (slot.simulator.save() or b"")

    def load(self, row: Row, saved: bytes) -> Slot:
        # With the run's own seed, a cut would be followed by its first episodes again.
        seed = np.random.SeedSequence([row[SEED], row[TIME]]).generate_state(1)[0] >> 1
        slot = Slot(self.blueprint, int(seed))
        slot.load(row, saved)
        return self._numbered(row, slot)

    def close(self, row: Row) -> None:
        if (slot := self._playing.pop(row[SLOT], None)) is not None:
            slot.simulator.close()

    def close_all(self) -> None:
        for slot in *self._playing.values(), *self._unplayed.values():
            with contextlib.suppress(Exception):  # nobody is left to tell
                slot.simulator.close()

    def _numbered(self, row: Row, slot: Slot) -> Slot:
        self._playing[number := next(_numbers) % 2**31] = slot
        slot.numbers[: SLOT + 1] = row[messages.WORKER], number
        return slot


def _store(places: list[np.ndarray], obs: Sequence[Any]) -> None:
    for place, given in zip(places, obs, strict=True):
        given = np.asarray(given)
        if given.shape != place.shape:
            raise Misbehaviour(
                f"gave an observation of shape {given.shape}, where its space has {place.shape}"
            )
        if given.dtype == place.dtype or place.dtype.kind == "f":
            place[...] = given
            continue
        with np.errstate(invalid="ignore"):
            place[...] = given
        if (place != given).any():
            raise Misbehaviour(f"gave the observation {given}, which {place.dtype} cannot hold")

"""One Atari game on ale-py's emulator. Workers import this, so it must not import JAX."""

import atexit
import collections
import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrl_fa._config import extras

SIDE = 84
_FRAMES_PER_STEP = 4
_COUNTS = struct.Struct("<3Ii")

# Loading a ROM takes as long as 300 steps, so consoles are used again.
_idle: dict[str, list[Any]] = collections.defaultdict(list)
atexit.register(_idle.clear)  # or ale-py reports them as leaks


class Rules(NamedTuple):
    """An `atari.Protocol`, with the ROM's name and the joystick's code for each action."""

    rom: str
    actions: Sequence[int]
    sticky: float
    max_noops: int
    terminal_lives: bool
    max_steps: int | None


def ale_py() -> Any:
    """The ale-py package, which is optional."""
    return extras.load("ale_py", "atari")


class Game:
    """A `Simulator` whose observation is one grey 84×84 screen.

    Attributes:
        seed: with the steps of this episode, it decides which actions stick.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules, self._start = rules, _start_of(rules.rom)
        self.console = _borrow(rules.rom)
        self.seed = self._time = self._last_action = self._lives = 0

    def reset(self, seed: int | None) -> list[np.ndarray]:
        self.seed = int(self._draws().integers(2**32)) if seed is None else seed
        self._time = self._last_action = 0
        _restore(self.console, self._start)
        screen, _ = self._play([0] * (1 + self._draws().integers(max(self._rules.max_noops, 1))))
        self._lives = self.console.lives()
        return [screen]

    def step(self, action: int) -> tuple[list[np.ndarray], float, bool, bool, bool]:
        rules, self._time = self._rules, self._time + 1
        stuck = 0
        if rules.sticky:  # at each frame the last action stays on with this chance
            draw = self._draws().random()
            stuck = sum(draw < rules.sticky**k for k in range(1, _FRAMES_PER_STEP + 1))
        actions = [self._last_action] * stuck + [rules.actions[action]] * (_FRAMES_PER_STEP - stuck)
        screen, score = self._play(actions)
        lost_life = rules.terminal_lives and self.console.lives() < self._lives
        self._last_action, self._lives = actions[-1], self.console.lives()
        is_late = rules.max_steps is not None and self._time >= rules.max_steps
        return [screen], score, self.console.game_over(), is_late, lost_life

    def save(self) -> bytes:
        counts = _COUNTS.pack(self.seed, self._time, self._last_action, self._lives)
        return counts + self.console.cloneState().__getstate__()

    def load(self, saved: bytes) -> bool:
        self.seed, self._time, self._last_action, self._lives = _COUNTS.unpack_from(saved)
        _restore(self.console, saved[_COUNTS.size :])
        return True

    def close(self) -> None:
        _idle[self._rules.rom].append(self.console)

    def _draws(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self._time])

    def _play(self, actions: list[int]) -> tuple[np.ndarray, int]:
        """The brighter of the last two screens at each pixel, made small, and the change in score."""
        console, score, screens = self.console, 0, []
        for frames_left, action in zip(reversed(range(len(actions))), actions, strict=True):
            if console.game_over():
                break
            score += console.act(action)
            if frames_left < 2 or console.game_over():
                screens.append(console.getScreenGrayscale())
        if not screens:  # the console still shows whatever it last drew, perhaps for another run
            return np.zeros((SIDE, SIDE), np.uint8), score
        return _small(np.maximum(screens[0], screens[-1])), score


def new_console(rom: str, opening_frames: int = 2) -> Any:
    """A snapshot leaves out some of what a game's first frames set up, so each console plays them."""
    ale = ale_py()
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    console = ale.ALEInterface()
    console.setInt("random_seed", 0)
    console.setFloat("repeat_action_probability", 0.0)
    console.loadROM(ale.roms.get_rom_path(rom))
    for _ in range(opening_frames):
        console.act(0)
    return console


def _borrow(rom: str) -> Any:
    try:
        return _idle[rom].pop()
    except IndexError:
        return new_console(rom)


@functools.cache
def _start_of(rom: str) -> bytes:
    _idle[rom].append(console := new_console(rom))
    return console.cloneState().__getstate__()


def _restore(console: Any, snapshot: bytes) -> None:
    state = ale_py().ALEState.__new__(ale_py().ALEState)
    state.__setstate__(snapshot)
    console.restoreState(state)


def _small(screen: np.ndarray) -> np.ndarray:
    """The mean over each small pixel's area. Sums of whole numbers are the same on any machine."""
    rows, columns = map(_overlaps, screen.shape)
    low = rows @ screen.astype(np.float32).reshape(-1, rows.shape[1], screen.shape[1])
    sums = low.reshape(-1, columns.shape[1]) @ columns.T
    return np.rint(sums / screen.size).astype(np.uint8).reshape(SIDE, SIDE)


@functools.cache
def _overlaps(side: int) -> np.ndarray:
    """How much of each small pixel each large one covers, out of `side`, until the pattern repeats."""
    repeats = math.gcd(side, SIDE)
    edges, pixels = (
        side * np.arange(SIDE // repeats + 1)[:, None],
        SIDE * np.arange(side // repeats),
    )
    overlap = np.minimum(edges[1:], pixels + SIDE) - np.maximum(edges[:-1], pixels)
    return overlap.clip(0).astype(np.float32)

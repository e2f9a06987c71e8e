"""The Atari emulator as a pure function: a snapshot and some actions in, a new snapshot out.

Keeping the console's state in an array, and not in a live object, lets Atari be vmapped, saved
and resumed like any other environment. Restoring and saving it costs about as much as one frame.
"""

import atexit
import functools
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks

SKIP = -1
"""An action that emulates no frame."""

_SPARE_BYTES = 256


def ale_py() -> Any:
    """The ale-py package, which is optional."""
    try:
        import ale_py
    except ImportError:
        raise checks.InputError(
            "Atari needs ale-py: install this package with its extra, as in pip install '.[atari]'"
        ) from None
    return ale_py


class Emulator:
    """One game. Its consoles hold nothing between calls, so any idle one serves any run."""

    def __init__(self, rom: str) -> None:
        self._rom = rom
        console = self._new_console()
        self.start = _save(console, len(console.cloneState().__getstate__()) + _SPARE_BYTES)
        self.screen_shape = tuple(console.getScreenDims())
        self.minimal_actions = [action.value for action in console.getMinimalActionSet()]
        self._idle = [console]
        atexit.register(self._idle.clear)  # or ale-py reports them as leaks

    def _new_console(self, opening_frames: int = 2) -> Any:
        """A snapshot leaves out some of what a game's first frames set up, so each console plays them."""
        ale = ale_py()
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        console = ale.ALEInterface()
        console.setInt("random_seed", 0)
        console.setFloat("repeat_action_probability", 0.0)
        console.loadROM(ale.roms.get_rom_path(self._rom))
        for _ in range(opening_frames):
            console.act(0)
        return console

    def play(self, snapshot: jax.Array, actions: jax.Array) -> tuple[jax.Array, ...]:
        """Emulate a frame for each action, or until the game is over.

        Returns:
            The new snapshot, the brighter of the last two grey screens at each pixel, the change
            in score, the lives left, and whether the game is over.
        """
        shapes = [(snapshot.shape, "uint8"), (self.screen_shape, "uint8"), ((3,), "int32")]
        results = [jax.ShapeDtypeStruct(*shape) for shape in shapes]
        snapshot, screen, numbers = jax.pure_callback(
            self._play, results, snapshot, actions, vmap_method="sequential"
        )
        return snapshot, screen, numbers[0], numbers[1], numbers[2] > 0

    def _play(self, snapshot: Any, actions: Any) -> list[np.ndarray]:
        try:
            console = self._idle.pop()
        except IndexError:  # other threads are using them all
            console = self._new_console()
        saved = np.asarray(snapshot).tobytes()
        state = ale_py().ALEState.__new__(ale_py().ALEState)
        state.__setstate__(saved[4 : 4 + int.from_bytes(saved[:4])])
        console.restoreState(state)
        # A console that is not emulating still shows whatever it last drew, for another run.
        score, screen = 0, np.zeros(self.screen_shape, np.uint8)
        actions = [action for action in np.asarray(actions).tolist() if action != SKIP]
        for frames_left, action in zip(reversed(range(len(actions))), actions, strict=True):
            if console.game_over():
                break
            score += console.act(action)
            if frames_left < 2 or console.game_over():
                np.maximum(screen, console.getScreenGrayscale(), out=screen)
        numbers = np.array([score, console.lives(), console.game_over()], np.int32)
        snapshot = _save(console, len(saved))
        self._idle.append(console)
        return [snapshot, screen, numbers]


def _save(console: Any, size: int) -> np.ndarray:
    state = console.cloneState().__getstate__()
    return np.frombuffer((len(state).to_bytes(4) + state).ljust(size, b"\0"), np.uint8)


load = functools.cache(Emulator)

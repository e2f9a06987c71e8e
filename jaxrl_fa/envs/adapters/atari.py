"""Atari 2600 games, preprocessed as for DQN: 4 frames a step, and the last 4 grey 84×84 screens."""

import contextlib
import dataclasses
import functools
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa._numerics import randomness
from jaxrl_fa.envs.adapters import emulator
from jaxrl_fa.envs.adapters.emulator import SIDE, Game, Rules
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.hosted.env import Handle, HostedEnv

_STACK = 4
_SPARE_BYTES = 256
_RESET = -1

# ale-py lists these, but exits the process when it loads one.
_FOR_TWO_PLAYERS = "combat", "joust", "maze_craze", "warlords"


class Protocol(Settings):
    """The choices that papers differ on.

    Attributes:
        sticky: the chance, at each frame, that the previous action is repeated instead.
        all_actions: all 18 joystick actions, or only those that the game uses.
        max_noops: a game opens with up to this many frames of doing nothing, and at least one.
        terminal_lives: the learner sees a lost life as terminal. Scores are still whole games'.
        max_steps: the time limit; 27,000 steps are half an hour of play.
    """

    sticky: Annotated[float, checks.fraction] = 0.25
    all_actions: Annotated[bool, checks.flag] = True
    max_noops: Annotated[int, checks.whole] = 0
    terminal_lives: Annotated[bool, checks.flag] = False
    max_steps: Annotated[int | None, checks.optional(checks.count)] = 27_000


PROTOCOLS = {
    "sticky": Protocol(),  # Machado et al. 2018
    "nature": Protocol(sticky=0, all_actions=False, max_noops=30, terminal_lives=True),
}


class _State(NamedTuple):
    snapshot: jax.Array
    stack: jax.Array | None


def games() -> dict[str, str]:
    """The ROM behind each name such as "ALE/Pong-v5"."""
    ale = emulator.ale_py()
    roms = [rom for rom in ale.roms.get_all_rom_ids() if rom not in _FOR_TWO_PLAYERS]
    return {f"ALE/{rom.title().replace('_', '')}-v5": rom for rom in roms}


class Atari(Env):
    """One game. `protocol` is a name in `PROTOCOLS`, by default "sticky". Options change its fields.

    Its `step` is a pure function, which restores and saves a console in this process. Sweeps and
    evaluation play `hosted` in its place.
    """

    def __init__(self, name: str, protocol: str | None = None, **options: Any) -> None:
        self.name = checks.one_of(*games())("environment", name)
        self.has_default_protocol = protocol is None
        protocol = checks.one_of(*PROTOCOLS)("protocol", protocol or "sticky")
        chosen = PROTOCOLS[protocol].replace(**options)
        self.protocol, self.max_steps = dataclasses.asdict(chosen), chosen.max_steps
        self.rules = Rules(
            games()[self.name],
            tuple(range(18)),
            chosen.sticky,
            chosen.max_noops,
            chosen.terminal_lives,
            chosen.max_steps,
        )
        with contextlib.closing(Game(self.rules)) as game:
            self._snapshot_size = len(game.save()) + _SPARE_BYTES
            if not chosen.all_actions:
                used = tuple(action.value for action in game.console.getMinimalActionSet())
                self.rules = self.rules._replace(actions=used)
        self.num_actions = len(self.rules.actions)
        self.bounds = np.zeros((_STACK, SIDE, SIDE)), np.full((_STACK, SIDE, SIDE), 255)

    @functools.cached_property
    def hosted(self) -> "HostedAtari":
        """The same game on live consoles, which are shared among the cores."""
        return HostedAtari(self)

    def reset(self, key: jax.Array) -> tuple[_State, jax.Array]:
        out = self.step(key, _State(jnp.zeros(self._snapshot_size, jnp.uint8), None), _RESET)
        return out.state, out.obs

    def step(self, key: jax.Array, state: _State, action: jax.Array | int) -> Outcome:
        shapes = [(state.snapshot.shape, "uint8"), ((SIDE, SIDE), "uint8"), ((4,), "int32")]
        snapshot, screen, numbers = jax.pure_callback(
            self._play,
            [jax.ShapeDtypeStruct(*shape) for shape in shapes],
            *(state.snapshot, action, randomness.bits(key, 1)[0]),
            vmap_method="sequential",
        )
        stack = _push(state.stack, screen)
        return Outcome(_State(snapshot, stack), stack, numbers[0].astype(float), *numbers[1:] != 0)

    def _play(self, snapshot: Any, action: Any, seed: Any) -> list[np.ndarray]:
        padded, numbers = np.asarray(snapshot).tobytes(), [0.0] * 4
        with contextlib.closing(Game(self.rules)) as game:
            if int(action) == _RESET:
                screens = game.reset(int(seed))
            else:
                game.load(padded[4 : 4 + int.from_bytes(padded[:4])])
                game.seed = int(seed)
                screens, *numbers = game.step(int(action))
            return [self.padded(game.save()), *screens, np.array(numbers, np.int32)]

    def padded(self, saved: bytes) -> np.ndarray:
        """A snapshot: its length, what `Game.save` gives, and zeros up to a fixed size."""
        snapshot = (len(saved).to_bytes(4) + saved).ljust(self._snapshot_size, b"\0")
        return np.frombuffer(snapshot, np.uint8)


class HostedAtari(HostedEnv):
    """Workers send single screens, which are stacked here."""

    def __init__(self, game: Atari) -> None:
        screen = np.zeros((SIDE, SIDE), np.uint8)
        super().__init__(game.name, functools.partial(Game, game.rules), screen)
        self.num_actions, self.max_steps = game.num_actions, game.max_steps
        self.protocol, self.bounds = game.protocol, game.bounds

    def _shown(self, state: Handle, raw: jax.Array) -> tuple[Handle, jax.Array]:
        stack = _push(state.frames, raw)
        return state._replace(frames=stack), stack


def _push(stack: jax.Array | None, screen: jax.Array) -> jax.Array:
    """The stack with one more screen. An episode starts with black ones."""
    older = jnp.zeros((_STACK - 1, SIDE, SIDE), jnp.uint8) if stack is None else stack[1:]
    return jnp.concatenate([older, screen[None]])

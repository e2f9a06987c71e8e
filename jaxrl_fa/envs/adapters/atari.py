"""Atari 2600 games, preprocessed as for DQN: 4 frames a step, and the last 4 grey 84×84 screens."""

import dataclasses
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa._numerics import randomness
from jaxrl_fa.envs.adapters import emulator
from jaxrl_fa.envs.base import Env, Outcome

_FRAMES_PER_STEP = 4
_STACK = 4
_SIDE = 84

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
    stack: jax.Array
    last_action: jax.Array
    lives: jax.Array
    time: jax.Array


def games() -> dict[str, str]:
    """The ROM behind each name such as "ALE/Pong-v5"."""
    ale = emulator.ale_py()
    roms = [rom for rom in ale.roms.get_all_rom_ids() if rom not in _FOR_TWO_PLAYERS]
    return {f"ALE/{rom.title().replace('_', '')}-v5": rom for rom in roms}


class Atari(Env):
    """One game. `protocol` is a name in `PROTOCOLS`, by default "sticky". Options change its fields."""

    def __init__(self, name: str, protocol: str | None = None, **options: Any) -> None:
        self.name = checks.one_of(*games())("environment", name)
        self.has_default_protocol = protocol is None
        protocol = checks.one_of(*PROTOCOLS)("protocol", protocol or "sticky")
        self.rules = PROTOCOLS[protocol].replace(**options)
        self.protocol = dataclasses.asdict(self.rules)
        self.max_steps = self.rules.max_steps
        self._emulator = emulator.load(games()[self.name])
        self._actions = np.array(
            range(18) if self.rules.all_actions else self._emulator.minimal_actions
        )
        self.num_actions = len(self._actions)
        self.bounds = np.zeros((_STACK, _SIDE, _SIDE)), np.full((_STACK, _SIDE, _SIDE), 255)

    def reset(self, key: jax.Array) -> tuple[_State, jax.Array]:
        most = max(self.rules.max_noops, 1)
        noops = jnp.where(
            jnp.arange(most) <= jax.random.randint(key, (), 0, most), 0, emulator.SKIP
        )
        snapshot, screen, _, lives, _ = self._emulator.play(
            jnp.asarray(self._emulator.start), noops
        )
        stack = _push(jnp.zeros((_STACK, _SIDE, _SIDE), jnp.uint8), screen)
        return _State(
            snapshot, stack, jnp.zeros((), jnp.int32), lives, jnp.zeros((), jnp.int32)
        ), stack

    def step(self, key: jax.Array, state: _State, action: jax.Array) -> Outcome:
        sticks = randomness.to_uniform(randomness.bits(key, _FRAMES_PER_STEP)) < self.rules.sticky
        still_stuck = jnp.cumsum(~sticks) == 0
        actions = jnp.where(
            still_stuck, state.last_action, jnp.asarray(self._actions, jnp.int32)[action]
        )
        snapshot, screen, score, lives, game_over = self._emulator.play(state.snapshot, actions)
        stack, time = _push(state.stack, screen), state.time + 1
        return Outcome(
            _State(snapshot, stack, actions[-1], lives, time),
            stack,
            reward=score.astype(float),
            terminated=game_over,
            truncated=time >= (self.max_steps or checks.MAX_COUNT),
            lost_life=(lives < state.lives) & self.rules.terminal_lives,
        )


def _push(stack: jax.Array, screen: jax.Array) -> jax.Array:
    rows, columns = (_area_weights(side).astype(np.float32) for side in screen.shape)
    narrow = jnp.matmul(screen.astype(jnp.float32), columns.T, precision="highest")
    small = jnp.matmul(rows, narrow, precision="highest")
    return jnp.concatenate([stack[1:], jnp.round(small).astype(jnp.uint8)[None]])


def _area_weights(side: int) -> np.ndarray:
    """How much of each small pixel each large pixel covers, along one axis."""
    edges, pixels = np.linspace(0, side, _SIDE + 1)[:, None], np.arange(side)
    overlap = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
    return overlap.clip(0) * _SIDE / side

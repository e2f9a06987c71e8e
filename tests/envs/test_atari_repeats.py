"""A console's past leaves no mark on a game. `GAMES=all` tests every game in place of a few."""

import os

import numpy as np
import pytest

from jaxrl_fa.envs import atari, emulator

EVERY_GAME = os.environ.get("GAMES") == "all"
ROMS = (
    list(atari.games().values()) if EVERY_GAME else ["qbert", "tetris", "amidar", "tic_tac_toe_3d"]
)


def play(game, snapshot, frames):
    """The snapshot, the screen and the numbers after each step."""
    outcomes = []
    for actions in frames:
        outcomes.append(game._play(snapshot, actions))
        snapshot = outcomes[-1][0]
    return outcomes


def assert_same_play(found, expected):
    for step, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert all(map(np.array_equal, a[1:], b[1:])), f"step {step} differs"


@pytest.mark.parametrize("rom", ROMS)
def test_the_same_actions_give_the_same_frames_on_a_used_console_and_on_a_new_one(rom):
    frames = [[0], *np.random.default_rng(0).integers(18, size=(200, 1)).repeat(4, 1)]
    game = emulator.Emulator(rom)
    first = play(game, game.start, frames)
    assert_same_play(play(game, game.start, frames), first)
    assert_same_play(play(emulator.Emulator(rom), first[99][0], frames[100:]), first[100:])

"""What the board games share."""

from typing import ClassVar

import jax
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from jaxrl_fa.envs.tasks.finite import NoTimeLimit


@struct.dataclass
class BoardState(environment.EnvState):
    board: jax.Array


class BoardGame(environment.Environment):
    """A game whose observation is its flat board, with a whole number below `levels` in each cell."""

    cells: ClassVar[int]
    levels: ClassVar[int]
    moves: ClassVar[int]

    @property
    def default_params(self) -> NoTimeLimit:
        return NoTimeLimit()

    @property
    def num_actions(self) -> int:
        return self.moves

    def action_space(self, params: NoTimeLimit | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.moves)

    def observation_space(self, params: NoTimeLimit | None = None) -> spaces.Box:
        return spaces.Box(0, self.levels - 1, (self.cells,), np.int32)

    def get_obs(
        self, state: BoardState, params: NoTimeLimit | None = None, key: jax.Array | None = None
    ) -> jax.Array:
        return state.board


def symmetries(side: int) -> list[list[int]]:
    """The 8 rotations and reflections of a square board, as permutations of its cells."""
    cells = np.arange(side * side).reshape(side, side)
    return [
        np.rot90(face, turns).ravel().tolist() for face in (cells, cells.T) for turns in range(4)
    ]

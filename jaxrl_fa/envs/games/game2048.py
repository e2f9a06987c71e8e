"""2048. A cell holds 0 if empty and k for the tile 2ᵏ; actions are left, up, right and down."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa._numerics import randomness
from jaxrl_fa.approximators import Afterstates, Linear, Masked
from jaxrl_fa.envs.games.boards import BoardGame, BoardState, symmetries
from jaxrl_fa.envs.tasks.finite import NoTimeLimit
from jaxrl_fa.features import NTuple

__all__ = ["FOUR_TUPLES", "SIX_TUPLES", "Game2048", "approximator", "features", "legal", "move"]

SIX_TUPLES = ((0, 1, 2, 3, 4, 5), (4, 5, 6, 7, 8, 9), (0, 1, 2, 4, 5, 6), (4, 5, 6, 8, 9, 10))
"""The tuples of Yeh et al. (2016), which take 268 MB of weights."""

FOUR_TUPLES = ((0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 4, 5), (1, 2, 5, 6), (5, 6, 9, 10))
"""Rows and squares: weaker in the end, but quick to learn, and 1.3 MB."""

# For each action, the cells of each line in the order that they slide.
_LINES = np.stack([np.rot90(np.arange(16).reshape(4, 4), turns) for turns in range(4)])


def _slide_every_line() -> tuple[np.ndarray, np.ndarray]:
    """For each line packed into 16 bits: the line after sliding, and the score of that."""

    def close_gaps(lines: np.ndarray) -> np.ndarray:
        return np.take_along_axis(lines, np.argsort(lines == 0, axis=1, kind="stable"), 1)

    shifts = 4 * np.arange(4)
    lines, scores = close_gaps(np.arange(2**16)[:, None] >> shifts & 15), np.zeros(2**16, np.int32)
    for left, right in zip(lines.T, lines.T[1:], strict=False):
        merge = (left == right) & (left > 0) & (left < 15)
        left += merge
        right *= ~merge
        scores += merge << left
    return (close_gaps(lines) << shifts).sum(1).astype(np.int32), scores


_SLID, _SCORES = _slide_every_line()
_RESULTS = (_SCORES // 4 << 16 | _SLID).astype(np.int32)  # one table, and so one trip to memory
_PACK = np.zeros((16, 16), np.int32)
_PACK[_LINES, np.arange(16).reshape(4, 4, 1)] = 16 ** np.arange(4)
_LINE_OF, _PLACE_OF = np.divmod(np.argsort(_LINES.reshape(4, 16)).astype(np.int32), 4)


def _slide(board: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each line of each action as packed bits, and its entry in `_RESULTS`."""
    lines = (jnp.clip(board.astype(jnp.int32), 0, 15) @ _PACK).reshape(4, 4)
    return lines, xla.take(jnp.asarray(_RESULTS), lines)


def move(board: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Slide the tiles, without adding the new one.

    Args:
        board: 16 cells, row by row.
        action: 0 to 3, for left, up, right and down.

    Returns:
        The afterstate, and the score of the merges.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from jaxrl_fa.envs import game2048
        >>> board, score = jax.jit(game2048.move)(jnp.array([1, 1, 0, 3] + [0] * 12), 0)
        >>> board[:4].tolist(), int(score)
        ([2, 3, 0, 0], 4)
    """
    results = _slide(board)[1][action]
    cells = (
        xla.take(results, jnp.asarray(_LINE_OF)[action]) >> jnp.asarray(4 * _PLACE_OF)[action] & 15
    )
    return cells, 4 * (results >> 16).sum(dtype=jnp.int32)


def legal(board: jax.Array) -> jax.Array:
    """The actions that change the board.

    Args:
        board: 16 cells, row by row.

    Returns:
        A bool for each of left, up, right and down.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from jaxrl_fa.envs import game2048
        >>> jax.jit(game2048.legal)(jnp.array([1] + [0] * 15)).tolist()
        [False, False, True, True]
    """
    lines, results = _slide(board)
    return (lines != results).any(1)


def features(tuples: Sequence[Sequence[int]] = SIX_TUPLES) -> NTuple:
    """Each tuple under all 8 symmetries of the board.

    Args:
        tuples: the cells of each tuple, numbered row by row.

    Returns:
        Sparse features, with a table of 16ⁿ weights for each tuple of n cells.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> linear = fa.Linear(fa.envs.game2048.features([(0, 1)]))
        >>> linear.init(jax.random.key(0), jnp.zeros(16, int), None).size
        256
    """
    return NTuple(tuples, levels=16, symmetries=symmetries(4))


def approximator(tuples: Sequence[Sequence[int]] = SIX_TUPLES) -> Masked:
    """Afterstate values over `features(tuples)`.

    Args:
        tuples: the cells of each tuple, numbered row by row.

    Returns:
        An approximator for any control learner. An action's value is its score plus the value of its
        afterstate, and −∞ if it is illegal.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from jaxrl_fa.control import q_learning
        >>> from jaxrl_fa.envs import game2048
        >>> config, board = q_learning.Config(game2048.approximator([(0, 1)])), jnp.array([1, 1] + [0] * 14)
        >>> q_learning.predict(q_learning.init(config, jax.random.key(0), board, 4), board).tolist()
        [4.0, -inf, 4.0, 0.0]
    """
    return Masked(Afterstates(Linear(features(tuples)), move, num_actions=4), legal)


class Game2048(BoardGame):
    """The game as a gymnax environment, which `fa.envs.make` calls "2048".

    The observation is the board, and the reward is the score. An illegal move does nothing, and two
    tiles of 32,768 do not merge.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> _, board = jax.jit(fa.envs.make("2048").reset)(jax.random.key(0))
        >>> int((board > 0).sum())
        2
    """

    cells, levels, moves = 16, 16, 4

    @property
    def name(self) -> str:
        return "2048"

    def reset_env(self, key: jax.Array, params: NoTimeLimit) -> tuple[jax.Array, BoardState]:
        bits = randomness.bits(key, 4)
        board = _add_tile(bits[2:], _add_tile(bits[:2], jnp.zeros(16, jnp.int32)))
        return board, BoardState(time=jnp.int32(0), board=board)

    def step_env(
        self, key: jax.Array, state: BoardState, action: jax.Array, params: NoTimeLimit
    ) -> tuple[Any, ...]:
        slid, score = move(state.board, action)
        board = jnp.where(
            legal(state.board)[action], _add_tile(randomness.bits(key, 2), slid), slid
        )
        state = BoardState(time=state.time + 1, board=board)
        return board, state, score.astype(float), self.is_terminated(state, params), {}

    def is_terminated(self, state: BoardState, params: NoTimeLimit) -> jax.Array:
        return ~legal(state.board).any()


def _add_tile(bits: jax.Array, board: jax.Array) -> jax.Array:
    """A 2, or one time in ten a 4, in a random empty cell."""
    empty = (board == 0).astype(jnp.int32)
    rank = empty @ np.triu(np.ones((16, 16), np.int32))
    chosen = (board == 0) & (rank == 1 + randomness.to_index(bits[0], rank[-1]))
    return jnp.where(chosen, 1 + (randomness.to_uniform(bits[1]) < 0.1), board).astype(jnp.int32)

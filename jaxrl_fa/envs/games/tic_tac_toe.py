"""Tic-tac-toe, with the learner moving first. A cell is 0 if empty, 1 for the learner, 2 otherwise."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import policies
from jaxrl_fa._config import checks
from jaxrl_fa.approximators import Afterstates, Linear, Masked
from jaxrl_fa.envs.games.boards import BoardGame, BoardState
from jaxrl_fa.envs.tasks.finite import NoTimeLimit
from jaxrl_fa.features import NTuple

__all__ = ["TicTacToe", "approximator", "legal", "move", "outcome_probabilities"]

_LINES = np.array(
    [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
)
_PLACES = 3 ** np.arange(9, dtype=np.int32)


def legal(board: jax.Array) -> jax.Array:
    """The empty cells.

    Args:
        board: 9 cells, row by row.

    Returns:
        A bool for each cell.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxrl_fa.envs import tic_tac_toe
        >>> tic_tac_toe.legal(jnp.array([1, 2, 0, 0, 0, 0, 0, 0, 0]))[:3].tolist()
        [False, False, True]
    """
    return board == 0


def move(board: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Make the learner's mark, without the reply.

    Args:
        board: 9 cells, row by row.
        action: the cell to mark.

    Returns:
        The afterstate, and whether it wins, which is the reward.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from jaxrl_fa.envs import tic_tac_toe
        >>> board, wins = jax.jit(tic_tac_toe.move)(jnp.array([1, 1, 0, 2, 2, 0, 0, 0, 0]), 2)
        >>> board[:3].tolist(), bool(wins)
        ([1, 1, 1], True)
    """
    board = jnp.where(jnp.arange(9) == action, 1, board)
    return board, _has_line(board, 1)


def approximator(afterstates: bool = True) -> Masked:
    """A table of values, with the marked cells masked out.

    Args:
        afterstates: whether it is over afterstates, or over pairs of a board and an action.

    Returns:
        An approximator for any control learner.

    Examples:
        >>> import jax, jax.numpy as jnp
        >>> from jaxrl_fa.control import q_learning
        >>> from jaxrl_fa.envs import tic_tac_toe
        >>> config = q_learning.Config(tic_tac_toe.approximator())
        >>> board = jnp.array([1, 1, 0, 2, 2, 0, 0, 0, 0])
        >>> q_learning.predict(q_learning.init(config, jax.random.key(0), board, 9), board)[:3].tolist()
        [-inf, -inf, 1.0]
    """
    table = Linear(NTuple([range(9)], levels=3))
    return Masked(Afterstates(table, move, num_actions=9) if afterstates else table, legal)


class TicTacToe(BoardGame):
    """The game as a gymnax environment. A win pays 1, a draw 0, and a loss or an illegal move −1.

    Args:
        opponent: "random", or "perfect", which picks at random among its best moves.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> env, key = fa.envs.make("TicTacToe", opponent="perfect"), jax.random.key(0)
        >>> int(jax.jit(env.step)(key, env.reset(key)[0], 0).obs[4])  # only the centre answers a corner
        2
    """

    cells, levels, moves = 9, 3, 9

    def __init__(self, opponent: str = "random") -> None:
        self.opponent = checks.one_of("random", "perfect")("opponent", opponent)

    def reset_env(self, key: jax.Array, params: NoTimeLimit) -> tuple[jax.Array, BoardState]:
        board = jnp.zeros(9, jnp.int32)
        return board, BoardState(time=jnp.int32(0), board=board)

    def step_env(
        self, key: jax.Array, state: BoardState, action: jax.Array, params: NoTimeLimit
    ) -> tuple[Any, ...]:
        allowed = legal(state.board)[action]
        board, won = move(state.board, action)
        over = ~allowed | won | ~legal(board).any()
        appeal = jnp.zeros(9)
        if self.opponent == "perfect":
            appeal = -jnp.asarray(_minimax()).take(
                (board * _PLACES).sum() + 2 * _PLACES, mode="clip"
            )
        reply = policies.epsilon_greedy(key, jnp.where(legal(board), appeal, -jnp.inf), 0.0)
        board = jnp.where((jnp.arange(9) == reply) & ~over, 2, board)
        lost = ~allowed | _has_line(board, 2)
        reward = jnp.where(lost, -1.0, won)
        return board, BoardState(time=state.time + 1, board=board), reward, over | lost, {}


def outcome_probabilities(action_values: Callable[[jax.Array], jax.Array]) -> np.ndarray:
    """The exact chances of a greedy player against the random opponent.

    Args:
        action_values: a function from one board to 9 values. Ties are broken at random.

    Returns:
        The chances of a win, a draw and a loss.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxrl_fa.envs import tic_tac_toe
        >>> tic_tac_toe.outcome_probabilities(lambda board: jnp.zeros(9)).round(3).tolist()
        [0.585, 0.127, 0.288]
    """
    boards = _boards()
    q = np.where(boards == 0, jax.vmap(action_values)(jnp.asarray(boards)), -np.inf)
    outcomes = np.column_stack([_has_line(boards, 1), np.ones(len(boards)), _has_line(boards, 2)])
    outcomes[:, 1] -= outcomes[:, 0] + outcomes[:, 2]
    for mark, numbers, successors in _backward():
        chosen = (
            q[numbers] == q[numbers].max(1, keepdims=True) if mark == 1 else boards[numbers] == 0
        )
        outcomes[numbers] = (chosen[..., None] * outcomes[successors]).sum(1) / chosen.sum(1)[
            :, None
        ]
    return outcomes[0]


@functools.cache
def _minimax() -> np.ndarray:
    """The value to the learner of every board, if both sides play perfectly from there."""
    boards = _boards()
    values = _has_line(boards, 1) * 1.0 - _has_line(boards, 2)
    for mark, numbers, successors in _backward():
        sign = 1 if mark == 1 else -1
        values[numbers] = sign * np.where(boards[numbers] == 0, sign * values[successors], -1).max(
            1
        )
    return values


def _backward() -> list[tuple[int, np.ndarray, np.ndarray]]:
    """From the last move to the first: whose it is, the unfinished boards, and where each cell leads."""
    boards = _boards()
    unfinished = ~_has_line(boards, 1) & ~_has_line(boards, 2)
    stages = []
    for made in reversed(range(9)):
        numbers, mark = np.flatnonzero(unfinished & ((boards > 0).sum(1) == made)), 1 + made % 2
        stages.append((mark, numbers, numbers[:, None] + mark * _PLACES * (boards[numbers] == 0)))
    return stages


def _boards() -> np.ndarray:
    return np.arange(3**9, dtype=np.int32)[:, None] // _PLACES % 3


def _has_line(board: Any, mark: int) -> Any:
    return (board[..., _LINES] == mark).all(-1).any(-1)

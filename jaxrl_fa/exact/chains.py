"""The Markov chain that a policy makes of a finite MDP, in float64."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse import csgraph

from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.policy import fixed_policy
from jaxrl_fa.envs.tasks.finite import FiniteMDP

MAX_UNSETTLED_STEPS = 10**6


class Chain(NamedTuple):
    """`moves[s, s′]` leaves out terminal states, so a row sums to 1 less the chance of `ending`."""

    moves: np.ndarray
    ending: np.ndarray
    rewards: np.ndarray


def policy_table(name: str, policy: Any, env: Env, mdp: FiniteMDP) -> np.ndarray:
    """π(a|s) for every state, from a policy in any of its forms."""
    if np.ndim(policy) == 2 and len(policy) != mdp.num_states:
        raise checks.InputError(
            f"{name} has {len(policy)} rows, but there are {mdp.num_states} states"
        )
    probabilities = fixed_policy(name, policy, env).probabilities
    if probabilities is None:
        raise checks.InputError(f"exact answers need {name} to give probabilities, not samples")
    with jax.enable_x64(True):
        table = np.array(jax.vmap(probabilities)(jnp.arange(mdp.num_states)))
    table[mdp.is_terminal_state[: mdp.num_states]] = 1 / mdp.num_actions
    return checks.probabilities(name, table)


def chain(mdp: FiniteMDP, policy: np.ndarray) -> Chain:
    """The chain under a table of action probabilities."""
    successors = np.einsum("sa,sat->st", policy, mdp.transitions)
    rewards = np.einsum("sa,sat,sat->s", policy, mdp.transitions, mdp.rewards)
    moves = (successors * ~mdp.is_terminal_state)[:, : mdp.num_states]
    return Chain(moves, successors @ mdp.is_terminal_state, rewards)


def endless_states(chain: Chain) -> np.ndarray:
    """The states from which no episode can ever end."""
    steps = csgraph.dijkstra(chain.moves.T > 0, indices=np.flatnonzero(chain.ending), min_only=True)
    return np.flatnonzero(np.isinf(steps))


def distribution(chain: Chain, start: np.ndarray, limit: int | None) -> np.ndarray:
    """μ: the long-run share of time in each state, starting anew whenever an episode ends.

    That is (9.3) for an episodic task and the stationary distribution (10.8) for a continuing one.
    Under a time limit it is the share of an episode's first `limit` steps.
    """
    if limit is not None:
        moves = _for_products(chain.moves)
        visits = _sum_over_steps(lambda now: now @ moves, start[None], limit)[0]
        return visits / visits.sum()
    moves = chain.moves + np.outer(chain.ending, start)
    reached = np.isfinite(csgraph.dijkstra(moves > 0, indices=np.flatnonzero(start), min_only=True))
    _, group = csgraph.connected_components(moves > 0, connection="strong")
    here, there = np.nonzero(moves)
    closed = np.setdiff1d(group[reached], group[here[group[here] != group[there]]])
    if len(closed) != 1:
        raise checks.InputError(
            f"the policy can settle in {len(closed)} separate sets of states, so it has no one "
            "distribution; give a weighting"
        )
    inside = np.flatnonzero(group == closed[0])
    balance = np.eye(len(inside)) - moves[np.ix_(inside, inside)].T + 1  # the ones make μ sum to 1
    shares = np.zeros(len(start))
    shares[inside] = solve(balance, np.ones(len(inside)), "the state distribution").clip(0)
    return shares


def cut_traces(
    visited: Chain, start: np.ndarray, limit: int, rows: np.ndarray, decayed: np.ndarray
) -> np.ndarray:
    """Σₜ zₜ over an episode's first `limit` steps, over the expected number of those steps.

    zₜ = zₜ₋₁ `decayed` + `rows` dₜ, where dₜ is the chance of each state of `visited` at step t.
    """
    moves, decay = _for_products(visited.moves), _for_products(decayed)

    def advance(now: np.ndarray) -> np.ndarray:
        chances = now[:1] @ moves
        return np.vstack([chances, now[1:] @ decay + rows * chances])

    total = _sum_over_steps(advance, np.vstack([start, rows * start]), limit)
    return total[1:] / total[0].sum()


def _sum_over_steps(
    advance: Callable[[np.ndarray], np.ndarray], first: np.ndarray, steps: int
) -> np.ndarray:
    """The sum of `first` and its successors. Once they stop changing, the rest are counted at once."""
    now, total = first, np.zeros_like(first)
    for left in range(steps, max(steps - MAX_UNSETTLED_STEPS, 0), -1):
        after = advance(now)
        if abs(after - now).max() <= 1e-15 * abs(now).max():
            return total + left * now
        now, total = after, total + now
        if left == 1 or left * abs(now).max() <= 1e-16 * abs(total).max():
            return total
    raise checks.InputError(
        f"the chances of the states are still changing after {MAX_UNSETTLED_STEPS:,} steps of an "
        "episode; give a lower max_steps, or None"
    )


def _for_products(matrix: np.ndarray) -> Any:
    return (
        scipy.sparse.csc_array(matrix)
        if len(matrix) > 200 and (matrix > 0).mean() < 0.05
        else matrix
    )


def solve(a: np.ndarray, b: np.ndarray, what: str) -> np.ndarray:
    """A⁻¹b, or an error if A is singular or so close to it that the answer would be noise."""
    with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
        factors = scipy.linalg.lu_factor(a)
    reciprocal_condition, _ = scipy.linalg.lapack.dgecon(factors[0], max(np.linalg.norm(a, 1), 1))
    if not reciprocal_condition > 1e-12:
        raise checks.InputError(f"{what} cannot be solved for: its system is singular or nearly so")
    return scipy.linalg.lu_solve(factors, b)

"""The finite problems of Sutton and Barto, with the features and policies that go with them.

States are numbered from 0, so the book's state s of a random walk is observed as s − 1.
"""

import numpy as np
import scipy.stats

from jaxrl_fa.envs.tasks.finite import FiniteMDP
from jaxrl_fa.features import Table

__all__ = [
    "BAIRD_BEHAVIOUR",
    "BAIRD_FEATURES",
    "BAIRD_POLICY",
    "BAIRD_WEIGHTS",
    "BOYAN_FEATURES",
    "access_control",
    "baird",
    "boyan_chain",
    "random_walk_19",
    "random_walk_1000",
]


def _random_walk(states: int, jump: int, start: int) -> FiniteMDP:
    left, right = states, states + 1  # the two ways out
    here = np.arange(states)[:, None]
    there = here + np.delete(np.arange(-jump, jump + 1), jump)
    there = np.select([there < 0, there >= states], [left, right], there)
    transitions, rewards = np.zeros((2, states, states + 2))
    np.add.at(transitions, (here, there), 1 / (2 * jump))
    rewards[:, left], rewards[:, right] = -1, 1
    return FiniteMDP(transitions, rewards, start, name=f"RandomWalk{states}")


def random_walk_19() -> FiniteMDP:
    """Example 7.1: steps of 1 from the middle, until an exit pays −1 on the left or +1 on the right.

    Returns:
        The problem that `fa.envs.make` calls "RandomWalk19".

    Examples:
        >>> import jaxrl_fa as fa
        >>> values = fa.exact.Problem(fa.envs.textbook.random_walk_19(), gamma=1).values
        >>> values[:3].round(6).tolist()
        [-0.9, -0.8, -0.7]
    """
    return _random_walk(19, jump=1, start=9)


def random_walk_1000() -> FiniteMDP:
    """Example 9.1: a walk over 1,000 states in jumps of 1 to 100, from the 500th.

    Leaving on the left pays −1, and on the right +1.

    Returns:
        The problem that `fa.envs.make` calls "RandomWalk1000".

    Examples:
        >>> import jaxrl_fa as fa
        >>> walk = fa.envs.textbook.random_walk_1000()
        >>> walk.num_states, int(walk.start.argmax())
        (1000, 499)
    """
    return _random_walk(1000, jump=100, start=499)


def boyan_chain() -> FiniteMDP:
    """Boyan's (2002) chain: from state 12, down by 1 or 2 for −3 each time, and from 1 to 0 for −2.

    Returns:
        The problem that `fa.envs.make` calls "BoyanChain". `BOYAN_FEATURES` fit its values exactly.

    Examples:
        >>> import jaxrl_fa as fa
        >>> values = fa.exact.Problem(fa.envs.textbook.boyan_chain(), gamma=1).values
        >>> values[[1, 2, 12]].round(6).tolist()
        [-2.0, -4.0, -24.0]
    """
    transitions, rewards = (np.eye(13, k=-1) + np.eye(13, k=-2)) / 2, np.full(13, -3.0)
    transitions[1, 0], rewards[1] = 1, -2
    return FiniteMDP(transitions, rewards, start=12, terminal=[0], name="BoyanChain")


BOYAN_FEATURES = Table(np.maximum(0, 1 - abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4))
"""Four hats, peaking at states 12, 8, 4 and 0."""


def baird() -> FiniteMDP:
    """Figure 11.1. Action 0 (dashed) goes to any of the first six states, and 1 (solid) to the last.

    Every reward is 0, yet off-policy TD diverges with `BAIRD_FEATURES`.

    Returns:
        The problem that `fa.envs.make` calls "Baird".

    Examples:
        >>> from jaxrl_fa.envs import textbook
        >>> textbook.baird().transitions[0, 1].tolist()
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]
    """
    transitions = np.zeros((7, 2, 7))
    transitions[:, 0, :6], transitions[:, 1, 6] = 1 / 6, 1
    return FiniteMDP(transitions, np.zeros((7, 2)), start=np.full(7, 1 / 7), name="Baird")


BAIRD_FEATURES = Table(np.column_stack([np.diag([2, 2, 2, 2, 2, 2, 1]), [1, 1, 1, 1, 1, 1, 2]]))
"""The eight features of Figure 11.1."""

BAIRD_WEIGHTS = (1, 1, 1, 1, 1, 1, 10, 1)
"""The weights that Figure 11.2 starts from."""

BAIRD_POLICY = (0, 1)
"""The target policy: always solid."""

BAIRD_BEHAVIOUR = (6 / 7, 1 / 7)
"""The behaviour policy, under which every state is as likely as the others."""


def access_control() -> FiniteMDP:
    """Example 10.2: ten servers, and customers who pay 1, 2, 4 or 8.

    The state is 4 × free servers + the customer's rank. Action 1 accepts, if a server is free.
    Then each busy server, the one just assigned included, becomes free with probability 0.06.

    Returns:
        The problem that `fa.envs.make` calls "AccessControl". It has no episodes.

    Examples:
        >>> from jaxrl_fa.envs import textbook
        >>> textbook.access_control().rewards[40:, 1, 0].tolist()  # accepting, with ten servers free
        [1.0, 2.0, 4.0, 8.0]
    """
    free, rank, accept = np.indices((11, 4, 2))
    served = accept * (free > 0)
    left = (free - served)[..., None]
    next_free = scipy.stats.binom.pmf(np.arange(11) - left, 10 - left, 0.06)
    transitions = np.repeat(next_free / 4, 4, axis=-1).reshape(44, 2, 44)
    start = np.repeat(np.arange(11) == 10, 4) / 4
    return FiniteMDP(transitions, (served * 2.0**rank).reshape(44, 2), start, name="AccessControl")

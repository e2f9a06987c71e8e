"""Features that look things up: the observation itself, its state number, or its cells."""

import itertools
from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import constant
from jaxrl_fa.features.base import Features, Numbers
from jaxrl_fa.transition import Obs, flatten
from jaxrl_fa.vectors import Sparse

_Cells = Annotated[Sequence[Sequence[int]], checks.each(checks.each(checks.whole))]


class Identity(Features):
    """The observation itself, flattened. It adds no constant feature.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.Identity()([[1.0, 2.0], [3.0, 4.0]]).tolist()
        [1.0, 2.0, 3.0, 4.0]
    """

    def encode(self, obs: Obs) -> jax.Array:
        return flatten(obs)


def _state_number(obs: Obs, count: int) -> tuple[jax.Array, jax.Array]:
    """The nearest of the states 0 to count − 1, and whether `obs` is that state."""
    if obs.size != 1:
        raise checks.InputError(
            f"these features take one state number, not an observation of shape {obs.shape}"
        )
    state = jnp.clip(obs.reshape(()).astype(jnp.int32), 0, count - 1)
    return state, state == obs.reshape(())


class OneHot(Features):
    """One feature for each numbered state, which makes a learner tabular.

        xᵢ(s) = 1 if s = i, else 0

    Attributes:
        n: the number of states, which are 0 to n − 1.

    Examples:
        >>> import jaxrl_fa as fa
        >>> x = fa.features.OneHot(4)(2)
        >>> x.indices.tolist(), x.size
        ([2], 4)
    """

    n: Annotated[int, checks.count]

    def encode(self, obs: Obs) -> Sparse:
        state, known = _state_number(obs, self.n)
        return Sparse(state[None], known[None], self.n)

    def accepts(self, obs: Obs) -> jax.Array:
        return _state_number(obs, self.n)[1]


class Aggregation(OneHot):
    """Numbered states in runs of equal length, with a feature for each run.

        xᵢ(s) = 1 if ⌊s · groups / n⌋ = i, else 0

    Attributes:
        n: the number of states, which are 0 to n − 1.
        groups: the number of features.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.Aggregation(1000, groups=10)(250).indices.tolist()
        [2]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), example 9.1.
    """

    groups: Annotated[int, checks.count]

    def check(self) -> None:
        if self.groups > self.n or self.groups * self.n > checks.MAX_COUNT:
            raise checks.InputError(
                f"groups must be at most n, and groups × n below 2**31, not {self}"
            )

    def encode(self, obs: Obs) -> Sparse:
        x = super().encode(obs)
        return Sparse(x.indices * self.groups // self.n, x.values, self.groups)


class Table(Features):
    """Any features of numbered states, looked up in a matrix.

        x(s) = rows[s]

    Attributes:
        rows: a matrix with a row for each state.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.Table([[1, 0], [2, 1]])(1).tolist()
        [2.0, 1.0]
    """

    rows: Annotated[Numbers, constant]

    def check(self) -> None:
        if np.ndim(self.rows) != 2:
            raise checks.InputError(f"rows must be a matrix, not of shape {np.shape(self.rows)}")

    def encode(self, obs: Obs) -> jax.Array:
        state, known = _state_number(obs, np.shape(self.rows)[0])
        return jnp.asarray(np.asarray(self.rows))[state] * known

    def accepts(self, obs: Obs) -> jax.Array:
        return _state_number(obs, np.shape(self.rows)[0])[1]


class NTuple(Features):
    """For a board: a feature for each way to fill each tuple of cells.

    Each tuple has its own table, and reads its cells as the digits of an index in base `levels`,
    lowest digit first.

    Attributes:
        tuples: cells of the flattened board.
        levels: each cell holds a whole number from 0 to levels − 1.
        symmetries: permutations of the cells, the identity among them. Each tuple is read once
            under each, into the same table. Default none.

    Examples:
        >>> import jaxrl_fa as fa
        >>> pairs = fa.features.NTuple([(0, 1), (1, 2)], levels=3)
        >>> pairs([2, 1, 0]).indices.tolist(), pairs.size  # 2 + 3·1, and 9 + 1 + 3·0
        ([5, 10], 18)
    """

    tuples: _Cells
    levels: Annotated[int, checks.count]
    symmetries: _Cells = ()

    def check(self) -> None:
        if not self.tuples or not all(self.tuples):
            raise checks.InputError("tuples must each list at least one cell")
        if self.size > checks.MAX_COUNT:
            raise checks.InputError(f"these tuples have {self.size:,} features; the limit is 2**31")
        for i, order in enumerate(self.symmetries):
            if sorted(order) != list(range(len(self.symmetries[0]))):
                raise checks.InputError(f"symmetries[{i}] is not a permutation of the cells")

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(self.levels ** len(cells) for cells in self.tuples)

    def encode(self, obs: Obs) -> Sparse:
        symmetries = self.symmetries or [range(obs.size)]
        if max(map(max, self.tuples)) >= obs.size or len(symmetries[0]) != obs.size:
            raise checks.InputError(
                f"the tuples or symmetries do not fit a board of {obs.size} cells"
            )
        starts = np.cumsum([0, *(self.levels ** len(cells) for cells in self.tuples[:-1])])
        # An index is linear in the cells: each tuple reads them as the digits of a number.
        places = np.zeros((len(self.tuples) * len(symmetries), obs.size), np.int32)
        for row, (cells, order) in zip(
            places, itertools.product(self.tuples, symmetries), strict=True
        ):
            np.add.at(row, np.take(order, cells), self.levels ** np.arange(len(cells)))
        board = jnp.clip(obs.reshape(-1).astype(jnp.int32), 0, self.levels - 1)
        indices = board @ places.T + np.repeat(starts, len(symmetries)).astype(np.int32)
        return Sparse(indices, jnp.full(len(places), self.accepts(obs)), self.size)

    def accepts(self, obs: Obs) -> jax.Array:
        return (jnp.clip(obs.astype(jnp.int32), 0, self.levels - 1) == obs).all()

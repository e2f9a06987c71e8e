"""Tile coding (Sutton and Barto, section 9.5.4)."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness
from jaxrl_fa.features.base import BoxFeatures
from jaxrl_fa.features.combine import Concatenation, Subset
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse


def _dimension_numbers(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, bool | np.bool_):
        raise checks.InputError(f"{name} needs a bool for each dimension, or dimensions' numbers")
    if np.asarray(value).dtype == bool:
        value = np.flatnonzero(value)
    return tuple(sorted(set(checks.each(checks.whole)(name, value))))


class TileCoding(BoxFeatures):
    """Overlapping grids over a box, each with one active tile.

    Tiling k is shifted by k · (1, 3, 5, …) / tilings of a tile, so it needs one more tile along
    each dimension than `tiles` says. The shifts skip numbers that share a factor with `tilings`,
    which would make tilings line up.

    Attributes:
        low: the lowest corner of the box.
        high: its highest corner. A point outside counts as the nearest point inside.
        tiles: how many tile widths span the box, for all dimensions or for each. Default 8.
        tilings: the number of grids, and so of active features. Default 8.
        hash_size: if given, tiles are hashed into a table of this many features. Default None.
        wrap: the dimensions, such as angles, along which `high` is the same place as `low`: their
            numbers, or a bool for each dimension. Tiles there go round, as do points outside the
            box. Default none.

    Examples:
        >>> import jaxrl_fa as fa
        >>> tiles = fa.features.TileCoding(low=0, high=4, tiles=4, tilings=2)
        >>> tiles(1.75).indices.tolist(), tiles.size  # tile 1 of the first five, tile 2 of the next
        ([1, 7], 10)

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), section 9.5.4.
    """

    tiles: Annotated[Sequence[int] | int, checks.each(checks.count)] = 8
    tilings: Annotated[int, checks.count] = 8
    hash_size: Annotated[int | None, checks.optional(checks.count)] = None
    wrap: Annotated[Sequence[int] | int, _dimension_numbers] = ()

    def check(self) -> None:
        super().check()
        if max(cast(tuple[int, ...], self.wrap), default=0) >= self.dimensions:
            raise checks.InputError(f"wrap={self.wrap} does not fit {self.dimensions} dimensions")
        if int(self.per_dimension("tiles").max()) * self.tilings > 2**24:
            raise checks.InputError(
                "tiles × tilings must be at most 2**24, the resolution of float32"
            )

    @property
    def size(self) -> int:
        """The number of features."""
        return self.hash_size or self.tilings * math.prod(self._tiles_per_side)

    @property
    def _tiles_per_side(self) -> list[int]:
        return (self.per_dimension("tiles") + (self.tilings > 1) * ~self._wraps).tolist()

    @property
    def _wraps(self) -> np.ndarray:
        return np.isin(range(self.dimensions), self.wrap)

    @property
    def _shifts(self) -> np.ndarray:
        """The shift of each tiling along each dimension, in units of 1/tilings of a tile."""
        odd = (n for n in itertools.count(1, 2) if math.gcd(n, self.tilings) == 1)
        displacement = list(itertools.islice(odd, self.dimensions))
        return (np.outer(displacement, range(self.tilings)) % self.tilings).astype(np.uint32)

    @property
    def _numbering(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each tiling's first tile, and what a step along each dimension adds."""
        if self.hash_size:
            numbers = np.random.RandomState(0).randint(
                2**32, size=self.tilings + self.dimensions, dtype=np.uint32
            )
            return numbers[: self.tilings], numbers[self.tilings :] | 1
        sizes = np.cumprod([1, *self._tiles_per_side[::-1]], dtype=np.uint32)[::-1]
        return np.arange(self.tilings, dtype=np.uint32) * sizes[0], sizes[1:]

    def __call__(self, obs: Obs) -> Sparse:
        """The active tiles of an observation."""
        return cast(Sparse, super().__call__(obs))

    @jax.jit(inline=True)
    def encode(self, obs: Obs) -> Sparse:
        if self.size > checks.MAX_COUNT:
            raise checks.InputError(
                f"these tilings have {self.size:,} tiles, above the limit of 2**31; give a "
                "hash_size, or lay them over subsets of the dimensions"
            )
        span = self.per_dimension("tiles") * self.tilings
        point = jnp.minimum(
            self.position(self._gone_round(obs), span).astype(jnp.uint32),
            (span - 1).astype(np.uint32),
        )
        tiles = (point[:, None] + self._shifts) // self.tilings
        if self.wrap:
            tiles %= np.array(self._tiles_per_side, np.uint32)[:, None]
        first, strides = self._numbering
        index = (tiles * strides[:, None]).sum(0, dtype=jnp.uint32) + first
        if self.hash_size:
            index = randomness.scramble(index) % self.hash_size
        return Sparse(index.astype(jnp.int32), jnp.full(self.tilings, self.accepts(obs)), self.size)

    def _gone_round(self, obs: Obs) -> Obs:
        if not self.wrap or obs.size != self.dimensions:
            return obs
        x, low, high = obs.reshape(-1), np.asarray(self.low), np.asarray(self.high)
        return jnp.where(self._wraps, low + (x - low) % (high - low), x)

    def over(self, subsets: Sequence[Sequence[int]]) -> Concatenation:
        """These tilings laid over each of some subsets of the dimensions, side by side.

        Args:
            subsets: lists of dimensions, such as `[[0, 1], [2]]`.
        """

        def restricted(subset: tuple[int, ...]) -> Subset:
            if not subset or max(subset) >= self.dimensions:
                raise checks.InputError(
                    f"subset {subset} does not fit {self.dimensions} dimensions"
                )
            sides = {
                name: self.per_dimension(name)[list(subset)] for name in ("low", "high", "tiles")
            }
            return Subset(self.replace(**sides, wrap=self._wraps[list(subset)]), subset)

        return Concatenation(
            [*map(restricted, checks.each(checks.each(checks.whole))("subsets", subsets))]
        )

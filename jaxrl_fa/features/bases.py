"""Dense features of a point in a box (Sutton and Barto, section 9.5)."""

import math
from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.features.base import BoxFeatures
from jaxrl_fa.transition import Obs

MAX_FEATURES = 2**20


def _lattice(counts: Sequence[int]) -> np.ndarray:
    """Every vector of whole numbers below `counts`, as the columns of a matrix."""
    if (size := math.prod(map(int, counts))) > MAX_FEATURES:
        raise checks.InputError(
            f"this basis has {size:,} features, above the limit of {MAX_FEATURES:,}; lower its "
            "order, or concatenate bases over subsets of the dimensions"
        )
    return np.indices(counts).reshape(len(counts), -1)


class _Series(BoxFeatures):
    """A feature for each vector c of whole numbers from 0 to `order`."""

    order: Annotated[int, checks.whole]

    def check(self) -> None:
        super().check()
        _ = self.coefficients

    @property
    def coefficients(self) -> np.ndarray:
        """The vectors c, one column for each feature."""
        return _lattice([self.order + 1] * self.dimensions)


class Polynomial(_Series):
    """Every product of powers of the observation's numbers, each scaled to [0, 1].

        xᵢ(s) = Πⱼ sⱼ^cᵢⱼ,  with each cᵢⱼ from 0 to `order`

    Attributes:
        low: the lowest corner of the box.
        high: its highest corner. A point outside counts as the nearest point inside.
        order: the highest power of each number. There are (order + 1)^dimensions features.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.Polynomial(low=0, high=4, order=2)(2.0).tolist()
        [1.0, 0.5, 0.25]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), equation 9.17.
    """

    def encode(self, obs: Obs) -> jax.Array:
        s = self.position(obs)
        powers = jnp.stack([s**power for power in range(self.order + 1)], axis=1)
        x = jnp.ones(1)
        for row in powers:
            x = jnp.outer(x, row).reshape(-1)
        return x


class Fourier(_Series):
    """Cosines of the observation, with each of its numbers scaled to [0, 1].

        xᵢ(s) = cos(π sᵀcᵢ),  with each cᵢⱼ from 0 to `order`

    Attributes:
        low: the lowest corner of the box.
        high: its highest corner. A point outside counts as the nearest point inside.
        order: the highest frequency. There are (order + 1)^dimensions features.
        scaled: give feature i the step size α / ‖cᵢ‖. This divides the feature by √‖cᵢ‖, which
            moves the values exactly as that step size does. Default False.

    Examples:
        >>> import jaxrl_fa as fa
        >>> x = fa.features.Fourier(low=0, high=3, order=2)(1.0)
        >>> [round(cosine, 3) for cosine in x.tolist()]
        [1.0, 0.5, -0.5]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), equation 9.18.
        Konidaris et al., Value Function Approximation in Reinforcement Learning Using the Fourier
        Basis (2011).
    """

    scaled: Annotated[bool, checks.flag] = False

    def encode(self, obs: Obs) -> jax.Array:
        c = self.coefficients.astype(float)
        terms = (s * jnp.asarray(row) for s, row in zip(self.position(obs), c, strict=True))
        x = xla.cos_pi(jnp.asarray(sum(terms)))
        if self.scaled:
            return x * jnp.asarray(np.linalg.norm(c, axis=0).clip(min=1) ** -0.5)
        return x


class _Fields(BoxFeatures):
    """Receptive fields centred on a grid that reaches the box's corners."""

    centres: Annotated[Sequence[int] | int, checks.each(checks.count)] = 5

    def check(self) -> None:
        super().check()
        _lattice(self.per_dimension("centres").tolist())

    def squared_distances(self, obs: Obs) -> jax.Array:
        """From the observation to each centre, in units of the grid's spacing."""
        counts = self.per_dimension("centres")
        point, centres = self.position(obs, counts - 1.0), _lattice(counts.tolist()).astype(float)
        return jnp.asarray(
            sum((s - jnp.asarray(row)) ** 2 for s, row in zip(point, centres, strict=True))
        )


class RadialBasis(_Fields):
    """Gaussians centred on a grid that reaches the box's corners.

        xᵢ(s) = exp(−‖s − cᵢ‖² / 2σ²)

    Attributes:
        low: the lowest corner of the box.
        high: its highest corner. A point outside counts as the nearest point inside.
        centres: how many along each dimension, or along all. Default 5.
        width: σ, in units of the distance between neighbouring centres. Default 0.7.
        normalised: divide the features by their sum. Default False.

    Examples:
        >>> import jaxrl_fa as fa
        >>> x = fa.features.RadialBasis(low=0, high=1, centres=3, width=1)(0.0)
        >>> [round(height, 3) for height in x.tolist()]
        [1.0, 0.607, 0.135]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), section 9.5.5.
    """

    width: Annotated[float, checks.positive] = 0.7
    normalised: Annotated[bool, checks.flag] = False

    def encode(self, obs: Obs) -> jax.Array:
        exponents = self.squared_distances(obs) / (-2 * self.width**2)
        return jax.nn.softmax(exponents) if self.normalised else jnp.exp(exponents)


class CoarseCoding(_Fields):
    """Overlapping balls centred on a grid that reaches the box's corners.

        xᵢ(s) = 1 if ‖s − cᵢ‖ ≤ radius, else 0

    Attributes:
        low: the lowest corner of the box.
        high: its highest corner. A point outside counts as the nearest point inside.
        centres: how many along each dimension, or along all. Default 5.
        radius: of each ball, in units of the distance between neighbouring centres. Default 1.5.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.CoarseCoding(low=0, high=4)(1.0).tolist()
        [True, True, True, False, False]

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), section 9.5.3.
    """

    radius: Annotated[float, checks.positive] = 1.5

    def check(self) -> None:
        super().check()
        least = math.sqrt((self.per_dimension("centres") > 1).sum()) / 2
        if self.radius < least:
            raise checks.InputError(
                f"radius must be at least {least:.3g}, or some points have no feature"
            )

    def encode(self, obs: Obs) -> jax.Array:
        return self.squared_distances(obs) <= self.radius**2

"""Dense features of a point in a box (Sutton and Barto, section 9.5)."""

import math
from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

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
    """xᵢ(s) = Πⱼ sⱼ^cᵢⱼ (9.17), with s scaled to [0, 1]."""

    def encode(self, obs: Obs) -> jax.Array:
        s = self.position(obs)
        powers = jnp.stack([s**power for power in range(self.order + 1)], axis=1)
        x = jnp.ones(1)
        for row in powers:
            x = jnp.outer(x, row).reshape(-1)
        return x


class Fourier(_Series):
    """xᵢ(s) = cos(π sᵀcᵢ) (9.18), with s scaled to [0, 1].

    Attributes:
        scaled: give feature i the step size α / ‖cᵢ‖ (Konidaris et al. 2011). This divides the
            feature by √‖cᵢ‖, which moves the values exactly as that step size does.
    """

    scaled: Annotated[bool, checks.flag] = False

    def encode(self, obs: Obs) -> jax.Array:
        c = self.coefficients.astype(float)
        terms = (s * jnp.asarray(row) for s, row in zip(self.position(obs), c, strict=True))
        x = _cos_pi(jnp.asarray(sum(terms)))
        if self.scaled:
            return x * jnp.asarray(np.linalg.norm(c, axis=0).clip(min=1) ** -0.5)
        return x


def _cos_pi(x: jax.Array) -> jax.Array:
    """cos(πx). In float32 it is a polynomial, which CPUs vectorise while they do not `cos`."""
    if x.dtype != jnp.float32:
        return jnp.cos(jnp.pi * x)
    y = 0.5 - jnp.abs(x - 2 * jnp.floor(x / 2 + 0.5))  # cos(πx) = sin(πy), with |y| ≤ ½
    series = jnp.zeros_like(y)
    for k in reversed(range(6)):
        series = series * y**2 + (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1)
    return y * series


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
    """xᵢ(s) = exp(−‖s − cᵢ‖² / 2σ²) (section 9.5.5).

    Attributes:
        centres: how many along each dimension, or along all.
        width: σ, in units of the distance between neighbouring centres.
        normalised: divide the features by their sum.
    """

    width: Annotated[float, checks.positive] = 0.7
    normalised: Annotated[bool, checks.flag] = False

    def encode(self, obs: Obs) -> jax.Array:
        exponents = self.squared_distances(obs) / (-2 * self.width**2)
        return jax.nn.softmax(exponents) if self.normalised else jnp.exp(exponents)


class CoarseCoding(_Fields):
    """xᵢ(s) = 1 if s lies within a ball around cᵢ, else 0 (section 9.5.3).

    Attributes:
        centres: how many along each dimension, or along all.
        radius: of each ball, in units of the distance between neighbouring centres.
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

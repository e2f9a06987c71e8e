"""What the built-in feature maps share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax.experimental import checkify

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.transition import Obs, as_arrays
from jaxrl_fa.vectors import Sparse, dense

FeatureMap = Callable[[Obs], jax.Array | Sparse]
"""Any function from one observation to its feature vector."""

Numbers = npt.ArrayLike
"""A number, an array or nested lists of numbers, which the settings then hold read-only."""

# Environments write "unbounded" as the largest float32.
_UNBOUNDED = 1e30

# While a user's function is asked what it accepts, the feature maps that it calls report theirs.
_asking = jax.make_user_context(False)


class Features(Settings):
    """A feature map that knows which observations it can represent.

    A subclass defines `encode`, and `accepts` if some observations have no features. Its fields are
    those of a frozen dataclass. A plain function serves as a feature map too.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> class Powers(fa.features.Features):
        ...     count: int
        ...
        ...     def encode(self, obs):
        ...         return obs ** jnp.arange(self.count)
        >>> Powers(3)(2.0).tolist()
        [1.0, 2.0, 4.0]
    """

    def __call__(self, obs: Obs) -> jax.Array | Sparse:
        """x(obs). An observation with no features is an error, and under `jit` the zero vector."""
        obs = as_arrays(obs)
        accepted = self.accepts(obs)
        if not isinstance(accepted, jax.core.Tracer) and not accepted:
            raise checks.InputError(f"the observation {obs} is out of range for {self}")
        if _asking.value:
            checkify.check(accepted, "out of range")
        return self.encode(obs)

    def encode(self, obs: Obs) -> jax.Array | Sparse:
        """x(obs), for an observation that is already made of arrays. It checks nothing."""
        raise NotImplementedError

    def accepts(self, obs: Obs) -> jax.Array | bool:
        """Whether the observation has features."""
        return True


def accepts(features: FeatureMap, obs: Obs) -> jax.Array | bool:
    """Whether any feature map, a user's function included, can represent `obs`."""
    if isinstance(features, Features):
        return features.accepts(obs)
    with _asking(True):
        error, x = checkify.checkify(lambda: features(obs))()
    failures = [leaf.any() for leaf in jax.tree.leaves(error) if leaf.dtype == bool]
    if isinstance(x, Sparse):
        failures.append(((x.indices < 0) | (x.indices >= x.size)).any())
    return ~jnp.array(failures).any() if failures else True


def evaluate(features: FeatureMap, obs: Obs) -> jax.Array | Sparse:
    """x(obs) from any feature map: a flat array, or `Sparse` with every index in range."""
    if isinstance(features, Features):
        return features.encode(obs)
    x = features(obs)
    if not isinstance(x, Sparse):
        return jnp.ravel(as_arrays(x))
    indices = jnp.ravel(x.indices)
    inside = jnp.clip(indices, 0, x.size - 1)
    return Sparse(inside, jnp.ravel(x.values) * (inside == indices), x.size)


def matrix(features: FeatureMap, observations: Obs) -> np.ndarray:
    """The features of a batch of observations, in float64 whether or not x64 is on.

    Args:
        features: any feature map.
        observations: with a leading axis, along which they are stacked.

    Returns:
        A dense NumPy matrix with a row for each observation.

    Raises:
        InputError: an observation is out of range for the features.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.matrix(fa.features.OneHot(3), [2, 0]).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    with jax.enable_x64(True), jax.core.eval_context():
        batch = as_arrays(observations)
        accepted = jax.vmap(lambda obs: jnp.asarray(accepts(features, obs)))(batch)
        if not accepted.all():
            raise checks.InputError(
                f"observation {accepted.argmin()} is out of range for {features}"
            )
        return np.asarray(jax.vmap(lambda obs: dense(evaluate(features, obs)))(batch), np.float64)


def _bound(name: str, value: Any) -> float:
    unbounded = isinstance(value, float | np.floating) and not abs(float(value)) < _UNBOUNDED
    if unbounded or abs(checks.real(name, value)) >= _UNBOUNDED:
        raise checks.InputError(
            f"{name} is {value}, which is no usable bound; give the range that this dimension "
            "really takes (built-in environments have theirs as env.low and env.high)"
        )
    return float(value)


Bounds = Annotated[Sequence[float] | float, checks.each(_bound)]


class BoxFeatures(Features):
    """Features of a point in a box. A point outside it counts as the nearest point inside."""

    low: Bounds
    high: Bounds

    def check(self) -> None:
        low, high = np.asarray(self.low), np.asarray(self.high)
        if len(low) != len(high) or not len(low):
            raise checks.InputError(f"low has {len(low)} dimensions and high has {len(high)}")
        if (low >= high).any():
            i = (low >= high).argmax()
            raise checks.InputError(
                f"low must be below high, but dimension {i} has low {low[i]} and high {high[i]}"
            )

    def accepts(self, obs: Obs) -> jax.Array:
        return ~jnp.isnan(obs).any()

    @property
    def dimensions(self) -> int:
        """How many numbers an observation has."""
        return np.size(self.low)

    def position(self, obs: Obs, span: float | np.ndarray = 1.0) -> jax.Array:
        """Where `obs` lies in the box, from 0 to `span` along each dimension."""
        if obs.size != self.dimensions:
            raise checks.InputError(
                f"{type(self).__name__} has bounds for {self.dimensions} dimensions, but the "
                f"observation has shape {obs.shape}"
            )
        low, high = np.asarray(self.low), np.asarray(self.high)
        stretched = (obs.reshape(-1) - jnp.asarray(low)) * jnp.asarray(span / (high - low))
        return jnp.clip(stretched, 0, jnp.asarray(span, float))

    def per_dimension(self, name: str) -> np.ndarray:
        """A field that holds one value for all dimensions, or one for each, as one for each."""
        values = getattr(self, name)
        if len(values) not in (1, self.dimensions):
            raise checks.InputError(
                f"{name} has {len(values)} entries, but the bounds have {self.dimensions} dimensions"
            )
        return np.broadcast_to(values, self.dimensions)

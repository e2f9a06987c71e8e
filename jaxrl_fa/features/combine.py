"""Feature maps made of other feature maps."""

from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.features.base import FeatureMap, Features, accepts, evaluate
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse


class Subset(Features):
    """Features of only some dimensions of the observation.

        x(s) = features(s[dimensions])

    Attributes:
        features: any feature map.
        dimensions: positions in the flattened observation, in the order that `features` takes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.features.Subset(fa.features.Identity(), [2, 0])([5.0, 6.0, 7.0]).tolist()
        [7.0, 5.0]
    """

    features: Annotated[FeatureMap, checks.function]
    dimensions: Annotated[Sequence[int], checks.each(checks.whole)]

    def encode(self, obs: Obs) -> jax.Array | Sparse:
        return evaluate(self.features, self._select(obs))

    def accepts(self, obs: Obs) -> jax.Array | bool:
        return accepts(self.features, self._select(obs))

    def _select(self, obs: Obs) -> jax.Array:
        if not self.dimensions or max(self.dimensions) >= obs.size:
            raise checks.InputError(
                f"dimensions {self.dimensions} do not fit an observation of size {obs.size}"
            )
        return obs.reshape(-1)[np.array(self.dimensions)]


class Concatenation(Features):
    """Several feature vectors end to end. The whole is sparse if any part is.

    Attributes:
        parts: feature maps, each of which is given the whole observation.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> with_bias = fa.features.Concatenation([fa.features.Identity(), lambda obs: jnp.ones(1)])
        >>> with_bias([5.0, 6.0]).tolist()
        [5.0, 6.0, 1.0]
    """

    parts: Annotated[Sequence[FeatureMap], checks.each(checks.function)]

    def check(self) -> None:
        if not self.parts:
            raise checks.InputError("parts must list at least one feature map")

    def encode(self, obs: Obs) -> jax.Array | Sparse:
        parts = [evaluate(part, obs) for part in self.parts]
        values = jnp.concatenate([x.values if isinstance(x, Sparse) else x for x in parts])
        if not any(isinstance(x, Sparse) for x in parts):
            return values
        indices, size = [], 0
        for x in parts:
            indices.append(
                size + (x.indices if isinstance(x, Sparse) else jnp.arange(x.size, dtype=jnp.int32))
            )
            size += x.size
        return Sparse(jnp.concatenate(indices), values, size)

    def accepts(self, obs: Obs) -> jax.Array:
        return jnp.array([accepts(part, obs) for part in self.parts]).all()

"""Memory-based values (Sutton and Barto, sections 9.9 and 9.10)."""

from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import constant
from jaxrl_fa.approximators.base import Action
from jaxrl_fa.approximators.linear import OverFeatures
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse


class NearestNeighbours(OverFeatures):
    """v̂(s) = Σ k(s, s′) g(s′) (9.23), over the stored prototypes s′ that are nearest to s.

    The kernel is Gaussian and sums to 1. The weights are the prototypes' values g.

    Attributes:
        prototypes: an observation in each row.
        neighbours: how many prototypes share in each value.
        bandwidth: the kernel's width, for all dimensions or for each. It also sets what is near.
        initial: the prototypes' first values.
    """

    prototypes: Annotated[Any, constant]
    neighbours: Annotated[int, checks.count] = 1
    bandwidth: Annotated[Sequence[float] | float, checks.each(checks.positive)] = 1.0
    initial: Annotated[Any, constant] = 0.0

    def check(self) -> None:
        if not np.ndim(self.prototypes) or self.neighbours > len(self.prototypes.array):
            raise checks.InputError(
                f"neighbours is {self.neighbours}, but there are fewer prototypes"
            )
        if np.size(self.bandwidth) not in (1, self.prototypes.array[0].size):
            raise checks.InputError("bandwidth needs one entry, or one for each dimension")

    def x(self, obs: Obs) -> Sparse:
        prototypes = self.prototypes.array.reshape(len(self.prototypes.array), -1)
        if obs.size != prototypes.shape[1]:
            raise checks.InputError(
                f"the prototypes have {prototypes.shape[1]} dimensions, but the observation has {obs.size}"
            )
        widths = np.broadcast_to(self.bandwidth, obs.size).tolist()
        columns = zip(obs.reshape(-1), jnp.asarray(prototypes.T), widths, strict=True)
        exponents = jnp.asarray(
            sum(-0.5 * ((s - column) / width) ** 2 for s, column, width in columns)
        )
        nearest, indices = jax.lax.top_k(exponents, self.neighbours)
        return Sparse(indices, jax.nn.softmax(nearest), len(prototypes))

    def fit(
        self, params: jax.Array, obs: Obs, action: Action, targets: jax.Array, regularization: Any
    ) -> jax.Array:
        """Each prototype takes the kernel-weighted mean of the targets near it, so FQI cannot diverge."""
        total, weight = (
            vectors.add(jnp.zeros_like(params), self.loss_gradient(params, obs, action, loss))
            for loss in (lambda values: values @ targets, jnp.sum)
        )
        return jnp.where(weight > 0, total / weight, params)

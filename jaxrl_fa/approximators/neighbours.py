"""Memory-based values (Sutton and Barto, sections 9.9 and 9.10)."""

from collections.abc import Sequence
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa import vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import constant
from jaxrl_fa.approximators.base import Action
from jaxrl_fa.approximators.linear import OverFeatures
from jaxrl_fa.features.base import Numbers
from jaxrl_fa.transition import Obs
from jaxrl_fa.vectors import Sparse


class NearestNeighbours(OverFeatures):
    """A weighted mean of the values of the stored prototypes that are nearest to the state.

        v̂(s) = Σ k(s, s′) g(s′),  over the nearest prototypes s′

    The kernel k is Gaussian and sums to 1. The weights are the prototypes' values g.

    Attributes:
        prototypes: an observation in each row.
        neighbours: how many prototypes share in each value. Default 1.
        bandwidth: the kernel's width, for all dimensions or for each. It also sets what is near.
            Default 1.
        initial: the prototypes' first values. Default 0.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> nearest = fa.NearestNeighbours([[0], [1], [5]], neighbours=2)
        >>> float(jax.jit(nearest.values)(jnp.array([2.0, 4.0, 100.0]), jnp.array([0.5])))
        3.0

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), equation 9.23.
    """

    prototypes: Annotated[Numbers, constant]
    neighbours: Annotated[int, checks.count] = 1
    bandwidth: Annotated[Sequence[float] | float, checks.each(checks.positive)] = 1.0
    initial: Annotated[Numbers, constant] = 0.0

    @property
    def _rows(self) -> np.ndarray:
        return np.asarray(self.prototypes)

    def check(self) -> None:
        if not self._rows.ndim or self.neighbours > len(self._rows):
            raise checks.InputError(
                f"neighbours is {self.neighbours}, but there are fewer prototypes"
            )
        if np.size(self.bandwidth) not in (1, self._rows[0].size):
            raise checks.InputError("bandwidth needs one entry, or one for each dimension")

    def x(self, obs: Obs) -> Sparse:
        prototypes = self._rows.reshape(len(self._rows), -1)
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
        self,
        params: jax.Array,
        obs: Obs,
        action: Action,
        targets: jax.Array,
        regularization: ArrayLike,
    ) -> jax.Array:
        """Each prototype takes the kernel-weighted mean of the targets near it, so FQI cannot diverge."""
        total, weight = (
            vectors.add(jnp.zeros_like(params), self.loss_gradient(params, obs, action, loss))
            for loss in (lambda values: values @ targets, jnp.sum)
        )
        return jnp.where(weight > 0, total / weight, params)

"""Asking for a module's weights to be kept."""

import dataclasses
from collections.abc import Callable

import jax


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """An NNX module whose present weights every seed starts from, and then trains.

    Without this mark, `fa.Neural` draws fresh weights for each seed, and refuses a module whose
    weights were loaded or edited. The layer that it adds on top is fresh in either case.

    Attributes:
        module: an NNX module. `fa.Neural` copies its weights, and never changes it.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from flax import nnx
        >>> import jaxrl_fa as fa
        >>> layer = nnx.Linear(2, 1, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
        >>> layer.kernel[...] = jnp.array([[2.0], [3.0]])
        >>> network = fa.Neural(fa.networks.Pretrained(layer), head=False)
        >>> params = network.init(jax.random.key(0), jnp.ones(2), None)
        >>> float(network.values(params, jnp.ones(2)))
        5.0
    """

    module: Callable[..., jax.Array]

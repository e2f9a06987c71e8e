"""Fully connected layers that are fast on CPU, and plain products elsewhere."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa import vectors
from jaxrl_fa.networks.products import matmul, transposed


def dense(features: int) -> nn.Dense:
    """`nn.Dense`, for one input or a batch of them."""
    return nn.Dense(features, dot_general=_dot)


def _dot(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    def on_cpu(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return matmul(vectors.barrier(x), kernel)  # the gradient shares this x

    if x.ndim == 1:
        return x @ kernel
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=jnp.matmul)


class WideDense(nn.Module):
    """A dense layer with a row of weights for each output, for weights that overflow the cache.

    As the left operand of the product they are read where they lie, and not repacked.
    """

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Transform a batch of shape (batch, inputs)."""
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        kernel = self.param("kernel", init, (self.features, x.shape[1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if len(x) == 1:
            return (kernel @ x[0] + bias)[None]
        return bias + jax.lax.platform_dependent(
            x,
            kernel,
            cpu=lambda x, kernel: transposed(matmul(kernel, transposed(x))),
            default=lambda x, kernel: x @ kernel.T,
        )

"""Fully connected layers."""

import flax.linen as nn
import jax

from jaxrl_fa import _xla as xla


def dense(features: int) -> nn.Dense:
    """`nn.Dense`, for a batch of inputs."""
    return nn.Dense(features, dot_general=lambda x, kernel, *_, **__: xla.matmul(x, kernel))


class WideDense(nn.Module):
    """A dense layer with a row of weights for each output, for weights that overflow the cache."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Transform a batch of shape (batch, inputs)."""
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        kernel = self.param("kernel", init, (self.features, x.shape[1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return xla.matmul_by_rows(x, kernel) + bias

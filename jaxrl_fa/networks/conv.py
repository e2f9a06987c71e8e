"""A convolution that is fast inside `scan` and `vmap`."""

import flax.linen as nn
import jax

from jaxrl_fa import _xla as xla


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same result.

    It is computed as a matrix product on a CPU, and on a GPU too if its patches are small.

    Attributes:
        input_scale: multiplies the images, which then stay in their compact type until used.
        channels_first: the images are (batch, channels, height, width). The result never is.
    """

    features: int
    size: int
    stride: int = 1
    input_scale: float = 1.0
    channels_first: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Convolve images of shape (batch, height, width, channels)."""
        shape = self.size, self.size, x.shape[1 if self.channels_first else 3], self.features
        kernel = self.param("kernel", self.kernel_init, shape) * self.input_scale
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return xla.convolve(x, kernel, self.stride, self.channels_first) + bias

"""A convolution that is fast inside `scan` on CPU."""

import flax.linen as nn
import jax
import numpy as np

from jaxrl_fa import vectors
from jaxrl_fa.networks.products import matmul

_MOST_PATCH_NUMBERS = 2**21


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same result.

    Inside a loop, XLA's CPU backend is several times slower at a convolution's gradient than at
    a matrix product, so on CPU this gathers patches and multiplies. Other backends get their
    native convolution.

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
        y = jax.lax.platform_dependent(x, kernel, cpu=self._on_cpu, default=self._native)
        return y + bias

    @nn.nowrap
    def _native(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        layouts = "NCHW" if self.channels_first else "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            x.astype(kernel.dtype), kernel, (self.stride,) * 2, "VALID", dimension_numbers=layouts
        )

    @nn.nowrap
    def _on_cpu(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        if x.size * (self.size / self.stride) ** 2 < _MOST_PATCH_NUMBERS or len(x) % 2:
            return self._by_patches(x, kernel)
        # Patches that overflow the cache are slower to keep than to gather again for the gradient.
        convolve = jax.checkpoint(lambda pair: self._by_patches(pair, kernel), prevent_cse=False)
        y = jax.lax.map(convolve, x.reshape(-1, 2, *x.shape[1:]))
        return y.reshape(len(x), *y.shape[2:])

    @nn.nowrap
    def _by_patches(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        # Seen as (batch, planes, rows, numbers in a row), a patch is a few runs of adjacent numbers.
        if self.channels_first:
            depth, kernel = 1, kernel.transpose(2, 0, 1, 3)
        else:
            depth, x = x.shape[3], x.reshape(len(x), 1, x.shape[1], -1)
        rows = range(0, x.shape[2] - self.size + 1, self.stride)
        columns = range(0, x.shape[3] - self.size * depth + 1, self.stride * depth)
        patches = jax.lax.gather(
            vectors.barrier(x),  # or each pixel is recomputed for each of its patches
            np.array([(row, column) for row in rows for column in columns], np.int32),
            jax.lax.GatherDimensionNumbers((0, 2, 3, 4), (), start_index_map=(2, 3)),
            slice_sizes=(*x.shape[:2], self.size, self.size * depth),
            mode="promise_in_bounds",
        )
        kernel = kernel.reshape(-1, self.features)
        y = matmul(patches.astype(kernel.dtype).reshape(-1, len(kernel)), kernel)
        return y.reshape(len(x), len(rows), len(columns), -1)

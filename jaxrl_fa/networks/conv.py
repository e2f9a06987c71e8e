"""A convolution that is fast inside `scan` on CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same result.

    Inside a loop, XLA's CPU backend is several times slower at a convolution's gradient than at
    a matrix product, so on CPU this gathers patches and multiplies. Other backends get their
    native convolution. `input_scale` multiplies the images; they then stay in their compact type
    until the patches are gathered.
    """

    features: int
    size: int
    stride: int = 1
    input_scale: float = 1.0
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Convolve images of shape (batch, height, width, channels)."""
        shape = self.size, self.size, x.shape[-1], self.features
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel = kernel * self.input_scale
        return (
            jax.lax.platform_dependent(x, kernel, cpu=self._by_patches, default=self._native) + bias
        )

    @nn.nowrap
    def _native(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        layouts = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            x.astype(kernel.dtype), kernel, (self.stride,) * 2, "VALID", dimension_numbers=layouts
        )

    @nn.nowrap
    def _by_patches(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        size, stride = self.size, self.stride
        rows, columns = ((side - size) // stride + 1 for side in x.shape[1:3])
        if stride > 1 and size % stride == 0:
            # Folding blocks of pixels into channels leaves a small kernel with a stride of 1.
            size, used = size // stride, [(n - 1) * stride + size for n in (rows, columns)]
            x = _fold(x[:, : used[0], : used[1]], stride)
            kernel = jnp.moveaxis(_fold(jnp.moveaxis(kernel, -1, 0), stride), 0, -1)
            stride = 1
        windows = [
            jax.lax.slice(
                x,
                (0, i, j, 0),
                (len(x), i + (rows - 1) * stride + 1, j + (columns - 1) * stride + 1, x.shape[-1]),
                (1, stride, stride, 1),
            )
            for i in range(size)
            for j in range(size)
        ]
        patches = jnp.concatenate(windows, axis=-1).reshape(len(x) * rows * columns, -1)
        return _matmul(patches.astype(kernel.dtype), kernel.reshape(-1, self.features)).reshape(
            len(x), rows, columns, -1
        )


def _fold(x: jax.Array, block: int) -> jax.Array:
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height // block, block, width // block, -1).swapaxes(2, 3)
    return x.reshape(batch, height // block, width // block, -1)


@jax.custom_jvp
def _matmul(patches: jax.Array, kernel: jax.Array) -> jax.Array:
    return patches @ kernel


def _along_kernel(
    change: jax.Array, _: jax.Array, patches: jax.Array, kernel: jax.Array
) -> jax.Array:
    # This is patches @ change. XLA's fast products take no transposed left operand, so the
    # barriers make the gradient transpose the narrow matrix and leave the patches as they lie.
    barrier = jax.lax.optimization_barrier
    return barrier(jnp.einsum("fk,nk->fn", barrier(change.T), patches)).T


_matmul.defjvps(lambda change, _, patches, kernel: change @ kernel, _along_kernel)

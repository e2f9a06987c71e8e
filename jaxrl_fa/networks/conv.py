"""A convolution that is fast inside `scan` and `vmap`."""

import flax.linen as nn
import jax

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same result.

    It is computed as a matrix product on a CPU, and on a GPU too if its patches are small.

    Attributes:
        features: the number of filters.
        size: the side of the kernel.
        stride: the distance between patches. Default 1.
        input_scale: multiplies the images, which then stay in their compact type until used.
            Default 1.
        channels_first: the images are (batch, channels, height, width). The result never is.
            Default False.
        kernel_init: the initialiser of the kernel. Default LeCun normal.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> torso, batch = fa.networks.Conv(16, size=3), jnp.zeros((5, 10, 10, 4))
        >>> jax.eval_shape(torso.init_with_output, jax.random.key(0), batch)[0].shape
        (5, 8, 8, 16)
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
        height, width, channels = image_shape(x)
        if self.channels_first:
            channels, height, width = height, width, channels
        if min(height, width) < self.size:
            raise checks.InputError(
                f"the images are too small for this network: a {self.size}×{self.size} convolution "
                f"is given {height}×{width} pixels of {channels} channels"
            )
        shape = self.size, self.size, channels, self.features
        kernel = self.param("kernel", self.kernel_init, shape) * self.input_scale
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return xla.convolve(x, kernel, self.stride, self.channels_first) + bias


def image_shape(batch: jax.Array) -> tuple[int, ...]:
    """The three axes of each image in a batch."""
    shapes = jax.tree.map(lambda leaf: leaf.shape[1:], batch)
    if getattr(batch, "ndim", None) != 4:
        raise checks.InputError(
            "a convolutional network needs each observation to be one array with height, width and "
            f"channels, even if there is one channel, but its shape is {shapes}"
        )
    return shapes


def has_channels_first(screens: jax.Array) -> bool:
    """The layout of a batch of screens, which have far fewer channels than rows or columns."""
    *others, last = image_shape(screens)
    return last >= min(others)


def channels_last(grids: jax.Array) -> jax.Array:
    """A batch of small grids, unless it looks like (channels, side, side), which would run too."""
    first, second, third = image_shape(grids)
    if first != second == third:
        raise checks.InputError(
            f"observations of shape {grids.shape[1:]} seem to have their channels first, but this "
            "network takes (height, width, channels); use moveaxis(obs, 0, -1)"
        )
    return grids

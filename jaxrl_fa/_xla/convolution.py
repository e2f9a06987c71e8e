"""Convolutions as matrix products, where XLA's own are slow.

Inside a loop, its CPU backend is several times slower at a convolution's gradient than at a matrix
product. On a GPU, cuDNN takes a slow path for a small convolution under `vmap`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._xla.ordering import finished
from jaxrl_fa._xla.products import cpu_matmul

_MOST_PATCH_NUMBERS = 2**21
_SMALL_PATCH = 128


def convolve(x: jax.Array, kernel: jax.Array, stride: int, channels_first: bool) -> jax.Array:
    """The unpadded convolution of a batch of images with a square kernel, with channels last."""
    is_small = kernel[..., 0].size <= _SMALL_PATCH
    forms = {"cpu": _on_cpu, "cuda": by_slices if is_small else native, "default": native}
    options: dict[str, Any] = {"stride": stride, "channels_first": channels_first}
    return jax.lax.platform_dependent(
        x, kernel, **{name: functools.partial(form, **options) for name, form in forms.items()}
    )


def native(x: jax.Array, kernel: jax.Array, stride: int, channels_first: bool) -> jax.Array:
    """XLA's own convolution."""
    layouts = "NCHW" if channels_first else "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        x.astype(kernel.dtype), kernel, (stride, stride), "VALID", dimension_numbers=layouts
    )


def by_slices(x: jax.Array, kernel: jax.Array, stride: int, channels_first: bool) -> jax.Array:
    """One product with the images' shifted copies, joined along the channels."""
    x, size = jnp.moveaxis(x, 1, 3) if channels_first else x, len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    shifted = [
        jax.lax.slice(
            x,
            (0, row, column, 0),
            (len(x), row + height, column + width, x.shape[3]),
            (1, stride, stride, 1),
        )
        for row in range(size)
        for column in range(size)
    ]
    patches = jnp.concatenate(shifted, axis=3).astype(kernel.dtype)
    return patches @ kernel.reshape(-1, kernel.shape[3])


def _on_cpu(x: jax.Array, kernel: jax.Array, stride: int, channels_first: bool) -> jax.Array:
    def convolve(images: jax.Array) -> jax.Array:
        return _by_patches(images, kernel, stride, channels_first)

    if x.size * (len(kernel) / stride) ** 2 < _MOST_PATCH_NUMBERS or len(x) % 2:
        return convolve(x)
    # Patches that overflow the cache are slower to keep than to gather again for the gradient.
    y = jax.lax.map(jax.checkpoint(convolve, prevent_cse=False), x.reshape(-1, 2, *x.shape[1:]))
    return y.reshape(len(x), *y.shape[2:])


def _by_patches(x: jax.Array, kernel: jax.Array, stride: int, channels_first: bool) -> jax.Array:
    # Seen as (batch, planes, rows, numbers in a row), a patch is a few runs of adjacent numbers.
    size, features = len(kernel), kernel.shape[3]
    if channels_first:
        depth, kernel = 1, kernel.transpose(2, 0, 1, 3)
    else:
        depth, x = x.shape[3], x.reshape(len(x), 1, x.shape[1], -1)
    rows = range(0, x.shape[2] - size + 1, stride)
    columns = range(0, x.shape[3] - size * depth + 1, stride * depth)
    patches = jax.lax.gather(
        finished(x),  # or each pixel is recomputed for each of its patches
        np.array([(row, column) for row in rows for column in columns], np.int32),
        jax.lax.GatherDimensionNumbers((0, 2, 3, 4), (), start_index_map=(2, 3)),
        slice_sizes=(*x.shape[:2], size, size * depth),
        mode="promise_in_bounds",
    )
    kernel = kernel.reshape(-1, features)
    y = cpu_matmul(patches.astype(kernel.dtype).reshape(-1, len(kernel)), kernel)
    return y.reshape(len(x), len(rows), len(columns), -1)

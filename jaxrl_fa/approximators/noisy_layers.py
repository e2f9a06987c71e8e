"""Noisy layers (Fortunato et al. 2018), made from the weights of any network's dense layers.

    W = μ + σ ⊙ f(ε_in) f(ε_out)ᵀ,   b = μ + σ ⊙ f(ε_out),   f(ε) = sign(ε) √|ε|,   ε ~ N(0, 1)

A dense layer is a dict with a matrix named "kernel", and perhaps a "bias", as in both kinds of flax.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa._numerics import randomness

Layer = dict[str, jax.Array]
Path = tuple[str, ...]


def first_spreads(params: dict[str, Any], scale: float) -> dict[str, Layer]:
    """σ = scale / √inputs for each weight of each dense layer, by the layer's name."""
    spreads: dict[str, Layer] = {}
    for path, layer in _dense_layers(params):
        inputs = layer["kernel"].shape[-1 if _has_rows(path, layer) else 0]
        spreads["-".join(path)] = {
            name: jnp.full_like(layer[name], scale / inputs**0.5)
            for name in ("kernel", "bias")
            if name in layer
        }
    return spreads


def perturbed(params: dict[str, Any], spreads: dict[str, Layer], key: jax.Array) -> dict[str, Any]:
    """The weights under one draw of the noise."""
    params = jax.tree.map(lambda leaf: leaf, params)  # new dicts, which can be written into
    layers = list(_dense_layers(params))
    sides = [side for _, layer in layers for side in jnp.atleast_2d(layer["kernel"]).shape]
    normal = randomness.normal(key, sum(sides))
    factors = jnp.split(xla.stored(jnp.sign(normal) * jnp.sqrt(abs(normal))), np.cumsum(sides))
    for (path, layer), rows, columns in zip(layers, factors[::2], factors[1::2], strict=False):
        noise = {
            "kernel": jnp.outer(rows, columns),
            "bias": rows if _has_rows(path, layer) else columns,
        }
        for name, sigma in spreads["-".join(path)].items():
            layer[name] += sigma * noise[name].reshape(sigma.shape).astype(sigma.dtype)
    return xla.finished(params)


def _dense_layers(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Layer]]:
    if not isinstance(tree, dict):
        return
    if path == ("head",) or getattr(tree.get("kernel"), "ndim", None) == 2:
        yield path, tree
        return
    for name in sorted(tree):
        yield from _dense_layers(tree[name], (*path, str(name)))


def _has_rows(path: Path, layer: Layer) -> bool:
    """Whether the kernel has a row for each output, where flax's has a column."""
    return path == ("head",) or ("bias" in layer and layer["bias"].size != layer["kernel"].shape[1])

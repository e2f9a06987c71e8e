"""Inputs for observations that are dicts, or that hold labels and amounts of any scale."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa.envs.base import Env
from jaxrl_fa.features import Features
from jaxrl_fa.networks import mixed
from jaxrl_fa.transition import Obs, flatten


class Encoded(Features):
    """The observation as `fa.networks.Mixed` encodes it, and a constant."""

    ranges: mixed.Ranges

    def encode(self, obs: Obs) -> jax.Array:
        parts = [mixed.encoded(x, *limits) for x, limits in mixed.with_ranges(obs, self.ranges)]
        return flatten([*parts, jnp.ones(1)])


def ranges_of(env: Env, obs: Obs, unused: tuple[str, ...]) -> mixed.Ranges:
    """The range of each array of an observation like `obs`, and None for the entries `unused`."""
    paths, arrays = zip(*jax.tree.leaves_with_path(obs), strict=True)
    ends = np.cumsum([x.size for x in arrays])
    low, high = (
        np.split(np.broadcast_to(np.ravel(side), ends[-1]), ends[:-1])
        for side in env.bounds or (-np.inf, np.inf)
    )
    return tuple(
        None
        if jax.tree_util.keystr(path, simple=True) in unused
        else (float(a.min()), float(b.max()))
        for path, a, b in zip(paths, low, high, strict=True)
    )

"""What it takes to give a learner and its oracle the same problem."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxrl_fa as fa
from tests import oracles
from tests.support import Tanh

_MODELS = {
    "tiles": (oracles.Tiles, fa.features.TileCoding((0, 0), (1, 1), tiles=2, tilings=2)),
    "dense": (oracles.Dense, fa.features.Identity()),
    "network": (oracles.Network, None),
}


def pair(model, is_control=True):
    """An oracle's model, and the approximator that should equal it."""
    kind, features = _MODELS[model]
    actions = 3 if is_control else 1
    if features is None:
        return kind(actions), fa.Neural(Tanh())
    shape = (actions, features(np.zeros(2)).size)[not is_control :]
    return kind(actions), fa.Linear(features, initial=np.random.default_rng(0).normal(size=shape))


def weights(state):
    return np.array(ravel_pytree(state.params)[0], np.float64)


class Minibatches:
    """The minibatches that a learner drew, as places in a list of distinct observations.

    They are all that an oracle is told, so it shares no arithmetic with a buffer.
    """

    def __init__(self, observations):
        self._observations, self._drawn = np.float32(observations).tolist(), []

    def watching(self, approximator):
        def note(batch):
            self._drawn.append([self._observations.index(obs) for obs in batch.tolist()])

        class Watched(type(approximator)):
            def loss_gradient(self, params, obs, action, loss):
                jax.debug.callback(note, obs, ordered=True)
                return super().loss_gradient(params, obs, action, loss)

        return Watched(**vars(approximator))

    def take(self):
        jax.effects_barrier()
        return self._drawn.pop(0)

    def are_all_taken(self):
        return not self._drawn

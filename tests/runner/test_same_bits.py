"""On CPU a seed gives the same bits in any sweep, on any number of cores, and in `fa.train`."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, munchausen, pqn, rainbow
from tests.support import sweep

pytestmark = pytest.mark.optimised

CONFIGS = {
    "dqn": (dqn, dqn.Config(fa.Neural(fa.networks.MLP()), learning_starts=40)),
    "dqn, large batches": (
        dqn,
        dqn.Config(
            fa.Neural(fa.networks.MLP((32,), layer_norm=True), dueling=True),
            learning_starts=40,
            batch_size=256,
            double=True,
            n=3,
            num_envs=2,
        ),
    ),
    "rainbow": (rainbow, rainbow.Config(fa.Neural(fa.networks.MLP((16,))), learning_starts=40)),
    "munchausen": (munchausen, munchausen.Config(fa.Neural(fa.networks.MLP()), learning_starts=40)),
    "pqn": (pqn, pqn.Config(fa.Neural(fa.networks.MLP((16,), layer_norm=True)), num_envs=4)),
}


def all_weights(state):
    return jax.numpy.concatenate([leaf.ravel() for leaf in jax.tree.leaves(state.params)])


@pytest.mark.parametrize("name", CONFIGS)
def test_the_other_runs_of_a_sweep_change_no_bit(name):
    arguments, options = (*CONFIGS[name], "CartPole-v1"), {"steps": 512, "device": "cpu"}
    alone = all_weights(fa.train(*arguments, seed=1, **options))
    results = sweep(*arguments, seeds=10, points=1, measure={"w": all_weights}, **options)
    np.testing.assert_array_equal(results.w.sel(seed=1)[0], alone)

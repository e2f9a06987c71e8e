"""SwiftTD beside its authors' package, which takes features where we take transitions."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.prediction import swift_td, true_online_td
from tests.learners.test_parts import TILES, learn
from tests.support import KEY, assert_close

pytestmark = pytest.mark.optimised
swifttd = pytest.importorskip("swifttd")
STEPS = 10_000


def predictions(config, data):
    """v̂(S′) before each update, which is what the package returns."""

    def turn(state, t):
        return swift_td.update(state, t), swift_td.predict(state, t.next_obs)

    endless = data.replace(terminated=np.zeros(STEPS, bool), truncated=np.zeros(STEPS, bool))
    return jax.lax.scan(turn, swift_td.init(config, KEY, data.obs[0]), endless)


def theirs(kind, config, size, inputs, rewards):
    c = config
    settings = c.max_step_size, c.step_size_decay, c.meta_step_size, c.min_step_size
    model = kind(size, c.lam, c.step_size, c.gamma, 1e-9, *settings)
    return [model.step(x, r) for x, r in zip(inputs, [0, *rewards], strict=True)][1:]


@pytest.mark.parametrize("step_size", [1e-3, 0.05], ids=["within the bound", "cut by the bound"])
def test_dense_features(step_size):
    data = jax.device_get(fa.collect("Tracking", KEY, STEPS))
    config = swift_td.Config(fa.Linear(fa.features.Identity()), 0.5, step_size, meta_step_size=1e-4)
    state, ours = predictions(config, data)
    inputs = [data.obs[0].tolist(), *data.next_obs.tolist()]
    expected = theirs(swifttd.SwiftTDNonSparse, config, 20, inputs, data.reward)
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert np.ptp(state.beta) > 0.5  # the step sizes were learnt


def test_tile_features():
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    data = jax.device_get(fa.collect(env, KEY, STEPS))
    data = data.replace(reward=data.next_obs[:, 0])
    assert not data.done.any()
    tiles = fa.features.TileCoding(env.low, env.high)
    config = swift_td.Config(fa.Linear(tiles), 0.9, 1e-3, meta_step_size=1e-5, max_step_size=0.9)
    state, ours = predictions(config, data)
    inputs = jax.vmap(tiles)(np.concatenate([data.obs[:1], data.next_obs])).indices.tolist()
    expected = theirs(swifttd.SwiftTDBinaryFeatures, config, 648, inputs, data.reward)
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert np.ptp(state.beta) > 0.5


def test_without_meta_steps_or_a_bound_it_is_true_online_td():
    config = swift_td.Config(TILES, step_size=0.1, meta_step_size=0, max_step_size=10)
    expected = learn(true_online_td, true_online_td.Config(TILES, step_size=0.1))[1]
    assert_close(learn(swift_td, config)[1].params, expected.params)

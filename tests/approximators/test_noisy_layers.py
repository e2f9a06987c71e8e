"""Noisy layers have the factorised noise of Fortunato et al., whatever module they are in."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import stats

import jaxrl_fa as fa
from jaxrl_fa.approximators import noisy_layers
from jaxrl_fa.control import dqn
from jaxrl_fa.networks.dense import WideDense
from tests.support import KEY, assert_close, configure, plain, start, step

OBS = jnp.array([1.0, -2, 0.5, 3])
MODULES = {
    "linen": nn.Dense(9),
    "by rows": WideDense(9),
    "nnx": lambda rngs: nnx.Linear(4, 9, rngs=rngs),
}


@pytest.mark.parametrize("kind", MODULES)
def test_each_dense_layer_has_factorised_noise_that_starts_at_the_papers_size(kind):
    params = fa.Neural(MODULES[kind], noisy=True).init(KEY, OBS, 3)
    spreads = params.pop("spreads")
    drawn = jax.vmap(lambda key: noisy_layers.perturbed(params, spreads, key))(
        jax.random.split(KEY, 4000)
    )
    noise = jax.tree.map(lambda new, old: np.float64(new - old), drawn, params)
    for layer, inputs, has_rows in (noise["torso"], 4, kind == "by rows"), (noise["head"], 9, True):
        kernel = layer["kernel"].swapaxes(1, 2) if has_rows else layer["kernel"]
        f_out = layer["bias"] / (0.5 / inputs**0.5)
        f_in = np.einsum("nio,no->ni", kernel, layer["bias"]) / (layer["bias"] ** 2).sum(1)[:, None]
        np.testing.assert_allclose(kernel, f_in[:, :, None] * layer["bias"][:, None], atol=1e-5)
        epsilon = np.hstack([f * abs(f) for f in (f_in, f_out)])
        assert stats.kstest(epsilon.ravel(), "norm").pvalue > 1e-3
        np.testing.assert_allclose(np.cov(epsilon.T), np.eye(epsilon.shape[1]), atol=0.1)


def test_predict_has_no_noise_acting_does_and_the_noise_is_learnt():
    quiet, noisy = (fa.Neural(fa.networks.MLP((8,)), noisy=flag) for flag in (False, True))
    states = [start(dqn, configure(dqn, net, epsilon=0), OBS) for net in (quiet, noisy)]
    assert_close(*(dqn.predict(state, OBS) for state in states))
    taken = [set(dqn.act(state, KEY, np.tile(OBS, (500, 1))).tolist()) for state in states]
    assert len(taken[0]) == 1 < len(taken[1])
    learnt = dqn.update(states[1], step(OBS, 1.0, OBS))
    before, after = (plain(state.params["spreads"]) for state in (states[1], learnt))
    assert not any(map(np.array_equal, before, after))


def test_a_double_target_chooses_and_values_under_different_draws():
    state = start(dqn, configure(dqn, fa.Neural(nn.Dense(8), noisy=True), double=True), OBS)
    views = state.batch_values, state.target_values, state.choosing_values
    assert len({view(OBS[None])[0, 0].item() for view in views}) == 3


def test_convolutions_and_norms_stay_plain():
    network = fa.Neural(fa.networks.MinAtar(layer_norm=True), noisy=True)
    params = jax.eval_shape(lambda: network.init(KEY, jnp.zeros((10, 10, 4)), 3))
    assert list(params["spreads"]) == ["head", "torso-MLP_0-Dense_0"]

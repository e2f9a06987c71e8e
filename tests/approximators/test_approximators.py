import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import jaxrl_fa as fa
from jaxrl_fa._xla import convolution, products
from jaxrl_fa.control import fitted_q, lspi, q_learning, sarsa
from jaxrl_fa.networks import dense
from jaxrl_fa.prediction import td0
from tests.support import (
    CONTROL,
    KEY,
    LEARNERS,
    PLAIN,
    assert_close,
    configure,
    feed,
    stack,
    start,
    step,
)

IDENTITY = fa.features.Identity()


def masked(initial):
    """In state 1 the last action is illegal, and in state 2 all are."""
    legal = np.array([[1, 1, 1], [1, 1, 0], [0, 0, 0]], bool)
    return fa.Masked(fa.Linear(fa.features.OneHot(3), initial), lambda obs: jnp.asarray(legal)[obs])


@pytest.mark.parametrize("name", [name for name in CONTROL if name in PLAIN])
def test_illegal_actions_are_never_taken_or_bootstrapped_from(name):
    learner, learnt = LEARNERS[name], []
    for tempting in 100, -100:
        config = configure(
            learner, masked([[0, 1, 0], [0, 2, 0], [0, tempting, 0]]), epsilon=0.5, step_size=0.5
        )
        state = start(learner, config, 0)
        learnt.append(feed(learner, state, [step(0, 1, 1, "truncated")]).params[0, 0])
        actions = jax.vmap(learner.act, (None, 0, None))(state, jax.random.split(KEY, 2000), 1)
        assert np.bincount(actions, minlength=3) / 2000 == pytest.approx([0.25, 0.75, 0], rel=0.15)
    assert learnt[0] == learnt[1] > 0
    assert learner.predict(state, 1).tolist() == [1, 2, -np.inf]
    assert np.isfinite(feed(learner, state, [step(0, 1, 2, "terminated")]).params).all()
    with pytest.raises(fa.InputError, match="not terminal has no legal action"):
        feed(learner, state, [step(0, 1, 2)])
    with pytest.raises(fa.InputError, match="illegal action was taken"):
        feed(learner, state, [step(1, 1, 0, action=2)])


def test_an_afterstate_is_chosen_for_its_reward_and_its_value():
    values = fa.Afterstates(
        fa.Linear(fa.features.OneHot(2), [1, 3]), lambda _, a: (a, 4 * (a == 0)), 2
    )
    state = q_learning.init(q_learning.Config(values, gamma=1, epsilon=0, step_size=0.5), KEY, 0, 2)
    assert (q_learning.predict(state, 0).tolist(), q_learning.act(state, KEY, 0)) == ([5, 3], 0)
    assert q_learning.update(state, step(0, 4, 0)).params.tolist() == [3, 3]  # toward 4 + 5 − 4


def test_a_one_hot_action_is_crossed_with_linear_features():
    config = sarsa.Config(fa.ActionInput(fa.Linear(IDENTITY), 2), step_size=1)
    state = sarsa.update(
        sarsa.init(config, KEY, [1.0], 2), step([1.0], 1, [0.0], "terminated", action=1)
    )
    assert [sarsa.predict(state, [s]).argmax() for s in (1.0, -1.0)] == [1, 0]


def test_real_actions_are_chosen_among_candidates_and_learnt_anywhere():
    config = q_learning.Config(
        fa.ActionInput(fa.Linear(IDENTITY), [-1, 0.5]), epsilon=0, step_size=1
    )
    state = q_learning.update(
        q_learning.init(config, KEY, [0.0], 2), step([0.0], 2, [0.0], "terminated", action=0.25)
    )
    assert (q_learning.predict(state, [0.0]).tolist(), q_learning.act(state, KEY, [0.0])) == (
        [-0.5, 0.25],
        0.5,
    )


def test_nearest_neighbours_weigh_the_closest_prototypes():
    values = fa.NearestNeighbours([0, 1, 5], neighbours=2, bandwidth=0.5, initial=[10, 20, 99])
    near, far = np.exp(-2 * np.array([0.25, 0.75]) ** 2)
    state = td0.init(td0.Config(values), KEY, 0.0)
    assert td0.predict(state, 0.25) == pytest.approx((10 * near + 20 * far) / (near + far))
    assert td0.predict(state, 1e4) == 99

    state = fitted_q.init(fitted_q.Config(values.replace(neighbours=1)), KEY, 0.0, 1)
    data = stack([step(s, r, s, "terminated") for s, r in ((0.1, 1), (-0.2, 3), (0.9, 7))])
    assert fitted_q.update(state, data).params.tolist() == [[2, 7, 99]]


def test_fitted_q_with_trees_is_value_iteration_on_a_chain():
    data = stack(
        [
            step(s, a * (s == 2), s + a, "terminated" * (s + a == 3), action=a)
            for s in range(3)
            for a in range(2)
        ]
    )
    state = fitted_q.init(
        fitted_q.Config(fa.Regressor(ExtraTreesRegressor(3)), gamma=0.5), KEY, 0, 2
    )
    for _ in range(5):
        state = fitted_q.update(state, data)
    assert jax.vmap(fitted_q.predict, (None, 0))(state, np.arange(3)).tolist() == [
        [0.125, 0.25],
        [0.25, 0.5],
        [0.5, 1],
    ]
    with pytest.raises(fa.InputError, match="fitted on the host"):
        jax.jit(fitted_q.update)(state, data)


@pytest.mark.parametrize("method", ["lspi", "trees"])
def test_batch_methods_reach_mountain_cars_goal_from_random_transitions(method):
    env = fa.envs.make("MountainCar-v0", max_steps=500)
    data = fa.collect(fa.envs.make("MountainCarExploringStarts", max_steps=1), KEY, 10_000)
    learner, approximator, iterations = {
        "lspi": (
            lspi,
            fa.Linear(fa.features.RadialBasis(env.low, env.high, 7, normalised=True)),
            15,
        ),
        "trees": (
            fitted_q,
            fa.Regressor(ExtraTreesRegressor(10, min_samples_leaf=2, random_state=0)),
            70,
        ),
    }[method]
    state = learner.init(learner.Config(approximator, gamma=0.98), KEY, data.obs[0], 3)
    for _ in range(iterations):
        state = learner.update(state, data)
    assert fa.evaluate(learner, state, env, KEY, episodes=20).min() > -500


def test_sgd_reaches_the_closed_form():
    rng = np.random.default_rng(0)
    states = rng.random(256)
    values = np.sin(5 * states) + 0.1 * rng.normal(size=256)
    features = fa.features.Fourier(0, 1, order=3)
    expected = np.linalg.lstsq(np.cos(np.pi * np.outer(states, range(4))), values)[0]
    np.testing.assert_allclose(
        fa.fitting.least_squares(features, states, values), expected, rtol=1e-10
    )
    learnt = fa.fitting.sgd(
        fa.Linear(features),
        KEY,
        states,
        values,
        step_size=fa.schedules.InverseTime(0.5, 1000),
        epochs=300,
    )
    assert_close(learnt, expected, 1e-3)

    network = fa.Neural(fa.networks.MLP((32,)))
    weights = fa.fitting.sgd(network, KEY, states - 0.5, values, optimizer="adam")
    assert np.std(network.batch_values(weights, jnp.asarray(states - 0.5)) - values) < 0.15
    with pytest.raises(fa.InputError, match="each observation needs one value"):
        fa.fitting.least_squares(features, states, values[1:])


@pytest.mark.parametrize("most", [0, 2**21], ids=["in pairs", "whole"])
@pytest.mark.parametrize(("size", "stride"), [(8, 4), (4, 2), (3, 1), (3, 2)])
@pytest.mark.usefixtures("float32_products")
def test_the_fast_convolution_equals_flaxs(size, stride, most, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_PATCH_NUMBERS", most)
    x = jax.random.normal(KEY, (4, 19, 17, 3))
    ours, native = fa.networks.Conv(5, size, stride), nn.Conv(5, (size, size), stride, "VALID")
    params = native.init(KEY, x)

    def outcome(module):
        loss = lambda params, x: jnp.sin(module.apply(params, x)).sum()  # noqa: E731
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(params, x)

    assert_close(outcome(ours), outcome(native), 1e-4)
    is_small = size < 8
    for platform in "cpu", "cuda":
        text = jax.export.export(jax.jit(ours.apply), platforms=[platform])(params, x).mlir_module()
        assert ("stablehlo.convolution" in text) == (platform == "cuda" and not is_small)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(("size", "stride"), [(4, 2), (3, 1), (3, 2)])
@pytest.mark.usefixtures("float32_products")
def test_the_convolution_for_gpus_equals_xlas(size, stride, channels_first):
    x = jax.random.normal(KEY, (4, 3, 19, 17) if channels_first else (4, 19, 17, 3))
    kernel = jax.random.normal(KEY, (size, size, 3, 5))

    def outcome(convolve):
        y, pull_back = jax.vjp(lambda *both: convolve(*both, stride, channels_first), x, kernel)
        return y, pull_back(jnp.sin(jnp.arange(y.size)).reshape(y.shape))

    assert_close(outcome(convolution.by_slices), outcome(convolution.native), 1e-4)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.usefixtures("float32_products")
def test_a_wide_layer_is_a_dense_one_transposed(batch):
    x, layer = np.random.default_rng(0).normal(size=(batch, 600)), dense.WideDense(7)
    params = layer.init(KEY, x)
    y, pull_back = jax.vjp(layer.apply, params, x)
    kernel, (slopes, along_x) = params["params"]["kernel"], pull_back(y)
    found = y, slopes["params"]["kernel"], along_x
    assert_close(found, (x @ kernel.T, y.T @ x, y @ kernel), 1e-4)


@pytest.mark.usefixtures("float32_products")
def test_a_convolution_takes_channels_first():
    x = jax.random.bits(KEY, (2, 3, 19, 17), jnp.uint8)
    ours, native = fa.networks.Conv(5, 4, 2, 1 / 255, True), nn.Conv(5, (4, 4), 2, "VALID")
    last = jnp.moveaxis(x, 1, -1) / 255
    params = native.init(KEY, last)
    assert_close(ours.apply(params, x), native.apply(params, last))
    assert_close(
        convolution.native(x, params["params"]["kernel"] / 255, 2, True), native.apply(params, last)
    )


@pytest.mark.parametrize(("n", "k", "f"), [(3, 512, 7), (512, 6, 2), (9, 4, 512), (5, 5, 5)])
@pytest.mark.usefixtures("float32_products")
def test_the_fast_product_has_the_gradient_of_a_product(n, k, f):
    rng = np.random.default_rng(0)
    x, w, slope = (rng.normal(size=shape).astype("f4") for shape in ((n, k), (k, f), (n, f)))
    y, pull_back = jax.vjp(products.cpu_matmul, x, w)
    assert_close((y, *pull_back(slope)), (x @ w, slope @ w.T, x.T @ slope), 1e-3)


@pytest.mark.parametrize(
    ("torso", "shape", "actions", "weights"),
    [
        (fa.networks.Nature(), (4, 84, 84), 18, 1_693_362),
        (fa.networks.MinAtar(), (10, 10, 4), 6, 132_566),
    ],
)
@pytest.mark.usefixtures("float32_products")
def test_pixel_networks_have_their_published_sizes_and_take_batches(torso, shape, actions, weights):
    network, obs = fa.Neural(torso), jax.random.bits(KEY, (2, *shape), jnp.uint8)
    params = jax.jit(network.init, static_argnums=2)(KEY, obs[0], actions)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == weights
    assert_close(
        jax.jit(network.batch_values)(params, obs)[1], jax.jit(network.values)(params, obs[1]), 1e-3
    )


def test_a_dueling_head_centres_its_advantages():
    network = fa.Neural(fa.networks.MLP(()), dueling=True)
    params = {
        "torso": {},
        "head": {"kernel": jnp.array([[1.0], [3.0], [10.0]]), "bias": jnp.zeros(3)},
    }
    assert jax.tree.map(jnp.shape, network.init(KEY, jnp.ones(1), 2)) == jax.tree.map(
        jnp.shape, params
    )
    assert network.values(params, jnp.ones(1)).tolist() == [9, 11]


def test_sparse_init_keeps_a_tenth_of_each_units_inputs():
    weights = fa.networks.sparse_init(KEY, (200, 7))
    assert (weights != 0).sum(0).tolist() == [20] * 7
    assert abs(weights).max() <= 200**-0.5


def test_any_flax_module_is_a_torso():
    config = sarsa.Config(fa.Neural(nn.Sequential([nn.Dense(4), nn.relu])))
    state = sarsa.init(config, KEY, np.ones(2), 3)
    assert jax.jit(sarsa.predict)(state, np.ones(2)).shape == (3,)
    with pytest.raises(fa.InputError, match="batch_stats"):
        sarsa.init(
            sarsa.Config(fa.Neural(nn.BatchNorm(use_running_average=False))), KEY, np.ones(2), 3
        )

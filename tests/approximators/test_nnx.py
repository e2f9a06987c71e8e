"""NNX modules in `fa.Neural`: fresh weights for each seed, or a refusal."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jaxrl_fa as fa
from jaxrl_fa.control import q_learning
from jaxrl_fa.runner.planning.fields import describe

OBS = jnp.array([0.5, -1.0, 2.0, 0.25])
KEYS = jax.random.split(jax.random.key(0), 2)


class Net(nnx.Module):
    def __init__(self, width=8, activation=nnx.relu, *, rngs, **options):
        self.layer = nnx.Linear(4, width, rngs=rngs, **options)
        self.activation, self.sizes, self.scale = activation, [4, width], jnp.arange(4.0)

    def __call__(self, x):
        return self.activation(self.layer(x * self.scale))


def weights(module, keys=KEYS):
    network = fa.Neural(module)
    return jax.jit(jax.vmap(lambda key: network.init(key, OBS, 2)["torso"]))(keys)


@pytest.mark.parametrize(
    "give",
    [
        lambda: Net(rngs=nnx.Rngs(0)),
        lambda: Net(rngs=nnx.Rngs(params=42)),
        lambda: lambda rngs: Net(rngs=rngs),
        lambda: functools.partial(Net, 8),
    ],
)
def test_each_seed_has_its_own_weights_and_the_values_are_the_modules(give):
    network = fa.Neural(give())
    assert len({network, fa.Neural(give()), network.replace(head=True)}) == 1
    params = jax.vmap(lambda key: network.init(key, OBS, 2))(KEYS)
    values = jax.vmap(network.values, (0, None))(params, OBS)
    layer = params["torso"]["layer"]
    assert (layer["kernel"][0] != layer["kernel"][1]).all()
    hidden = np.maximum(np.asarray(OBS) * np.arange(4) @ np.asarray(layer["kernel"]), 0)
    expected = np.einsum("sah,sh->sa", params["head"]["kernel"], hidden)
    np.testing.assert_allclose(values, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("initialiser", "mean", "deviation", "largest"),
    [
        (nnx.initializers.lecun_normal(), 0, 0.5, 2 * 0.5 / 0.8796),
        (nnx.initializers.he_uniform(), 0, 0.5**0.5, 1.5**0.5),
        (nnx.initializers.normal(0.01), 0, 0.01, None),
        (nnx.initializers.uniform(3), 1.5, 3 / 12**0.5, 3),
    ],
)
def test_an_instance_is_drawn_again_by_its_own_initialiser(initialiser, mean, deviation, largest):
    module = Net(kernel_init=initialiser, bias_init=nnx.initializers.constant(7), rngs=nnx.Rngs(3))
    layer = weights(module, jax.random.split(KEYS[0], 500))["layer"]
    assert (layer["bias"] == 7).all()
    assert layer["kernel"].mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert layer["kernel"].std() == pytest.approx(deviation, rel=0.02)
    assert largest is None or layer["kernel"].max() == pytest.approx(largest, rel=0.01)


def test_weights_that_were_edited_are_refused_or_kept_on_request():
    module = Net(rngs=nnx.Rngs(0))
    module.layer.kernel[...] = edited = module.layer.kernel[...].at[3, 7].add(1e-4)
    with pytest.raises(fa.InputError, match=r"layer\.kernel.*lambda rngs: Net.*Pretrained"):
        fa.Neural(module)
    np.testing.assert_array_equal(
        weights(fa.networks.Pretrained(module))["layer"]["kernel"], [edited] * 2
    )
    other = fa.networks.Pretrained(Net(rngs=nnx.Rngs(0)))
    assert describe(fa.Neural(other)) != describe(fa.Neural(fa.networks.Pretrained(module)))


class Projection(nnx.Module):
    def __init__(self, rngs):
        self.matrix = rngs.normal((4, 8))

    def __call__(self, x):
        return x @ self.matrix


@pytest.mark.parametrize(
    ("give", "message"),
    [
        (lambda: lambda rngs: Net(rngs=nnx.Rngs(0)), "ignores its rngs"),
        (lambda: Net(rngs=nnx.Rngs(10**6)), "lambda rngs"),
        (lambda: nnx.eval_shape(lambda: Net(rngs=nnx.Rngs(0))), "no concrete weights"),
        (lambda: nnx.BatchNorm(4, rngs=nnx.Rngs(0)), "BatchStat"),
        (lambda: Projection(nnx.Rngs(0)), "matrix is random"),
        (lambda: Projection, "matrix is random"),
        (lambda: lambda: Net(rngs=nnx.Rngs(0)), "function from an nnx.Rngs"),
        (lambda: lambda rngs: fa.networks.MLP(), "gave a MLP"),
        (lambda: fa.networks.MLP, "an instance"),
    ],
)
def test_refusals(give, message):
    with pytest.raises(fa.InputError, match=message):
        fa.Neural(give())


def test_modules_that_differ_are_told_apart_even_if_made_in_a_loop():
    networks = []
    for width, activation in (8, nnx.relu), (8, nnx.tanh), (1, nnx.tanh):
        networks.append(fa.Neural(lambda rngs: Net(width, activation, rngs=rngs)))  # noqa: B023
    assert len(set(networks)) == len({str(describe(network)) for network in networks}) == 3
    assert networks[0].init(KEYS[0], OBS, 2)["torso"]["layer"]["kernel"].shape == (4, 8)


PROGRAM = """
import optax
from flax import nnx
module = nnx.Sequential(nnx.Linear(4, 8, rngs=nnx.Rngs(0)), nnx.relu)
config = q_learning.Config(fa.Neural(module), step_size=optax.linear_schedule(0.01, 0, 30))
fa.sweep(q_learning, config, "CartPole-v1", seeds=2, steps=steps, points=steps // 20, out=out)
"""

FIRST_PROCESS = """
import sys, jax, jaxrl_fa as fa
from jaxrl_fa.control import q_learning
assert "flax.nnx" not in sys.modules
out, steps = sys.argv[1], 20
"""


def test_a_sweep_with_an_nnx_module_and_an_optax_schedule_goes_on_in_a_new_process(tmp_path):
    subprocess.run([sys.executable, "-c", FIRST_PROCESS + PROGRAM, tmp_path], check=True)
    names = {"fa": fa, "q_learning": q_learning, "out": tmp_path, "steps": 40}
    exec(PROGRAM, names)
    load, config = functools.partial(fa.load_state, tmp_path, q_learning), names["config"]
    states = [load(config, "CartPole-v1", seed=seed) for seed in (0, 1)]
    first, second = (state.params["torso"]["layers"]["0"]["kernel"] for state in states)
    assert states[0].step == 40
    assert abs(first - second).mean() > 0.1
    with pytest.raises(fa.InputError, match="step_size"):
        load(config.replace(step_size=optax.linear_schedule(0.01, 0, 31)), "CartPole-v1")

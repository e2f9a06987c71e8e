"""Modules that draw noise. Each multiplies its input by w = 2, and then drops or shifts it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxrl_fa as fa

OBS = jnp.array([1.0, 2.0, 3.0])
KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 400)


class Linen(nn.Module):
    kind: str

    @nn.compact
    def __call__(self, x):
        x = x * self.param("w", lambda _: jnp.full(x.shape[1:], 2.0))
        if self.kind == "required" or (self.kind == "optional" and self.has_rng("mine")):
            return x + jax.random.normal(self.make_rng("mine"), x.shape)
        if self.kind == "unsaid":
            return nn.Dropout(0.5)(x)
        return nn.Dropout(0.5, deterministic=self.kind != "dropout")(x)


class Nnx(nnx.Module):
    def __init__(self, kind, rngs):
        self.kind, self.w = kind, nnx.Param(jnp.full(3, 2.0))
        self.dropout = nnx.Dropout(0.5 * (kind == "dropout"), rngs=rngs)
        self.stream = rngs.mine.fork()

    def __call__(self, x, rngs=None):
        x = self.dropout(x * self.w)
        if self.kind == "required" or (self.kind == "optional" and rngs is not None):
            return x + rngs.mine.normal(x.shape)
        return x + self.stream.normal(x.shape) if self.kind == "stored" else x


MODULES = {
    "linen dropout": lambda: Linen("dropout"),
    "linen unsaid dropout": lambda: Linen("unsaid"),
    "linen jitted dropout": lambda: nn.jit(Linen)("dropout"),
    "linen optional": lambda: Linen("optional"),
    "linen jitted optional": lambda: nn.jit(Linen)("optional"),
    "linen required": lambda: Linen("required"),
    "nnx dropout": lambda: Nnx("dropout", nnx.Rngs(0)),
    "nnx sequential dropout": lambda: nnx.Sequential(
        Nnx("none", nnx.Rngs(0)), nnx.relu, nnx.Dropout(0.5)
    ),
    "nnx optional": lambda: lambda rngs: Nnx("optional", rngs),
    "nnx required": lambda: Nnx("required", nnx.Rngs(0)),
    "nnx stored, required": lambda: Nnx("stored", nnx.Rngs(0)),
}


@pytest.mark.parametrize("name", MODULES)
def test_noise_comes_with_a_key_and_only_then(name):
    network = fa.Neural(MODULES[name](), head=False)
    assert network.draws_noise(OBS)
    params = network.init(KEY, OBS, 3)

    def draw(key):
        noisy = network.with_noise(params, key)
        return network.values(noisy, OBS), network.gradient(noisy, OBS, 2)

    (values, gradient), quiet = jax.jit(
        lambda: (jax.vmap(draw)(KEYS), network.values(params, OBS))
    )()
    assert jax.tree.structure(gradient) == jax.tree.structure(params)
    slope = jax.tree.leaves(gradient)[0][:, 2]
    if "dropout" in name:
        kept = np.asarray(values) != 0
        assert kept.mean() == pytest.approx(0.5, abs=0.06)
        np.testing.assert_allclose(values, kept * [4, 8, 12])
        np.testing.assert_allclose(slope, kept[:, 2] * 6)
    else:
        assert np.std(values - 2 * OBS) == pytest.approx(1, abs=0.1)
        np.testing.assert_allclose(slope, 3)
    # Three standard errors of a mean of 32 draws.
    np.testing.assert_allclose(quiet, [2, 4, 6], atol=3 / 32**0.5 if "required" in name else 0)


def test_modules_without_noise_say_so():
    for module in Linen("none"), nn.jit(Linen)("none"), Nnx("none", nnx.Rngs(0)), fa.networks.MLP():
        assert not fa.Masked(fa.Neural(module), lambda obs: obs > 0).draws_noise(OBS)
    assert not fa.ActionInput(fa.Linear(fa.features.Identity()), 2).draws_noise(OBS)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: inner,
        lambda inner: fa.Masked(inner, lambda obs: jnp.ones(2, bool)),
        lambda inner: fa.ActionInput(inner, 2),
        lambda inner: fa.Afterstates(inner, lambda obs, action: (obs + action, 1.0), 2),
    ],
)
def test_every_method_sees_the_same_draw_through_any_wrapper(wrap, float32_products):
    network = wrap(fa.Neural(Linen("dropout")))
    assert network.draws_noise(OBS)
    obs, actions = jnp.stack([OBS, -OBS]), jnp.array([1, 0])

    @jax.jit
    def compute():
        params = network.init(KEY, OBS, 2)
        noisy = network.with_noise(params, KEY)

        def each(w):
            rows = [network.values(network.with_noise(w, KEY), x) for x in obs]
            return jnp.stack([rows[0][1], rows[1][0]])

        pairs = [
            (network.value(noisy, OBS, 1), each(params)[0]),
            (network.batch_values(noisy, obs)[1, 0], each(params)[1]),
            (network.batch_value(noisy, obs, actions), each(params)),
            (network.gradient(noisy, OBS, 1), jax.grad(lambda w: each(w)[0])(params)),
            (
                network.loss_gradient(noisy, obs, actions, lambda v: v @ v),
                jax.grad(lambda w: each(w) @ each(w))(params),
            ),
        ]
        return pairs, network.value(params, OBS, 1)

    pairs, quiet = compute()
    assert quiet != pairs[0][0]
    for found, expected in pairs:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)

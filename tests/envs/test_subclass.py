"""Subclasses of `Env`: their defaults, their time limit, and their discount and extras."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.envs import Outcome
from tests.support import KEY, sweep

IDLE = types.SimpleNamespace(
    init=lambda config, key, obs: 0.0, update=lambda n, t: n, predict=lambda n, obs: n
)


class Line(fa.envs.Env):
    """Three steps that each pay 1. The first has the given discount."""

    num_actions = 1

    def __init__(self, first=0.5):
        self.first = first

    def reset(self, key):
        return 0, 0

    def step(self, key, n, action):
        discount = jnp.where(n == 0, self.first, 1)
        return Outcome(n + 1, n + 1, 1, n == 2, discount=discount, extras={"n": n, "one": 1.0})


def variant(**members):
    return type("Variant", (Line,), members)()


def test_defaults_and_what_overrides_them():
    env = fa.envs.make(Line(first=0.25))
    assert (env.name, env.max_steps, env.protocol) == ("Line", None, {"first": 0.25})
    assert env.first == 0.25
    assert fa.envs.make(env) is env
    env = fa.envs.make(variant(name="Mine", protocol={"a": 1}, max_steps=2, bounds=([0], [3])))
    assert (env.name, env.protocol, env.high) == ("Mine", {"a": 1, "max_steps": 2}, (3,))


def test_discount_and_extras_reach_a_data_set():
    data = fa.collect(Line(), KEY, 4)
    assert data.discount.tolist() == [0.5, 1, 1, 0.5]
    assert {k: x.tolist() for k, x in data.extras.items()} == {"n": [0, 1, 2, 0], "one": [1] * 4}


def test_a_sweep_has_the_discount_the_extras_and_the_time_limit():
    summing = types.SimpleNamespace(**vars(IDLE) | {"update": lambda n, t: n + t.discount})
    options = {"track": {"n": lambda _, t: t.extras["n"]}, "measure": {"sum": lambda n: n}}
    results = sweep(summing, (), variant(max_steps=2), episodes=2, **options).isel(seed=0)
    assert results.episode_return.values.tolist() == [2, 2]
    assert results.n.values.tolist() == [0.5, 0.5]
    assert results["sum"].values.tolist() == [1.5, 3]


def test_gymnaxs_discount_is_not_taken():
    data = jax.eval_shape(lambda: fa.collect("CartPole-v1", KEY, 2))
    assert (data.discount, data.extras) == (None, None)


def test_rollouts_take_the_discount_and_run_past_the_limit():
    truth = fa.exact.Rollouts(variant(max_steps=2), gamma=0.8, states=2, rollouts=2, spacing=1)
    assert truth.observations.tolist() == [0, 1]
    np.testing.assert_allclose(truth.values, [1 + 0.8 * 0.5 * 1.8, 1.8], rtol=1e-6)


def test_rollouts_refuse_a_discount_that_is_no_fraction():
    with pytest.raises(fa.InputError, match="Line gave a discount that is not between 0 and 1"):
        fa.exact.Rollouts(Line(first=-1), gamma=1, states=1, rollouts=2, spacing=1)


def test_a_subclass_around_a_finite_mdp_has_no_exact_answers():
    with pytest.raises(fa.InputError, match="Variant is not a FiniteMDP"):
        fa.exact.Problem(variant(gymnax=fa.envs.FiniteMDP([[1]], [1])), gamma=0.5)


def test_the_limit_restarts_an_environment_that_resets_itself():
    env = variant(max_steps=2, resets_itself=True, restart=lambda self, key, n: (n, n))
    data = fa.collect(env, KEY, 4)
    assert (data.obs.tolist(), data.truncated.tolist()) == ([0, 1, 0, 1], [False, True] * 2)


def stepping(*fields, **named):
    return variant(step=lambda *_: Outcome(*fields, **named))


class NoActions(fa.envs.Env):
    reset, step = Line.reset, Line.step


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Line, r"needs an instance: write Line\(...\)"),
        (NoActions(), "NoActions must set num_actions"),
        (variant(max_steps=0), "Variant.max_steps must be a whole number"),
        (variant(reset=lambda *_: 0), r"reset must return a pair: \(state, obs\)"),
        (variant(step=lambda *_: (0, 0, 1, False)), "must return a fa.envs.Outcome, not a tuple"),
        (stepping(0.5, 0, 1, False), "gives state as float32.., but reset gives int32"),
        (stepping(0, [0, 1], 1, False), r"gives obs as int32\[2\], but reset gives int32\[\]"),
        (stepping({"n": 0}, 0, 1, False), "gives state as PyTreeDef"),
        (stepping(0, 0, [1, 2], False), "reward of Variant.step must be one value"),
        (stepping(0, 0, 1, False, extras=1), "extras of Variant.step must be a dict"),
    ],
)
def test_refusals(env, message):
    with pytest.raises(fa.InputError, match=message):
        jax.eval_shape(lambda: fa.collect(env, KEY, 1))


@pytest.mark.parametrize("x64", [False, True])
def test_a_state_may_hold_a_key_and_python_numbers(x64):
    def step(self, key, state, action):
        state = {"key": jax.random.fold_in(state["key"], 1), "n": state["n"] + action, "x": 1}
        return Outcome(state, [state["n"], 0.5], 0, False)

    start = {"key": KEY, "n": 0, "x": 0.0}
    env = variant(reset=lambda self, key: (start, [0.0, 0.0]), step=step, max_steps=2)
    with jax.enable_x64(x64):
        obs = jax.eval_shape(lambda: fa.collect(env, KEY, 3)).obs
    assert (obs.shape, obs.dtype) == ((3, 2), np.float64 if x64 else np.float32)

"""`low` and `high` hold what is observed, or default features do without them."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers import purerl

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa
from tests.envs.test_adapter import Mapped, Walk
from tests.envs.test_envs import OFFLINE
from tests.support import KEY

CHANGED = [
    ("BernoulliBandit-misc", {"max_steps": 300}),
    ("GaussianBandit-misc", {"max_steps": 300, "mean_mu": 20.0}),
    ("MetaMaze-misc", {"punishment": -2.0, "normalize_time": True}),
    ("MemoryChain-bsuite", {"num_bits": 4}),
]


def has_default_tiles(env):
    features = getattr(fa.presets.config(sarsa, env).approximator, "features", None)
    return isinstance(features, fa.features.TileCoding)


@pytest.mark.parametrize(("name", "options"), [(name, {}) for name in OFFLINE] + CHANGED, ids=str)
@pytest.mark.optimised
def test_observations_stay_within_the_bounds(name, options):
    env = fa.envs.make(name, **options)
    if env.bounds is None:
        assert isinstance(env.gymnax.observation_space(env.params), spaces.Discrete)
        return
    play = jax.jit(lambda: fa.collect(env, KEY, 3000, lambda key, _: env.action_space.sample(key)))
    obs = np.reshape(play().obs, (3000, -1))
    assert (obs >= np.float32(env.low)).all()
    assert (obs <= np.float32(env.high)).all()
    assert all(abs(x) < 1000 or np.isinf(x) for x in env.low + env.high)


@pytest.mark.parametrize(
    "wrap",
    [
        purerl.LogWrapper,
        lambda env: purerl.FlattenObservationWrapper(purerl.StickyActionWrapper(env)),
        lambda env: Mapped(env, lambda obs: obs),
        lambda env: type("Mine", (type(env),), {})(),
    ],
    ids=["log", "flatten", "own", "subclass"],
)
def test_cartpole_keeps_its_bounds_inside_what_leaves_its_observations_alone(wrap):
    env = fa.envs.make(wrap(gymnax.make("CartPole-v1")[0]))
    assert env.high == pytest.approx((2.4, 3, np.radians(12), 3.5))
    assert has_default_tiles(env)


@pytest.mark.parametrize(
    "build",
    [
        lambda: fa.envs.make(Mapped(gymnax.make("MountainCar-v0")[0])),
        lambda: fa.envs.make(Mapped(gymnax.make("MountainCar-v0")[0], lambda obs: obs / 100)),
        lambda: fa.envs.make(Walk(), max_steps=50),
        lambda: fa.envs.make("CartPole-v1", force_mag=300.0),
    ],
    ids=["shifted", "shrunk", "misdeclared", "other physics"],
)
def test_bounds_that_describe_other_observations_are_not_used(build):
    env = build()
    assert not has_default_tiles(env)
    with pytest.raises(fa.InputError, match="observation_space"):
        _ = env.low


def test_a_wrappers_own_bounds_are_used():
    class Declared(Mapped):
        def observation_space(self, params):
            return spaces.Box(100.0, 110.0, (1,))

    env = fa.envs.make(Declared(Walk()))
    assert (env.low, env.high, has_default_tiles(env)) == ((100,), (110,), True)


def test_states_that_a_wrapper_encodes_get_no_table():
    env = Mapped(gymnax.make("FrozenLake-misc")[0], lambda obs: jax.nn.one_hot(obs, 16))
    state = fa.train(sarsa, fa.presets.config(sarsa, env), env, steps=10)
    assert sarsa.predict(state, jnp.eye(16)[0]).shape == (4,)

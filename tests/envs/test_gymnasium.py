"""Gymnasium environments against Gymnasium's own loop."""

import functools
import pickle

import gymnasium
import jax
import numpy as np
import psutil
import pytest

import jaxrl_fa as fa
from jaxrl_fa._numerics import randomness
from jaxrl_fa.control import q_learning
from jaxrl_fa.envs.adapters.gym import saving
from jaxrl_fa.envs.hosted.pool import POOL
from tests.envs.gym_tasks import Dials, Walk
from tests.support import KEY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def workers():
    """They would otherwise start anew for each call."""
    POOL.stop()
    before = psutil.Process().children()
    with POOL.in_use():
        yield
    assert psutil.Process().children() == before


def assert_as_in_its_own_loop(data, env, action_of=int):
    """The seed is that of `fa.collect(..., KEY, ...)`."""
    obs, info = env.reset(seed=int(randomness.bits(jax.random.split(KEY, 4)[0], 1)[0]) // 2)
    data = jax.device_get(data)

    def check(ours, obs, info):
        if isinstance(ours, fa.MaskedObs):
            np.testing.assert_array_equal(ours.legal, info["action_mask"])
        np.testing.assert_array_equal(getattr(ours, "obs", ours), np.float32(obs))

    for i in range(len(data.reward)):
        t = jax.tree.map(lambda x, i=i: x[i], data)
        check(t.obs, obs, info)
        obs, reward, terminated, truncated, info = env.step(action_of(t.action))
        check(t.next_obs, obs, info)
        assert (t.reward, t.terminated, t.truncated) == (np.float32(reward), terminated, truncated)
        if terminated or truncated:
            obs, info = env.reset()


@pytest.mark.parametrize(
    ("name", "limit", "steps"), [("LunarLander-v3", 90, 900), ("Taxi-v4", 150, 9000)]
)
def test_transitions_equal_those_of_gymnasiums_loop(name, limit, steps):
    data = fa.collect(fa.envs.make(f"Gymnasium/{name.lower()}", max_steps=limit), KEY, steps)
    assert (data.terminated.any(), data.truncated.any()) == (True, True)
    assert isinstance(data.obs, fa.MaskedObs) == (name == "Taxi-v4")
    assert_as_in_its_own_loop(data, gymnasium.make(name, max_episode_steps=limit))


def test_a_named_environments_limit_can_be_removed():
    assert fa.envs.make("gymnasium/Taxi-v4", max_steps="None").max_steps is None


def test_a_tuple_of_numbers_is_a_vector():
    env = fa.envs.make("gymnasium/Blackjack-v1", natural=True)
    assert (env.low, env.high, env.protocol["natural"]) == ((0, 0, 0), (31, 10, 1), True)
    assert_as_in_its_own_loop(
        fa.collect(env, KEY, 50), gymnasium.make("Blackjack-v1", natural=True)
    )


def test_real_valued_actions_and_wrappers_around_an_instance():
    def build():
        env = gymnasium.make("Pendulum-v1", max_episode_steps=7)
        return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 100)

    env = fa.envs.make(build())
    assert (env.max_steps, env.protocol["wrappers"]) == (7, ["TransformReward"])
    data = fa.collect(env, KEY, 20, lambda key, _: env.action_space.sample(key))
    assert_as_in_its_own_loop(data, build(), np.asarray)


@pytest.mark.parametrize("given", [Walk, Walk(), "tests.envs.gym_tasks:Walk"], ids=str)
def test_actions_start_where_the_space_does_and_a_reused_array_is_copied(given):
    data = fa.collect(fa.envs.make(given, max_steps=8), KEY, 60)
    own = gymnasium.wrappers.TimeLimit(Walk(), 8)
    assert_as_in_its_own_loop(data, own, lambda action: action - 1)


def test_a_name_that_the_script_registered_reaches_the_workers(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Walk-v0", Walk, kwargs={"length": 2})
    monkeypatch.setitem(gymnasium.registry, "Walk-v0", spec)
    for env in "gymnasium/Walk-v0", lambda: gymnasium.make("Walk-v0"):
        assert fa.collect(env, KEY, 4, lambda obs: 1).truncated.tolist() == [False, True] * 2


def test_an_attribute_set_on_an_instance_reaches_its_copies():
    lander = gymnasium.make("LunarLander-v3")  # its own pickle would drop the change
    lander.unwrapped.gravity = -1.0
    assert_as_in_its_own_loop(fa.collect(lander, KEY, 10), lander)


def test_nested_observations_and_joint_actions_with_masks():
    data = jax.device_get(fa.collect(Dials, KEY, 100))
    assert data.obs.legal[0].tolist() == [True, False, True] * 2
    assert set(data.action.tolist()) == {0, 2, 3, 5}
    first, second = data.next_obs.obs["z"]
    np.testing.assert_array_equal([first - 5, second[:, 0] + 1], np.divmod(data.action, 3))
    assert data.obs.obs["a"][0].tolist() == [1, 0]
    assert sorted(jax.eval_shape(fa.envs.make(Dials, masks=False).reset, KEY)[1]) == ["a", "z"]


def test_agents_side_by_side_each_get_their_own_episodes_from_one_key():
    def agent(action):
        config = q_learning.Config(fa.Linear(lambda obs: obs[:1] * 0 + 1))
        state = q_learning.init(config, KEY, np.zeros(4), 3)
        return state.replace(params=state.params.at[action].set(1))

    def by_hand(key, action):
        env, total, done = Walk(), 0, False
        env.reset(seed=int(randomness.bits(jax.random.split(key)[0], 1)[0]) // 2)
        while not done:
            _, reward, terminated, truncated, _ = env.step(action - 1)
            total, done = total + reward, terminated or truncated
        return total

    evaluate = functools.partial(fa.evaluate, q_learning, env=Walk, key=KEY, episodes=4)
    returns = jax.jit(jax.vmap(lambda action: evaluate(agent(action))))(np.arange(3))
    expected = [[by_hand(key, action) for key in jax.random.split(KEY, 4)] for action in range(3)]
    np.testing.assert_allclose(returns, expected, rtol=1e-5, atol=1e-5)


def test_a_state_is_never_stepped_in_two_ways():
    env = fa.envs.make(Walk)
    step = jax.jit(env.step)
    state = step(KEY, env.reset(KEY)[0], 1).state
    assert step(KEY, state, 0).reward == step(KEY, state, 0).reward
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="cannot go back"):
        jax.block_until_ready(step(KEY, state, 2))


def with_spaces(**spaces):
    return type("Odd", (Walk,), spaces)


class Inside(fa.envs.Env):
    num_actions = 3

    def reset(self, key):
        return fa.envs.make(Walk).reset(key)

    def step(self, key, state, action):
        return fa.envs.make(Walk).step(key, state, action)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fa.envs.make("LunarLander-v3"), "write 'gymnasium/LunarLander-v3'"),
        (lambda: fa.envs.make("gymnasium/Taxi"), "did you mean 'Taxi-v4'"),
        (lambda: fa.envs.make("gymnasium/Taxi-v4", rain=True), "rain"),
        (lambda: fa.envs.make(Walk, lenght=3), "lenght"),
        (lambda: fa.envs.make("tests.envs.gym_tasks:Run"), "cannot find .*Run"),
        (lambda: fa.envs.make(Walk(locked=True)), "give a function that builds it"),
        (lambda: fa.envs.make(gymnasium.make("Taxi-v4"), max_steps=5), "TimeLimit already"),
        (lambda: fa.envs.make(gymnasium.make_vec("CartPole-v1")), "num_envs"),
        (lambda: fa.envs.make(with_spaces(observation_space=gymnasium.spaces.Text(3))), "fixed"),
        (
            lambda: fa.envs.make(with_spaces(action_space=gymnasium.spaces.MultiBinary(40))),
            "1,099,511,627,776 joint actions",
        ),
        (lambda: fa.exact.Rollouts(Walk, 0.9, "uniform"), "many times from one state"),
        (lambda: jax.eval_shape(fa.envs.make(Inside()).reset, KEY), "gymnasium.Wrapper"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(fa.InputError, match=message):
        call()


def test_a_saved_state_reaches_wrappers_and_the_closures_that_read_them():
    def build(seed):
        walk = Walk(length=99)
        paid = gymnasium.wrappers.TransformReward(walk, lambda _: walk.obs[0])
        env = gymnasium.wrappers.NormalizeObservation(paid)
        env.reset(seed=seed)
        return env

    played, fresh = build(1), build(2)
    for _ in range(5):
        played.step(0)
    assert saving.load(fresh, saving.save(played))
    np.testing.assert_equal(fresh.step(1), played.step(1))


def test_a_saved_state_can_name_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "file"), "w")

    assert not saving.load(Walk(), pickle.dumps(Touch()))
    assert not (tmp_path / "file").exists()
    assert saving.save(gymnasium.make("LunarLander-v3")) is None

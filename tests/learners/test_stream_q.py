"""What stream Q's network is given, and where its trace is cut."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import stream_q
from jaxrl_fa.envs.base import Env, Outcome
from tests.support import KEY, assert_close, feed, step, sweep


class Torso(nn.Module):
    """The streaming network, on what `read` makes of the observation."""

    read: object

    @nn.compact
    def __call__(self, obs):
        return fa.networks.Streaming()(self.read(obs))


def config(read=lambda obs: obs, **settings):
    return stream_q.Config(fa.Neural(Torso(read), head_init=fa.networks.sparse_init), **settings)


def after_seeing(observations, read=lambda obs: obs):
    state = stream_q.init(config(read), KEY, observations[0], 2)
    return feed(stream_q, state, [step(obs, 0, obs) for obs in observations])


def test_each_observation_that_is_acted_on_counts_once():
    steps = [step([8.0], 0, [1.0]), step([1.0], 0, [99.0], "terminated")]
    steps += [step([6.0], 0, [5.0]), step([5.0], 0, [99.0], "truncated")]
    moments = feed(stream_q, stream_q.init(config(), KEY, [0.0], 2), steps).obs_moments
    assert_close((moments.count, moments.mean, moments.variance), (4, [5], [6.5]))


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_a_new_value_of_a_constant_input_is_as_large_as_if_it_were_counted(count):
    state = stream_q.init(config(), KEY, [0.0], 2)
    state = feed(stream_q, state, [step([3.0], 0, [3.0])] * count)
    column = np.array([3.0] * count + [500.0])
    expected = (500 - column.mean()) / column.std() if count else 0
    assert state.seen_as(jnp.array([500.0])) == pytest.approx(expected)


class Cue(Env):
    """The first of an episode's two observations shows the action that pays. Others are 0 there."""

    name, num_actions, max_steps, protocol = "Cue", 2, 2, {}

    def reset(self, key):
        cue = jax.random.bernoulli(key).astype(int)
        return (cue, jnp.zeros((), int)), jnp.array([cue, 1 - cue, 0.0])

    def step(self, key, state, action):
        cue, time = state
        reward = ((time == 0) & (action == cue)).astype(float)
        obs = jnp.array([0, 0, 1.0])
        return Outcome((cue, time + 1), obs, reward, time == 1, jnp.zeros((), bool))


def test_an_input_that_is_set_only_at_the_start_is_scaled_and_learnt_from():
    settings = config(epsilon=fa.schedules.Linear(1, 0, 2000))
    state = fa.train(stream_q, settings, Cue(), steps=4000)
    # It is 1 in a quarter of the observations, which is √3 deviations above its mean.
    assert state.seen_as(jnp.array([1.0, 0, 0]))[0] == pytest.approx(3**0.5, rel=0.05)
    results = sweep(stream_q, settings, Cue(), seeds=8, steps=4000, points=4)
    assert results.episode_return[:, -1].min() > 0.95


LOOKUPS = {
    "one-hot": lambda number: jax.nn.one_hot(number, 4),
    "embedding": lambda number: nn.Embed(4, 16)(number),
}


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_numbered_states_are_learnt(lookup):
    # Each of 20 steps leads to any of four states, and pays 1 for the parity of the state.
    pays = np.eye(2)[[0, 1, 0, 1]]
    env = fa.envs.make(fa.envs.FiniteMDP(np.full((4, 2, 4), 0.25), pays), max_steps=20)
    settings = config(LOOKUPS[lookup], gamma=0.5, epsilon=fa.schedules.Linear(1, 0, 3000))
    results = sweep(stream_q, settings, env, seeds=8, steps=5000, points=5)
    assert results.episode_return[:, -1].min() == 20


@pytest.mark.parametrize(
    ("read", "values"),
    [
        (LOOKUPS["one-hot"], np.uint8([1, 3])),
        (LOOKUPS["embedding"], np.int32([[[0, 1], [2, 3]], [[1, 1], [0, 3]]])),
        (lambda x: LOOKUPS["embedding"](x.astype(int)), np.float32([0, 2])),
        (lambda x: jnp.eye(4)[x], np.int32([1, 3])),
        (lambda x: (jax.nn.one_hot(x // 2, 2), x / 4), np.int32([1, 3])),
        (lambda x: jnp.where(x, 1.0, -1.0), np.array([[True, False], [True, True]])),
    ],
    ids=["byte", "board", "float", "index", "label and amount at once", "mask"],
)
def test_labels_reach_the_network_unchanged(read, values):
    seen = after_seeing(values, read).seen_as(jnp.asarray(values[1]))
    np.testing.assert_array_equal(seen, values[1], strict=True)


def test_amounts_of_any_type_are_standardised_beside_a_label():
    def obs(cell, amount, is_on):
        return {
            "cell": np.int32(cell),
            "count": np.int32(amount),
            "pixels": np.full((2, 2), amount, np.uint8),
            "planes": np.full((2, 2), is_on),
            "speed": np.float32([amount]),
        }

    low, high = obs(3, 10, False), obs(2, 250, True)
    state = after_seeing([low, high], lambda x: x | {"cell": nn.Embed(4, 2)(x["cell"])})
    for given, cell, amount in (low, 3, -1), (high, 2, 1):
        assert_close(state.seen_as(given), dict.fromkeys(given, amount) | {"cell": cell})


def test_the_trace_is_cut_after_an_exploratory_step():
    values = fa.Linear(fa.features.OneHot(3), [[0, 0, 0], [0, -1, 0]])
    settings = stream_q.Config(values, gamma=1, lam=1, step_size=0.01, scale_rewards=False)
    steps = [step(0, 0, 1), step(1, 4, 2, action=1), step(2, 3, 0, "terminated")]
    state = feed(stream_q, stream_q.init(settings, KEY, 0, 2), steps[:2])
    # The exploratory step's error of 5 reaches the first state. The next step's reaches neither.
    assert_close(state.params, np.array([[0.05, 0, 0], [0, -0.95, 0]]))
    state = stream_q.update(state, steps[2])
    assert_close(state.params, np.array([[0.05, 0, 0.03], [0, -0.95, 0]]))

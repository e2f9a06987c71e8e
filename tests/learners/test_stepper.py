"""A `Stepper` gives what the learner's own functions give."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning, recurrent_pqn, sarsa_lambda
from jaxrl_fa.prediction import td0

KEY = jax.random.key(0)


def table(epsilon=0.0):
    config = q_learning.Config(fa.Linear(fa.features.OneHot(3)), step_size=0.5, epsilon=epsilon)
    return q_learning.init(config, KEY, 0, num_actions=2)


def step(**changes):
    fields = {"obs": 0, "action": 1, "reward": 4, "next_obs": 1}
    return fa.Transition(**fields | changes, terminated=True, truncated=False)


def numbers(state):
    is_key = lambda x: jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)  # noqa: E731
    return [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(state)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (sarsa_lambda, {}),
        (dqn, {"learning_starts": 4, "replay_capacity": 2000}),
        (recurrent_pqn, {"num_envs": 1, "rollout_steps": 8, "minibatches": 1}),
    ],
    ids=["sarsa_lambda", "dqn", "recurrent_pqn"],
)
def test_it_learns_as_the_plain_update_does(learner, settings):
    data = jax.device_get(fa.collect("CartPole-v1", KEY, 40))
    data = data.replace(next_action=np.roll(data.action, -1))
    state = learner.init(fa.presets.config(learner, "CartPole-v1", **settings), KEY, data.obs[0], 2)
    agent = fa.Stepper(learner, state, KEY)
    for row in range(40):
        transition = jax.tree.map(lambda x, row=row: x[row], data)
        assert agent.act(transition.obs) in (0, 1)
        agent.update(transition)
        state = learner.update(state, transition)
    for got, wanted in zip(numbers(agent.state), numbers(state), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_each_call_sees_every_update_before_it_and_states_stay_usable():
    first = table()
    agent = fa.Stepper(q_learning, first, KEY)
    agent.update(step())
    second = agent.state
    agent.update(step())
    agent.update(step())
    assert agent.predict([0, 1]).tolist() == [[0, 3.5], [0, 0]]
    assert [q_learning.predict(state, 0)[1] for state in (first, second)] == [0, 2]


def test_each_action_has_a_key_of_its_own():
    def actions(seed):
        agent = fa.Stepper(q_learning, table(epsilon=1), jax.random.key(seed))
        return [int(agent.act(0)) for _ in range(400)]

    assert actions(0) == actions(0) != actions(1)
    assert 150 < sum(actions(0)) < 250


def test_an_array_that_the_environment_reuses_is_read_in_time():
    config = td0.Config(fa.Linear(fa.features.Identity()), step_size=1)
    obs = np.array([1, 0], np.float32)
    agent = fa.Stepper(td0, td0.init(config, KEY, obs))
    agent.update(step(obs=obs, next_obs=obs))
    obs[:] = 0, 1
    assert agent.state.params.tolist() == [4, 0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"reward": np.nan}, "reward is a NaN"),
        ({"obs": 7}, "out of range"),
        ({"action": 2}, "0 to 1"),
    ],
)
def test_a_bad_transition_is_refused_and_nothing_is_lost(fault, message):
    agent = fa.Stepper(q_learning, table(), KEY)
    agent.update(step())
    agent.update(step(**fault))
    with pytest.raises(fa.InputError, match=message):
        agent.act(0)
    assert agent.predict(0).tolist() == [0, 2]
    assert agent.state.step == 1


def test_a_bad_observation_is_refused_and_the_update_before_it_is_kept():
    agent = fa.Stepper(q_learning, table(), KEY)
    for obs in 7, 2**32, np.int64(2**32):
        agent.update(step())
        with pytest.raises(fa.InputError, match="out of range"):
            agent.act(obs)
    assert agent.predict(0).tolist() == [0, 3.5]

    config, x = td0.Config(fa.Linear(fa.features.Identity()), step_size=1), np.ones(1)
    agent = fa.Stepper(td0, td0.init(config, KEY, x))
    agent.update(step(obs=x, next_obs=x))
    with pytest.raises(fa.InputError, match="2 features"):
        agent.predict(np.ones(2))
    assert agent.predict(x) == 4


def test_float64_stays_whole():
    with jax.enable_x64(True):
        agent = fa.Stepper(q_learning, table(), KEY)
        agent.update(step(reward=1 + 2.0**-40))
        assert agent.predict(0)[1] == 0.5 + 2.0**-41


def test_a_users_learner_works_unless_it_changes_its_states_type():
    counter = types.SimpleNamespace(update=lambda n, t: n + t.reward, predict=lambda n, obs: n)
    agent = fa.Stepper(counter, 1.0)
    agent.update(step(reward=0.5))
    assert agent.predict(0) == 1.5
    agent = fa.Stepper(counter, jnp.int32(1))
    agent.update(step(reward=0.5))
    with pytest.raises(fa.InputError, match=r"from int32.* into float32"):
        agent.predict(0)


def test_acting_needs_a_controller_and_a_key():
    with pytest.raises(fa.InputError, match="needs a key"):
        fa.Stepper(q_learning, table()).act(0)
    with pytest.raises(fa.InputError, match="no actions"):
        fa.Stepper(td0, table(), KEY).act(0)

"""An agent is not scored on a task that it does not fit."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import q_learning
from jaxrl_fa.prediction import td0
from tests.support import KEY, car_tiles, sweep

CHAIN = fa.envs.FiniteMDP(np.eye(4)[[1, 2, 3, 3]], [1, 1, 1, 0], start=np.eye(4)[0], terminal=[3])


def agent(approximator, obs, actions):
    return q_learning.init(q_learning.Config(approximator), KEY, obs, actions)


@pytest.mark.parametrize("actions", [2, 6])
def test_another_number_of_actions_is_refused(actions):
    with pytest.raises(fa.InputError, match=f"has {actions} actions, but MountainCar-v0 has 3"):
        fa.evaluate(q_learning, agent(car_tiles(), [0.0, 0.0], actions), "MountainCar-v0", KEY)


def test_a_users_learner_is_checked_too():
    mine = types.SimpleNamespace(act=None, predict=lambda state, obs: state)
    with pytest.raises(fa.InputError, match="has 6 actions"):
        fa.evaluate(mine, jnp.zeros(6), "MountainCar-v0", KEY)


def test_other_observations_are_refused():
    state = agent(fa.Neural(fa.networks.MLP()), [0.0, 0.0], 3)
    with pytest.raises(fa.InputError, match=r"shapes \[\(2,\)\], but Acrobot-v1 gives \[\(6,\)\]"):
        fa.evaluate(q_learning, state, "Acrobot-v1", KEY)


def test_a_later_state_outside_the_table_is_refused():
    def score(states):
        state = agent(fa.Linear(fa.features.OneHot(states)), 0, 1)
        return fa.evaluate(q_learning, state, CHAIN, KEY, episodes=2)

    assert score(3).tolist() == [3, 3]
    with pytest.raises(fa.InputError, match="out of range"):
        score(2)
    assert np.isnan(jax.jit(lambda: score(2))()).all()


def test_a_policy_that_gives_an_unknown_action_is_refused():
    def policy(key, obs):
        return jnp.int32(3)

    for call in (
        lambda: sweep(td0, td0.Config(car_tiles()), "MountainCar-v0", steps=5, policy=policy),
        lambda: fa.collect("MountainCar-v0", KEY, 5, policy),
    ):
        with pytest.raises(fa.InputError, match="policy gave an unknown action"):
            call()

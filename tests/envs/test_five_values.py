"""Environments and wrappers whose `step` gives (obs, state, reward, done, info)."""

import functools

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import spaces
from gymnax.wrappers.compat import LegacyStepAPIWrapper

import jaxrl_fa as fa
from jaxrl_fa.control import pqn
from tests.envs.test_adapter import OldWalk, Track
from tests.support import KEY, assert_close, sweep


@struct.dataclass
class Rules:
    max_timesteps: int = 4
    goal: float = 1e9


class Stroll:
    """From 0, action a moves on by a + 1 and pays 1, until the goal. It never resets itself."""

    name, default_params = "Stroll", Rules()

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0.0, 20.0, (1,))

    def reset_env(self, key, params):
        return jnp.zeros(1), {"x": jnp.zeros(1), "turns": jnp.int32(0)}

    def step_env(self, key, state, action, params):
        state = {"x": state["x"] + action + 1, "turns": state["turns"] + 1}
        done = (state["x"][0] >= params.goal) | (state["turns"] >= self.limit(params))
        return state["x"], state, 1.0, done, {}

    def limit(self, params):
        return params.max_timesteps

    def reset(self, key, params):
        return self.reset_env(key, params)

    def step(self, key, state, action, params):
        return self.step_env(key, state, action, params)


class Resetting(Stroll):
    @functools.partial(jax.jit, static_argnums=0)
    def step(self, key, state, action, params):
        *going_on, reward, done, info = self.step_env(key, state, action, params)
        return *pick(done, self.reset_env(key, params), tuple(going_on)), reward, done, info


class Private(Resetting):
    """As in popgym-arcade: the limit is an attribute, and nothing reads that of the parameters."""

    default_params = Track(max_steps_in_episode=1)

    def __init__(self):
        self.max_steps_in_episode = 4

    def limit(self, params):
        return self.max_steps_in_episode


def pick(condition, a, b):
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), a, b)


class Wrapper:
    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)


class AutoReset(Wrapper):
    def step(self, key, state, action, params):
        *going_on, reward, done, info = self._env.step(key, state, action, params)
        return *pick(done, self._env.reset(key, params), tuple(going_on)), reward, done, info


class Counting(Wrapper):
    """Adds 100 for each episode that has ended, which outlives them as running statistics do."""

    def reset(self, key, params):
        obs, state = self._env.reset(key, params)
        return obs, (state, 0)

    def step(self, key, state, action, params):
        obs, inner, reward, done, info = self._env.step(key, state[0], action, params)
        ended = state[1] + done
        return obs + 100 * ended, (inner, ended), reward, done, info


def slow_steps(env, steps):
    return jax.jit(lambda: fa.collect(env, KEY, steps, policy=[1, 0]))()


def ends(data):
    return np.flatnonzero(data.terminated).tolist(), np.flatnonzero(data.truncated).tolist()


KINDS = {
    "no reset": Stroll(),
    "reset": Resetting(),
    "reset by a wrapper": AutoReset(Stroll()),
    "limit in an attribute": Private(),
    "gymnax's wrapper": LegacyStepAPIWrapper(OldWalk()),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "length", "expected"),
    [({"max_steps": 6}, 6, ([], [5, 11])), ({"goal": 4}, 4, ([3, 7], []))],
    ids=["later limit", "goal on the last step"],
)
def test_successors_are_true_and_only_real_ends_terminate(kind, options, length, expected):
    data = slow_steps(fa.envs.make(KINDS[kind], **options), 2 * length)
    assert data.obs.ravel().tolist() == 2 * list(range(length))
    assert_close(data.next_obs, data.obs + 1)
    assert ends(data) == expected


@pytest.mark.parametrize(("limit", "expected"), [(2, ([], [1, 3, 5])), (None, ([5], []))])
def test_the_limit_can_be_lowered_or_removed(limit, expected):
    env = fa.envs.make((Resetting(), Rules(goal=6)), max_steps=limit)
    assert env.protocol == {"goal": 6, "max_steps": limit}
    assert ends(slow_steps(env, 6)) == expected


def test_a_wrappers_state_outlives_episodes():
    data = slow_steps(fa.envs.make(Counting(Resetting()), max_steps=2), 4)
    assert data.obs.ravel().tolist() == [0, 1, 100, 101]
    assert data.next_obs.ravel().tolist() == [1, 2, 101, 102]


def test_a_random_environment_follows_its_own_step():
    own, params = gymnax.make("CartPole-v1")
    params = params.replace(max_steps_in_episode=15)
    env = fa.envs.make((LegacyStepAPIWrapper(own), params))

    def turn(states, key):
        action = jax.random.randint(jax.random.fold_in(key, 1), (), 0, 2)
        out, expected = env.step(key, states[0], action), own.step(key, states[1], action, params)
        return (out.state, expected[1]), (out, env.restart(key, out.state)[1], expected)

    start = env.reset(KEY)[0], own.reset(KEY, params)[1]
    out, shown, expected = jax.lax.scan(turn, start, jax.random.split(KEY, 200))[1]
    obs, _, reward, terminated, truncated, info = expected
    assert terminated.any()
    assert (truncated & ~terminated).any()
    assert_close((shown, out.obs, out.reward), (obs, info["final_observation"], reward))
    assert_close((out.terminated, out.truncated), (terminated, truncated & ~terminated))


def test_a_sweep_with_several_environments_sees_true_successors():
    config = pqn.Config(fa.Neural(fa.networks.MLP(())), num_envs=4, rollout_steps=2, minibatches=1)
    track = {"move": lambda _, t: (t.next_obs - t.obs)[0] - t.action}
    env = fa.envs.make(Resetting(), goal=6)
    results = sweep(pqn, config, env, seeds=2, steps=160, points=1, track=track)
    assert results.move.values.tolist() == [[1], [1]]


def test_true_values_run_past_the_limit():
    truth = fa.exact.Rollouts(Resetting(), 0.5, "uniform", states=3, rollouts=2)
    assert truth.values == pytest.approx([2] * 3, rel=1e-3)


class Hidden(Resetting):
    def limit(self, params):
        return 4


class Impatient(Wrapper):
    def step(self, key, state, action, params):
        obs, state, reward, done, info = self._env.step(key, state, action, params)
        done |= obs[0] >= 3
        return *pick(done, self._env.reset(key, params), (obs, state)), reward, done, info


class Twice(Wrapper):
    def step(self, key, state, action, params):
        first = self._env.step(key, state, action, params)
        return pick(first[3], first, self._env.step(key, first[1], action, params))


class Terse(Wrapper):
    def step(self, *args):
        return self._env.step(*args)[:4]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Hidden(), "a time limit cannot be told from a real end"),
        (Impatient(Resetting()), "before a reset cannot be found"),
        (Twice(Resetting()), "repeats actions"),
        (Terse(Resetting()), "must return"),
    ],
)
def test_what_cannot_be_known_is_refused(env, cause):
    with pytest.raises(fa.InputError, match=cause):
        fa.envs.make(env)

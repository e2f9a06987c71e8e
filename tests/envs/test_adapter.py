"""The adapter against what environments and wrappers do, whatever they declare."""

import dataclasses
import functools

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers import purerl
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_fa as fa
from jaxrl_fa.control import pqn, sarsa
from jaxrl_fa.prediction import lstd, td0
from tests.support import KEY, assert_close, sweep

pytestmark = pytest.mark.slow


@struct.dataclass
class Place(environment.EnvState):
    x: jax.Array


@struct.dataclass
class Track(environment.EnvParams):
    max_steps_in_episode: int = 4
    goal: float = 1e9
    colour: int = 0


class Walk(environment.Environment):
    """From 0, action a moves on by a + 1 and pays 1, until the goal."""

    default_params = Track()

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params=None):
        return spaces.Box(0.0, 20.0, (1,))

    def reset_env(self, key, params):
        return jnp.zeros(1), Place(time=0, x=jnp.zeros(1))

    def step_env(self, key, state, action, params):
        state = Place(time=state.time + 1, x=state.x + action + 1)
        return state.x, state, 1.0, self.is_terminated(state, params), {}

    def is_terminated(self, state, params):
        return state.x[0] >= params.goal


class OldWalk(Walk):
    """As before gymnax 1.1: the limit is a terminal state, and after one nothing is paid."""

    def is_terminated(self, state, params):
        return super().is_terminated(state, params) | (state.time >= params.max_steps_in_episode)

    def step_env(self, key, state, action, params):
        obs, after, _, done, info = super().step_env(key, state, action, params)
        return obs, after, 1.0 - self.is_terminated(state, params), done, info


class Mapped(purerl.GymnaxWrapper):
    def __init__(self, env, function=lambda obs: obs + 100):
        super().__init__(env)
        self.function = function

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return self.function(obs), state

    @functools.partial(jax.jit, static_argnames="self")
    def step(self, key, state, action, params=None):
        obs, *others = self._env.step(key, state, action, params)
        return self.function(obs), *others


class Stacked(purerl.GymnaxWrapper):
    """The last two observations, where an episode's first stands for both. It drops `info`."""

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return jnp.concatenate([obs, obs]), (state, obs)

    def step(self, key, state, action, params=None):
        obs, inner, reward, terminated, truncated, _ = self._env.step(key, state[0], action, params)
        both = jnp.concatenate([jnp.where(terminated | truncated, obs, state[1]), obs])
        return both, (inner, obs), reward, terminated, truncated, {}


class Repeated(purerl.GymnaxWrapper):
    """Each action three times, or until the episode ends."""

    def step(self, key, state, action, params=None):
        def again(last, key):
            new = self._env.step(key, last[1], action, params)
            new = (*new[:2], last[2] + new[2], *new[3:])
            return jax.tree.map(lambda a, b: jnp.where(last[3] | last[4], a, b), last, new), None

        keys = jax.random.split(key, 3)
        first = self._env.step(keys[0], state, action, params)
        return jax.lax.scan(again, first, keys[1:])[0]


class Impatient(purerl.GymnaxWrapper):
    """Cuts an episode short, and resets, at an observation of 3 or more."""

    def step(self, key, state, action, params=None):
        obs, state, reward, terminated, truncated, info = self._env.step(key, state, action, params)
        cut = obs[0] % 100 >= 3
        new = jax.tree.map(
            lambda a, b: jnp.where(cut, a, b), self._env.reset(key, params), (obs, state)
        )
        return *new, reward, terminated, truncated | cut, info


class MappedWalk(Walk):
    def reset(self, key, params=None):
        obs, state = super().reset(key, params)
        return obs + 100, state

    def step(self, key, state, action, params=None):
        obs, *others = super().step(key, state, action, params)
        return obs + 100, *others


class WithClock(purerl.GymnaxWrapper):
    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return obs + 100 * state.time, state

    def step(self, key, state, action, params=None):
        obs, state, *others = self._env.step(key, state, action, params)
        return obs + 100 * state.time, state, *others


def slow_steps(env, steps):
    return jax.jit(lambda: fa.collect(env, KEY, steps, policy=[1, 0]))()


@pytest.mark.parametrize(
    ("env", "seen"),
    [
        (Mapped(Walk()), [100, 101, 102, 103, 104]),
        (MappedWalk(), [100, 101, 102, 103, 104]),
        (purerl.LogWrapper(Mapped(Mapped(OldWalk()))), [200, 201, 202, 203, 204]),
        (WithClock(Walk()), [0, 101, 202, 303, 404]),
        (Stacked(Walk()), [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]),
        (Repeated(Mapped(Walk())), [100, 103, 104]),
        (Repeated(Repeated(OldWalk())), [0, 4]),
        (Mapped(Impatient(Mapped(Walk()))), [200, 201, 202, 203]),
    ],
    ids=[
        "shift",
        "subclass",
        "nested",
        "from state",
        "stack",
        "repeat",
        "long repeat",
        "own limit",
    ],
)
def test_every_observation_is_wrapped_and_the_last_is_the_true_successor(env, seen):
    data = slow_steps(env, 12)
    episode = np.reshape(seen, (-1, data.obs.shape[1]))
    count = 12 // (len(episode) - 1)
    assert_close(data.obs, np.tile(episode[:-1], (count, 1)))
    assert_close(data.next_obs, np.tile(episode[1:], (count, 1)))
    assert (data.truncated.sum(), data.terminated.sum()) == (count, 0)


def test_a_wrapper_that_resets_and_leaves_no_true_successor_is_refused():
    class Both(Impatient):
        def step(self, key, state, action, params=None):
            obs, *others = super().step(key, state, action, params)
            return obs + 100, *others

    with pytest.raises(fa.InputError, match="final_observation"):
        fa.envs.make(Both(Walk()))


def test_a_wrapper_that_gymnax_would_skip_is_refused():
    class Skipped(purerl.GymnaxWrapper):
        def step_env(self, key, state, action, params):
            obs, *others = self._env.step_env(key, state, action, params)
            return obs + 100, *others

    with pytest.raises(fa.InputError, match="must define step"):
        fa.envs.make(Skipped(Walk()))


def test_a_sweep_with_several_environments_sees_true_successors():
    config = pqn.Config(fa.Neural(fa.networks.MLP(())), num_envs=4, rollout_steps=2, minibatches=1)
    track = {"move": lambda _, t: (t.next_obs - t.obs)[0] - t.action}
    env = fa.envs.make(Mapped(OldWalk()), goal=6)
    results = sweep(pqn, config, env, seeds=2, steps=160, points=1, track=track)
    assert results.move.values.tolist() == [[1], [1]]


WRAPPERS = {
    "shift": Mapped,
    "square": lambda env: Mapped(env, jnp.square),
    "stack": Stacked,
    "log": purerl.LogWrapper,
    "flatten": purerl.FlattenObservationWrapper,
    "sticky": lambda env: purerl.StickyActionWrapper(env, 0.3),
}
BASES = {
    "CartPole": lambda: gymnax.make("CartPole-v1"),
    "UmbrellaChain": lambda: gymnax.make("UmbrellaChain-bsuite", n_distractor=2),
    "Walk": lambda: (Walk(), Track(goal=9)),
    "OldWalk": lambda: (OldWalk(), Track(goal=9)),
}


@pytest.mark.parametrize("base", BASES)
@settings(max_examples=4)
@given(
    names=st.lists(st.sampled_from(sorted(WRAPPERS)), max_size=3),
    limit=st.integers(5, 14),
    seed=st.integers(0, 2**31 - 1),
)
def test_the_adapter_follows_an_environments_own_step(base, names, limit, seed):
    """With no limit and no goal, an environment's own `step` shows the true successor."""
    own, params = BASES[base]()
    own = functools.reduce(lambda env, name: WRAPPERS[name](env), names, own)
    env = fa.envs.make((own, params), max_steps=limit)
    limited, lifted = (params.replace(max_steps_in_episode=x) for x in (limit, 10**6))
    far = {"goal", "x_threshold", "theta_threshold_radians"} & vars(params).keys()
    endless = lifted.replace(**dict.fromkeys(far, 1e9))

    def turn(state, key):
        action = jax.random.randint(jax.random.fold_in(key, 1), (), 0, 2)
        # gymnax's own `step` gives `step_env` half of its key.
        out = env.step(key if names else jax.random.split(key)[0], state, action)
        expected = [
            own.step(key, state[0] if names else state, action, x)
            for x in (limited, lifted, endless)
        ]
        ended, restarted = out.terminated | out.truncated, env.restart(key, out.state)
        state, obs = jax.lax.cond(ended, lambda: restarted, lambda: (out.state, out.obs))
        return state, (out, obs, *expected)

    keys = jax.random.split(jax.random.key(seed), 60)
    play = jax.jit(lambda: jax.lax.scan(turn, env.reset(keys[0])[0], keys[1:])[1])
    out, shown, as_given, unlimited, going_on = jax.device_get(play())
    ended = as_given[3] | as_given[4]
    assert ended.sum() >= 3
    assert_close((out.reward, out.terminated), (as_given[2], unlimited[3]))
    assert_close(out.truncated, as_given[4])
    assert_close(shown[~ended | bool(names)], as_given[0][~ended | bool(names)])
    assert_close(out.obs[~going_on[3]], going_on[0][~going_on[3]])


@pytest.mark.parametrize("wrap", [lambda env: env, purerl.LogWrapper], ids=["bare", "wrapped"])
def test_learners_bootstrap_through_a_limit_that_is_folded_into_done(wrap):
    env = fa.envs.make(wrap(OldWalk()), max_steps=50)
    config = lstd.Config(fa.Linear(lambda obs: jnp.ones(1)), gamma=0.99)
    state = fa.train(lstd, config, env, steps=1000, policy="uniform")
    assert lstd.predict(state, jnp.zeros(1)) == pytest.approx(1 / (1 - 0.99), rel=0.01)
    truth = fa.exact.Rollouts(env, 0.99, "uniform", states=3, rollouts=2)
    assert truth.values == pytest.approx([100] * 3, rel=1e-3)


def test_a_real_end_on_the_last_step_stays_terminal():
    data = slow_steps(fa.envs.make(OldWalk(), goal=4), 4)
    assert (data.terminated[-1], data.truncated[-1]) == (True, True)


def test_a_folded_limit_that_comes_a_step_early_is_no_terminal_state():
    class Early(Walk):
        def is_terminated(self, state, params):
            return state.time >= params.max_steps_in_episode - 1

    data = slow_steps(Early(), 6)
    assert (np.flatnonzero(data.truncated).tolist(), data.terminated.any()) == ([2, 5], False)


def test_a_goal_that_scales_with_the_limit_is_still_a_goal():
    class Halfway(Walk):
        def is_terminated(self, state, params):
            return state.x[0] >= params.max_steps_in_episode / 2

    data = slow_steps(fa.envs.make(Halfway(), max_steps=10), 10)
    assert (np.flatnonzero(data.terminated).tolist(), data.truncated.any()) == ([4, 9], False)


def test_rollouts_refuse_a_task_that_they_cannot_play_past_its_limit():
    with pytest.raises(fa.InputError, match="cut an episode short"):
        fa.exact.Rollouts(
            fa.envs.make(Impatient(Walk()), max_steps=None), 0.9, "uniform", states=2, rollouts=2
        )
    timed = purerl.LogWrapper(gymnax.make("DiscountingChain-bsuite")[0])
    with pytest.raises(fa.InputError, match="max_steps=None"):
        fa.exact.Rollouts(timed, 0.9, "uniform", states=2, rollouts=2)


def test_parameters_can_be_traced():
    def ends(goal):
        return fa.collect(fa.envs.make(Mapped(OldWalk()), goal=goal), KEY, 4, [1, 0]).terminated

    assert jax.vmap(ends)(jnp.array([2.0, 9.0])).sum(1).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Acrobot-v1", {"link_length_2": 3.0}),
        ("SimpleBandit-bsuite", {"optimal_return": 2.0}),
        ("FrozenLake-misc", {"is_slippery": False, "success_rate": 0.9}),
        ("FrozenLake-misc", {"desc": ["SF", "HG"], "map_name": "8x8"}),
        (Walk(), {"goal": 5, "colour": 1}),
        (Mapped(Walk()), {"colour": 1}),
    ],
)
def test_an_option_that_changes_nothing_is_refused(env, options):
    with pytest.raises(fa.InputError, match=f"{list(options)[-1]} changes nothing"):
        fa.envs.make(env, **options)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Acrobot-v1", {"link_length_2": 1, "available_torque": [-2, 0, 2]}),
        ("CartPole-v1", {"gravity": 9.8 + 1e-12, "masscart": 2.0, "total_mass": 2.1}),
        ("FourRooms-misc", {"goal_fixed": [8, 9]}),
        ("FrozenLake-misc", {"reward_schedule": [1, 0, 0]}),
        ("DeepSea-bsuite", {"action_mapping_key": jax.random.key(0), "size": 4}),
        ("TicTacToe", {"opponent": "Random"}),
    ],
)
def test_an_option_may_say_what_would_be_so_anyway(env, options):
    assert fa.envs.make(env, **options).protocol.keys() >= options.keys()


def test_a_time_limit_that_the_environment_ignores_is_refused():
    class Endless(Walk):
        def is_truncated(self, state, params):
            return False

    with pytest.raises(fa.InputError, match="max_steps changes nothing"):
        fa.envs.make(Endless(), max_steps=9)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("DiscountingChain-bsuite", {"n_actions": 7}, "reward_timestep needs one entry"),
        ("DiscountingChain-bsuite", {"mapping_seed": 7}, "mapping_seed must be"),
        ("Acrobot-v1", {"available_torque": [-2, -1, 0, 1, 2]}, "available_torque needs one entry"),
        ("CartPole-v1", {"max_steps": 9, "max_steps_in_episode": 5}, "one option"),
        ("CartPole-v1", {"total_mass": 3.0, "masscart": 100.0}, "total_mass is not"),
    ],
)
def test_options_that_contradict_the_environment_are_refused(env, options, message):
    with pytest.raises(fa.InputError, match=message):
        fa.envs.make(env, **options)


def test_cartpoles_derived_fields_follow_from_params_too():
    own, params = gymnax.make("CartPole-v1")
    env = fa.envs.make((own, dataclasses.replace(params, masscart=100.0)))
    assert env.protocol["total_mass"] == pytest.approx(100.1)


def test_a_bandit_takes_a_time_limit():
    env = fa.envs.make("BernoulliBandit-misc", max_steps=7)
    results = sweep(sarsa, fa.presets.config(sarsa, env), env, episodes=2)
    assert results.episode_length.values.tolist() == [[7, 7]]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "action", "total"), [("DiscountingChain-bsuite", 2, 1), ("GaussianBandit-misc", 0, 0)]
)
def test_environments_that_mix_types_run_under_x64(name, action, total):
    with jax.enable_x64(True):
        data = jax.vmap(lambda key: fa.collect(name, key, 100, lambda _: action))(KEY[None])
        assert (data.reward.sum(), data.reward.dtype) == (total, np.float64)


class Lookup(Walk):
    """The action is an index, so it must arrive as an integer."""

    def action_space(self, params=None):
        return spaces.Box(0, 3, (1,), jnp.int32)

    def step_env(self, key, state, action, params):
        reward = jnp.array([0.0, 1.0, 5.0, 2.0])[action[0]]
        return state.x, state.replace(time=state.time + 1), reward, True, {}


def test_integer_box_actions_are_whole_numbers_and_all_of_them_are_tried():
    config = fa.presets.config(sarsa, Lookup(), candidates=9, approximator="fourier", epsilon=0.5)
    assert config.approximator.candidates.ravel().tolist() == [0, 1, 2, 3]
    state = fa.train(sarsa, config, Lookup(), steps=3000)
    assert fa.evaluate(sarsa, state, Lookup(), KEY, episodes=1).tolist() == [5]

    policy = fa.presets.prediction_arguments(Lookup(), 1)["policy"]
    config = td0.Config(fa.Linear(lambda obs: jnp.ones(1)))
    results = sweep(td0, config, Lookup(), steps=10_000, points=1, policy=policy)
    assert results.episode_return.item() == pytest.approx(2, abs=0.1)

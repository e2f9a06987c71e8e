"""jumanji, pgx, craftax and navix, against each package's own loop."""

import subprocess
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jumanji
import navix
import numpy as np
import pgx
import pytest
from craftax.craftax_classic.constants import BlockType
from craftax.craftax_env import make_craftax_env_from_name
from jumanji import specs, wrappers
from jumanji.environments import Minesweeper, Snake
from jumanji.environments.logic.minesweeper.generator import UniformSamplingGenerator
from navix.environments.wrappers import ToGymnax

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, q_learning, stream_q
from jaxrl_fa.presets import step_sizes
from tests.support import KEY, assert_close

pytestmark = pytest.mark.slow

CLASSIC = "Craftax-Classic-Symbolic-v1"


class Own(NamedTuple):
    """A step of the package's own loop."""

    state: Any
    obs: Any
    reward: Any
    done: Any
    is_real: Any


def compare(env, own_reset, own_step, actions, change=None):
    """Play both with the same keys. Gives (length, terminated, truncated) for each episode."""
    reset, step, own_reset, own_step = map(compiled, (env.reset, env.step, own_reset, own_step))
    episodes, length = [], 0
    for t, key in enumerate(jax.random.split(KEY, len(actions))):
        if not length:
            (state, obs), (own_state, own_obs) = reset(key), own_reset(key)
            assert_same(obs, own_obs)
        if change:  # under a time limit, our state is the package's and a clock
            state, own_state = (change(t, state[0]), state[1]), change(t, own_state)
        action = np.int32(actions[t](obs) if callable(actions[t]) else actions[t])
        out, own = step(key, state, action), own_step(key, own_state, action)
        state, obs, own_state, length = out.state, out.obs, own.state, length + 1
        assert_same((out.obs, out.reward), (own.obs, own.reward))
        assert (out.terminated or out.truncated, out.terminated) == (own.done, own.is_real)
        if own.done:
            episodes.append((length, bool(out.terminated), bool(out.truncated)))
            length = 0
    return episodes


def compiled(function):
    return function if hasattr(function, "lower") else jax.jit(function)


def assert_same(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    assert_close(actual, expected)


def legal(obs):
    return np.asarray(obs.legal).argmax()


def illegal(obs):
    return np.asarray(obs.legal).argmin()


def test_snake_truncates_at_its_limit_and_terminates_at_a_wall():
    own = jumanji.make("Snake-v1", num_rows=2, num_cols=6, time_limit=3)

    def shown(obs):
        return fa.MaskedObs({"grid": obs.grid, "step_count": obs.step_count}, obs.action_mask)

    def reset(key):
        state, first = own.reset(key)
        return state, shown(first.observation)

    def step(key, state, action):
        after, now = own.step(state.replace(key=key), action)
        return Own(
            after, shown(now.observation), now.reward, now.last(), ~state.action_mask[action]
        )

    hasty = Snake(num_rows=2, num_cols=6, time_limit=2)
    env = fa.envs.make(hasty, max_steps=3)
    assert hasty.time_limit == 2
    actions = [legal] * 3 + [illegal] + [legal, legal, illegal]
    episodes = compare(env, reset, step, actions)
    assert episodes == [(3, False, True), (1, True, False), (3, True, True)]


def test_several_choices_are_numbered_in_c_order_and_so_is_their_mask():
    own = Minesweeper(UniformSamplingGenerator(num_rows=2, num_cols=3, num_mines=1))

    def shown(obs):
        rest = {"board": obs.board, "num_mines": obs.num_mines, "step_count": obs.step_count}
        return fa.MaskedObs(rest, obs.action_mask.ravel())

    def reset(key):
        state, first = own.reset(key)
        return state, shown(first.observation)

    def step(key, state, action):
        state, now = own.step(state, jnp.array([action // 3, action % 3]))
        return Own(state, shown(now.observation), now.reward, now.last(), now.last())

    env = fa.envs.make(wrappers.AutoResetWrapper(own))
    assert (env.name, env.num_actions, env.max_steps) == ("jumanji/Minesweeper", 6, None)
    assert env.protocol["layers"][0]["generator"]["num_mines"] == 1
    assert len(compare(env, reset, step, [legal] * 16)) >= 3


class Clocked(jumanji.Environment):
    """Shows the time left, pays a random amount, and ends for real on action 1."""

    time_limit = 3
    observation_spec = specs.Array((), int)
    action_spec = specs.DiscreteArray(2)

    class State(NamedTuple):
        key: jax.Array
        time: int

    def reset(self, key):
        return self.State(key, 0), jumanji.types.restart(self.time_limit)

    def step(self, state, action):
        left = self.time_limit - state.time - 1
        ends = jumanji.types.termination, jumanji.types.transition
        now = jax.lax.cond((left <= 0) | (action == 1), *ends, jax.random.uniform(state.key), left)
        return state._replace(time=state.time + 1), now


@pytest.mark.parametrize(
    ("options", "limit"), [({}, 3), ({"max_steps": 2}, 2), ({"max_steps": 6}, 6)]
)
def test_a_jumanji_task_of_ones_own_sees_the_limit_that_holds(options, limit):
    data = fa.collect(fa.envs.make(Clocked(), **options), KEY, limit, [1, 0])
    assert data.next_obs.tolist() == list(range(limit))[::-1]
    assert (np.flatnonzero(data.truncated).tolist(), data.terminated.any()) == ([limit - 1], False)
    assert len(set(data.reward.tolist())) == limit, "each step's key must be the source of its luck"


def test_jumanji_takes_options_as_text_and_records_them():
    env = fa.envs.make("JUMANJI/snake-V1", num_rows="2", num_cols=6, max_steps="3")
    assert env.name == "jumanji/Snake-v1"
    assert env.protocol == {"num_rows": 2, "num_cols": 6, "max_steps": 3}
    assert (env.low, env.high) == ((0,) * 61, (1,) * 60 + (3,))
    assert fa.envs.make("jumanji/Snake-v1").max_steps == 4000
    assert fa.envs.make("jumanji/Snake-v1", max_steps="none").max_steps is None


def test_pgx_follows_its_own_loop():
    own = pgx.make("2048")

    def shown(state):
        return fa.MaskedObs(state.observation, state.legal_action_mask)

    def step(key, state, action):
        state = own.step(state, action, key)
        done = state.terminated | (state._step_count == 4)
        return Own(state, shown(state), state.rewards[0], done, state.terminated)

    def crowd(t, state):
        """Whichever way this board moves, the new tile fills it and nothing merges."""
        board = np.array([0, *range(3, 18)], np.int32)
        mask = np.array([True, True, False, False])
        return state.replace(_board=board, legal_action_mask=mask) if t in (5, 9) else state

    env = fa.envs.make("pgx/2048", max_steps=4)
    actions = [legal] * 5 + [0] + [legal] * 3 + [1]
    episodes = compare(env, lambda key: (s := own.init(key), shown(s)), step, actions, crowd)
    assert episodes == [(4, False, True), (2, True, False), (4, True, True)]


def test_pgxs_minatar_takes_options_and_has_no_mask():
    env = fa.envs.make("pgx/MinAtar-Breakout", use_minimal_action_set="false")
    assert (env.name, env.num_actions, env.max_steps) == ("pgx/minatar-breakout", 6, None)
    assert (
        env.protocol.items() >= {"use_minimal_action_set": False, "sticky_action_prob": 0.1}.items()
    )
    assert jax.eval_shape(env.reset, KEY)[1].shape == (10, 10, 4)


TO_THE_GOAL = [2, 2, 1, 2, 2]


def test_navix_follows_its_own_loop():
    own = navix.make("Navix-Empty-5x5-v0", max_steps=7, penalty_coeff=0.5)

    @jax.jit
    def reset(key):
        return (first := own.reset(key)), first.observation

    @jax.jit
    def step(key, last, action):
        now = own.step(last, action)
        return Own(now, now.observation, now.reward, now.is_done(), now.is_termination())

    named = fa.envs.make("navix/navix-empty-5x5-v0", max_steps=7, penalty_coeff="0.5")
    assert (named.protocol["penalty_coeff"], max(named.high)) == (0.5, 10)
    for env in named, fa.envs.make(ToGymnax.wrap(own.replace(max_steps=3)), max_steps=7):
        episodes = compare(env, reset, step, TO_THE_GOAL + [6] * (7 + 2) + TO_THE_GOAL)
        assert [episode[:2] for episode in episodes] == [(5, True), (7, False), (7, True)]


def test_craftax_follows_its_own_loop():
    own = make_craftax_env_from_name(CLASSIC, auto_reset=False)
    params = own.default_params.replace(max_timesteps=6, day_length=20)
    env = fa.envs.make(own, params=params.replace(max_timesteps=4), max_steps=6)

    def step(key, state, action):
        obs, state, reward, done, _ = own.step(key, state, action, params)
        return Own(state, obs, reward, done, state.player_health <= 0)

    def wound(t, state):
        return state.replace(player_health=np.int32(-3)) if t in (7, 13) else state

    # Making a world is slow to compile, so both start in a meadow with one tree to the left.
    (blank, clock), obs = jax.tree.map(blank_like, jax.eval_shape(env.reset, KEY))
    meadow = np.full_like(blank.map, BlockType.GRASS.value)
    meadow[9, 8] = BlockType.TREE.value
    needs = dict.fromkeys(("player_health", "player_food", "player_drink"), np.int32(9))
    start = blank.replace(map=meadow, player_position=np.array([9, 9], np.int32), **needs)
    env.reset = lambda _: ((start, clock), obs)
    episodes = compare(env, lambda _: (start, obs), step, [1, 5, 3, 2, 5, 4, 0] * 2, wound)
    assert episodes == [(6, False, True), (2, True, False), (6, True, True)]


def blank_like(x):
    return KEY if x.dtype == KEY.dtype else np.zeros(x.shape, x.dtype)


def test_craftax_records_its_options():
    env = fa.envs.make(f"craftax/{CLASSIC.lower()}", always_diamond="false", max_steps="none")
    assert (env.name, env.num_actions, env.max_steps) == (f"craftax/{CLASSIC}", 17, None)
    assert env.protocol.items() >= {"always_diamond": False, "max_steps": None}.items()
    assert fa.envs.make(f"craftax/{CLASSIC}").max_steps == 10_000


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("jumanji/Snak-v1", {}, "did you mean 'Snake-v1'"),
        ("jumanji/Connector-v3", {}, "several agents"),
        ("jumanji/JobShop-v0", {}, "16,679,880,978,201 combinations"),
        ("jumanji/Snake-v1", {"rows": 3}, "did you mean 'num_rows'"),
        ("jumanji/Snake-v1", {"time_limit": 3}, "as max_steps"),
        ("jumanji/Snake-v1", {"max_steps": 0}, "max_steps must be"),
        ("jumanji/Maze-v0", {"generator": "toy"}, "takes an object"),
        ("pgx/tic_tac_toe", {}, "2 players"),
        ("pgx/minatar-breakout", {"sticky_action_prob": 2}, "between 0 and 1"),
        ("navix/Navix-Empty-5x5-v0", {"gamma": 0.9}, "unknown environment option"),
        ("navix/Navix-Empty-5x5-v0", {"observation_fn": "rbg"}, "did you mean 'rgb'"),
        (f"craftax/{CLASSIC}", {"max_timesteps": 3}, "as max_steps"),
        (f"craftax/{CLASSIC}", {"day_length": "long"}, "day_length must be"),
    ],
)
def test_what_cannot_be_played_is_refused(name, options, message):
    with pytest.raises(fa.InputError, match=message):
        fa.envs.make(name, **options)


def test_a_batched_jumanji_task_is_refused():
    with pytest.raises(fa.InputError, match="leave out VmapWrapper"):
        fa.envs.make(wrappers.VmapWrapper(Clocked()))


def test_a_package_is_imported_only_when_it_is_named():
    script = """
import sys
import jaxrl_fa.envs
packages = "craftax", "jumanji", "navix", "pgx"
assert not sys.modules.keys() & packages
sys.modules.update(dict.fromkeys(packages))
for package in packages:
    try:
        jaxrl_fa.envs.make(package + "/task")
    except jaxrl_fa.InputError as error:
        print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    extras = [line.rpartition("pip install ")[2] for line in done.stdout.splitlines()]
    assert extras == ["'.[craftax]'", "'.[jumanji]'", "'.[navix]'", "'.[pgx]'"]


@pytest.mark.parametrize(
    ("name", "options", "learner"),
    [
        ("jumanji/Maze-v0", {}, pqn),
        ("jumanji/Snake-v1", {}, stream_q),
        ("pgx/2048", {}, dqn),
        ("navix/Navix-Empty-5x5-v0", {"observation_fn": "rgb"}, pqn),
    ],
)
def test_deep_presets_take_the_observations(name, options, learner):
    env = fa.envs.make(name, **options)
    config = fa.presets.config(learner, env)

    def values(key):
        obs = env.reset(key)[1]
        return learner.predict(learner.init(config, key, obs, env.num_actions), obs)

    assert jax.eval_shape(values, KEY).shape == (env.num_actions,)


def test_pqns_schedules_follow_the_budget():
    config = fa.presets.config(pqn, f"craftax/{CLASSIC}", steps=5000)
    assert_close(config.epsilon, fa.schedules.Linear(1, 0.01, 1000))
    assert_close(config.step_size, fa.schedules.Linear(1e-3, 0, 5000))


def test_linear_presets_encode_labels_and_leave_out_the_clock(monkeypatch):
    monkeypatch.setattr(step_sizes, "_squared_length", lambda *_: 1.0)
    features = fa.presets.config(q_learning, "jumanji/Minesweeper-v0").approximator.features
    board = np.full((10, 10), -1)
    board[0, 1] = 8
    x = features({"board": board, "num_mines": 33, "step_count": 7})
    assert np.flatnonzero(x[:30]).tolist() == [0, 19, 20]  # ten labels for each square
    assert_close(x[1000:], np.array([33 / 99, 1]))

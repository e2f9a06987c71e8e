import functools

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import purerl
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_fa as fa
from jaxrl_fa.envs import game2048, textbook, tic_tac_toe
from jaxrl_fa.envs.games.boards import BoardState
from jaxrl_fa.prediction import td0
from tests.support import KEY

OFFLINE = [name for name in fa.envs.names() if name != "MNISTBandit-bsuite"]  # which downloads data


@pytest.mark.parametrize("name", OFFLINE)
def test_every_environment_steps_with_stable_types(name):
    env = fa.envs.make(name.lower())
    jax.eval_shape(lambda: fa.collect(env, KEY, 2, lambda key, _: env.action_space.sample(key)))
    state, obs = jax.eval_shape(env.reset, KEY)
    out = jax.eval_shape(lambda s: env.step(KEY, s, env.action_space.sample(KEY)), state)
    assert (out.state, out.obs, out.reward.shape) == (state, obs, ())


@pytest.mark.parametrize("name", OFFLINE)
def test_environments_work_under_x64(name):
    with jax.enable_x64(True):
        env = fa.envs.make(name)
        collect = jax.vmap(
            lambda key: fa.collect(env, key, 2, lambda k, _: env.action_space.sample(k))
        )
        data = jax.jit(collect).lower(jax.random.split(KEY)).out_info
    assert data.reward.dtype == np.float64


@pytest.mark.parametrize(
    ("options", "ends"),
    [
        ({}, [199, 399]),
        ({"max_steps": "150"}, [149, 299]),
        ({"max_steps": None}, []),
        ({"max_steps_in_episode": -1}, []),
        ({"max_steps_in_episode": np.inf}, []),
    ],
)
def test_the_time_limit_is_the_users(options, ends):
    data = fa.collect(fa.envs.make("MountainCar-v0", **options), KEY, 400, policy=[0, 1, 0])
    assert (np.flatnonzero(data.truncated).tolist(), data.terminated.any()) == (ends, False)


def test_classic_control_bounds_are_usable():
    assert fa.envs.make("MountainCar-v0").high == (0.5, 0.07)
    for name in "CartPole-v1", "Acrobot-v1":
        env = fa.envs.make(name)
        obs = fa.collect(env, KEY, 2000).obs
        assert ((obs >= np.array(env.low)) & (obs <= np.array(env.high))).all()
        assert max(env.high) < 30


class Doubled(purerl.GymnaxWrapper):
    def step(self, key, state, action, params=None):
        obs, state, reward, *rest = self._env.step(key, state, action, params)
        return obs, state, 2 * reward, *rest


def test_a_wrapper_is_not_skipped_and_successors_are_true():
    data = fa.collect(Doubled(gymnax.make("CartPole-v1")[0]), KEY, 100, policy=[1, 0])
    ends = np.flatnonzero(data.terminated[:-1])
    assert (data.reward == 2).all()
    assert (abs(data.next_obs[ends, 2]) > 0.2).all()
    assert len(ends) > 5
    assert (abs(data.obs[ends + 1]) <= 0.05).all()


def test_options_reach_the_constructor_and_the_parameters():
    assert fa.envs.make("CartPole-v1", gravity=1.6).protocol["gravity"] == 1.6
    assert fa.envs.make("Catch-bsuite", rows=7).reset(KEY)[1].shape == (7, 5)
    assert fa.envs.make(gymnax.make("CartPole-v1"), max_steps=9).max_steps == 9
    with pytest.raises(
        fa.InputError, match="unknown environment 'CartPole'; did you mean 'CartPole-v1'"
    ):
        fa.envs.make("CartPole")
    with pytest.raises(fa.InputError, match="did you mean 'gravity'"):
        fa.envs.make("CartPole-v1", gravty=1)


def test_cartpoles_masses_and_length_reach_its_physics():
    env = fa.envs.make("CartPole-v1", masscart=100, masspole=2, length=3)
    upright = jax.tree.map(lambda x: 0 * x, env.reset(KEY)[0])
    # At rest, a force F gives the cart an acceleration of F / (M + m / 4), whatever the length.
    assert env.step(KEY, upright, 1).obs[1] == pytest.approx(0.02 * 10 / 100.5, rel=1e-5)


@pytest.mark.optimised
def test_a_finite_simulator_follows_its_arrays():
    mdp = textbook.access_control()
    data = jax.device_get(fa.collect(mdp, KEY, 300_000))
    counts = np.zeros(mdp.transitions.shape)
    np.add.at(counts, (data.obs, data.action, data.next_obs), 1)
    expected = counts.sum(2, keepdims=True) * mdp.transitions
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 3).all()
    assert (data.reward == data.action * (data.obs >= 4) * 2.0 ** (data.obs % 4)).all()


def test_puddle_world():
    env = fa.envs.make("PuddleWorld", noise=0.0)
    state = env.reset(KEY)[0]
    for start, reward, ended in (
        ((0.2, 0.2), -1, False),
        ((0.2, 0.7), -21, False),
        ((0.4, 0.75), -81, False),
        ((0.9, 0.98), -1, True),
    ):
        out = env.step(KEY, state.replace(position=jnp.array(start)), 1)
        assert (out.reward, out.terminated) == (pytest.approx(reward, abs=1e-3), ended)
    data = fa.collect(fa.envs.make("PuddleWorld", max_steps=1), KEY, 5000, policy=[0, 1, 0, 0])
    moves = (data.next_obs - data.obs)[(abs(data.obs - 0.5) < 0.4).all(1)]
    assert [*moves.mean(0), *moves.std(0)] == pytest.approx([0.05, 0, 0.01, 0.01], abs=0.001)


def has_line(board, mark):
    grid = np.reshape(board, (3, 3)) == mark
    return grid.all(0).any() or grid.all(1).any() or grid.trace() == 3 or grid[::-1].trace() == 3


def test_the_best_reply_to_random_play_wins_191_of_192():
    q = np.zeros((3**9, 9))

    @functools.cache
    def chance_to_win(board, mark):
        if has_line(board, 1) or has_line(board, 2) or 0 not in board:
            return has_line(board, 1) - 1e-3 * has_line(board, 2)
        chances = {
            i: chance_to_win((*board[:i], mark, *board[i + 1 :]), 3 - mark)
            for i in range(9)
            if not board[i]
        }
        if mark == 2:
            return np.mean(list(chances.values()))
        q[np.dot(board, 3 ** np.arange(9)), list(chances)] = list(chances.values())
        return max(chances.values())

    chance_to_win((0,) * 9, 1)
    assert chance_to_win.cache_info().currsize == 5478
    best = tic_tac_toe.outcome_probabilities(
        lambda board: jnp.asarray(q)[board @ 3 ** np.arange(9)]
    )
    assert best == pytest.approx([191 / 192, 1 / 192, 0])


@pytest.mark.parametrize(("opponent", "wins"), [("random", 737 / 1260), ("perfect", 0)])
@pytest.mark.optimised
def test_random_play_at_tic_tac_toe(opponent, wins):
    data = fa.collect(
        fa.envs.make("TicTacToe", opponent=opponent),
        KEY,
        40_000,
        lambda b: (b == 0) / (b == 0).sum(),
    )
    assert (data.reward[data.terminated] == 1).mean() == pytest.approx(wins, rel=0.035)


def slide_left(row):
    tiles, result, score = [cell for cell in row if cell], [], 0
    while tiles:
        tile = tiles.pop(0)
        if tiles and tiles[0] == tile < 15:
            tile = tiles.pop(0) + 1
            score += 2**tile
        result.append(tile)
    return result + [0] * (4 - len(result)), score


@given(st.lists(st.sampled_from([0, 0, 1, 1, 2, 14, 15]), min_size=16, max_size=16))
def test_2048_moves(cells):
    board = np.reshape(cells, (4, 4))
    for action, turn in enumerate(
        [lambda b: b, np.transpose, np.fliplr, lambda b: b[::-1, ::-1].T]
    ):
        rows, scores = zip(*map(slide_left, turn(board)), strict=True)
        after, score = game2048.move(jnp.array(cells), action)
        assert (after.tolist(), score) == (turn(np.array(rows)).ravel().tolist(), sum(scores))
        assert game2048.legal(jnp.array(cells))[action] == (after.tolist() != cells)


def test_2048_adds_one_tile_to_a_random_empty_cell():
    env, state = fa.envs.make(2048), BoardState(time=0, board=jnp.zeros(16, jnp.int32).at[3].set(5))
    boards = jax.vmap(lambda key: env.step(key, state, 0).obs)(jax.random.split(KEY, 30_000))
    assert ((boards[:, 0] == 5) & ((boards > 0).sum(1) == 2)).all()
    assert np.array((boards[:, 1:] > 0).mean(0)) == pytest.approx([1 / 15] * 15, abs=0.006)
    assert (boards == 2).sum(1).mean() == pytest.approx(0.1, abs=0.007)


def test_a_prediction_learner_runs_on_2048():
    state = fa.train(td0, fa.presets.config(td0, "2048"), "2048", steps=20, policy="uniform")
    assert state.step == 20

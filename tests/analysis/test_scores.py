"""A score has one definition, whatever the points, and a rule for the episode that is cut off."""

import hypothesis
import hypothesis.strategies as st
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning, sarsa
from jaxrl_fa.envs.base import Env, Outcome
from tests.support import car_tiles, configure, sweep

ONE_STATE = fa.Linear(fa.features.OneHot(1))


class Scripted(Env):
    """Episodes of the lengths in `script`, the last of which repeats. Episode i pays i + 1 a step.

    The script comes from the learner's action, so that one compiled program plays any.
    """

    name, num_actions, max_steps, protocol = "Scripted", None, None, {}

    def reset(self, key):
        return (jnp.int32(0), jnp.int32(0)), jnp.int32(0)

    def restart(self, key, state):
        return (state[0] + 1, jnp.int32(0)), jnp.int32(0)

    def step(self, key, state, script):
        episode, time = state[0], state[1] + 1
        ended = time >= script[jnp.minimum(episode, len(script) - 1)]
        return Outcome((episode, time), jnp.int32(0), episode + 1.0, ended, jnp.array(False))


def played(script, steps, points):
    config = fa.prediction.td0.Config(ONE_STATE, step_size=0)
    options = {"steps": steps, "points": points, "policy": lambda _: jnp.array(script, float)}
    return sweep(fa.prediction.td0, config, Scripted(), **options)


def by_hand(script, steps, after):
    """The mean return and length of the episodes that end after some step."""
    rows, shares, time, previous = [], [], 0, (0, 0)
    for i in range(steps):
        length = script[min(i, len(script) - 1)]
        taken = min(length, steps - time)
        counts_as = (
            previous if taken < length and taken <= previous[1] else ((i + 1) * taken, taken)
        )
        time, previous = time + taken, counts_as
        if taken and time > after:
            rows.append(counts_as)
            shares.append(taken / counts_as[1])
    return np.average(rows, 0, shares)


@hypothesis.settings(max_examples=6)
@hypothesis.given(st.lists(st.integers(1, 70), min_size=4, max_size=4))
@hypothesis.example([3, 3, 3, 1000])
@hypothesis.example([7, 7, 7, 7])
def test_a_score_is_the_mean_over_episodes_whatever_the_points(script):
    for points in (4, 120):
        results = played(script, 120, points)
        for last in (1, 0.25):
            found = [
                fa.analysis.scores(results, name, last=last).item()
                for name in ("episode_return", "episode_length")
            ]
            assert found == pytest.approx(by_hand(script, 120, 120 * (1 - last)), rel=1e-5)


def test_the_last_episode_counts_as_the_one_before_until_it_outlasts_it():
    assert fa.analysis.curves(played([4, 9], 7, 7)).values.tolist() == [[4] * 7]
    assert fa.analysis.curves(played([4, 9], 9, 9)).values.tolist() == [[4] * 4 + [10] * 5]


def test_a_fixed_policy_scores_its_expected_return_though_long_episodes_pay_more():
    coin = fa.envs.FiniteMDP([[0.9, 0.1]], rewards=[1])  # weighted by length, this would be 19
    config = fa.prediction.td0.Config(ONE_STATE)
    results = sweep(fa.prediction.td0, config, coin, steps=200_000)
    assert fa.analysis.scores(results, "episode_return").item() == pytest.approx(10, abs=0.3)


def test_mountain_car_has_one_score():
    config = sarsa.Config(car_tiles(), step_size=0.5 / 8, gamma=1, epsilon=0)
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    found = [
        fa.analysis.scores(sweep(sarsa, config, env, seeds=2, steps=100_000, points=points))
        for points in (1, 10, 100)
    ]
    np.testing.assert_allclose(found[0], found[1], rtol=1e-5)
    np.testing.assert_allclose(found[0], found[2], rtol=1e-5)


def test_several_environments_have_one_score():
    config = configure(dqn, fa.Linear(lambda obs: obs), num_envs=4, epsilon=1, replay_capacity=8)
    few, many = (sweep(dqn, config, "CartPole-v1", steps=800, points=n) for n in (2, 200))
    for last in (1, 0.5):
        np.testing.assert_allclose(*(fa.analysis.scores(r, last=last) for r in (few, many)), 1e-5)
    assert (many.ended_steps.sum("step") + many.ongoing_steps.isel(step=-1) == 800).all()


def test_a_setting_that_balances_for_ever_wins():
    def lean(sign):
        weights = sign * np.array([[-0.1, -0.5, -10, -2], [0.1, 0.5, 10, 2]])
        return fa.Linear(fa.features.Identity(), initial=weights)

    config = q_learning.Config(lean(1), step_size=0, epsilon=0)
    grid = {"approximator": {"bad": lean(-1), "good": lean(1)}}
    env = fa.envs.make("CartPole-v1", max_steps=None)
    choice = fa.analysis.select(
        fa.analysis.scores(sweep(q_learning, config, env, seeds=4, steps=1000, grid=grid))
    )
    assert (choice.setting, choice.score) == ({"approximator": "good"}, 1000)


def test_a_fraction_that_the_points_cannot_show_is_refused():
    results = played([5], 20, 2)
    with pytest.raises(fa.InputError, match="more points"):
        fa.analysis.scores(results, "episode_return", last=0.1)
    assert "last tenth" not in fa.analysis.summary(results, "episode_return")[0]

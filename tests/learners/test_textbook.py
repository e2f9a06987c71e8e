"""The landmarks of the book's figures, at sizes that suit a test."""

import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.envs import game2048, textbook, tic_tac_toe
from jaxrl_fa.prediction import gradient_td, td0
from tests.support import KEY, LEARNERS, car_tiles, sweep

pytestmark = pytest.mark.optimised

CAR = fa.envs.make("MountainCar-v0", max_steps=None)


@pytest.mark.parametrize(
    ("name", "settings", "alpha", "episodes", "expected", "tolerance"),
    [
        ("sarsa", {}, 0.5, 50, 283.1, 2.5),
        ("sarsa-lambda", {"trace": "replacing"}, 0.5, 50, 212.8, 4),
        ("sarsa-lambda", {"trace": "replacing"}, 1, 50, 187.1, 5),
        ("n-step-sarsa", {"n": 4}, 0.8, 50, 221.3, 5),
        ("sarsa-lambda", {}, 0.4, 20, 322, 12),
        ("true-online-sarsa", {}, 0.4, 20, 297, 12),
    ],
)
@pytest.mark.filterwarnings("ignore:1 of 100 runs")
def test_mountain_car(name, settings, alpha, episodes, expected, tolerance):
    config = LEARNERS[name].Config(car_tiles(), gamma=1, epsilon=0, step_size=alpha / 8, **settings)
    results = sweep(LEARNERS[name], config, CAR, seeds=100, episodes=episodes)
    # Accumulating traces at 0.4/8 are on the edge: about one run in 500 blows up.
    finished = results.episode_length.dropna("seed")
    assert len(finished) >= (98 if expected == 322 else 100)
    assert finished.values.mean() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "states", "groups", "settings", "expected"),
    [
        ("n-step-td", 1000, 20, {"n": 4, "step_size": 0.4}, 0.292),
        ("n-step-td", 1000, 20, {"n": 1, "step_size": 0.8}, 0.354),
        ("lambda-return", 19, 19, {"lam": 0.8, "step_size": 0.4}, 0.262),
        ("lambda-return", 19, 19, {"lam": 0, "step_size": 0.8}, 0.366),
        ("td-lambda", 19, 19, {"lam": 0.8, "step_size": 0.3}, 0.261),
        ("true-online-td", 19, 19, {"lam": 0.8, "step_size": 0.4}, 0.253),
    ],
)
def test_the_first_ten_episodes_of_a_walk(name, states, groups, settings, expected):
    env, config = (
        f"RandomWalk{states}",
        LEARNERS[name].Config(
            fa.Linear(fa.features.Aggregation(states, groups)), gamma=1, **settings
        ),
    )
    measure = {"error": fa.exact.Problem(env, 1, weighting="uniform").value_error}
    results = sweep(LEARNERS[name], config, env, seeds=1000, episodes=10, measure=measure)
    assert results.error.values.mean() == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize(
    ("name", "features", "step_size", "episodes", "expected", "tolerance"),
    [
        ("monte-carlo", fa.features.Aggregation(1000, 10), 2e-5, 100_000, 0.0561, 0.004),
        ("td0", fa.features.Aggregation(1000, 10), 2e-4, 100_000, 0.1134, 0.005),
        ("monte-carlo", fa.features.Polynomial(-1, 999, 5), 1e-4, 5000, 0.13, 0.04),
        ("monte-carlo", fa.features.Fourier(-1, 999, 5), 5e-5, 5000, 0.058, 0.04),
        ("monte-carlo", fa.features.TileCoding(-0.5, 999.5, 5, 50), 2e-6, 5000, 0.068, 0.03),
    ],
)
def test_value_errors_on_the_1000_state_walk(
    name, features, step_size, episodes, expected, tolerance
):
    walk, config = (
        fa.exact.Problem("RandomWalk1000", 1),
        LEARNERS[name].Config(fa.Linear(features), gamma=1, step_size=step_size),
    )
    results = sweep(
        LEARNERS[name],
        config,
        "RandomWalk1000",
        seeds=4,
        steps=83 * episodes,
        points=1,
        measure={"error": walk.value_error},
    )
    assert results.error.values.mean() == pytest.approx(expected, abs=tolerance)


def test_td_diverges_on_baird():
    td0 = LEARNERS["td0"]
    config = td0.Config(
        fa.Linear(textbook.BAIRD_FEATURES, textbook.BAIRD_WEIGHTS), gamma=0.99, step_size=0.01
    )
    results = sweep(
        td0,
        config,
        "Baird",
        seeds=1000,
        steps=1000,
        points=1,
        policy=textbook.BAIRD_POLICY,
        behaviour=textbook.BAIRD_BEHAVIOUR,
        measure={"w8": lambda state: state.params[7]},
    )
    assert np.median(results.w8) == pytest.approx(326, abs=15)


def test_differential_sarsa_on_access_control():
    learner = LEARNERS["differential-sarsa"]
    config = learner.Config(
        fa.Linear(fa.features.OneHot(44)), step_size=0.01, beta=0.01, epsilon=0.1
    )
    results = sweep(learner, config, "AccessControl", seeds=4, steps=2e6, points=2)
    assert results.reward_per_step.values[:, -1].mean() == pytest.approx(2.640, abs=0.008)


def test_afterstates_master_tic_tac_toe():
    learner, step_size = LEARNERS["q-learning"], fa.schedules.InverseTime(0.5, 50_000)
    config = learner.Config(tic_tac_toe.approximator(), gamma=1, epsilon=0.5, step_size=step_size)
    state = fa.train(learner, config, "TicTacToe", episodes=300_000)
    win, _, loss = tic_tac_toe.outcome_probabilities(lambda board: learner.predict(state, board))
    assert 0.99 <= win <= 191 / 192 + 1e-12
    assert loss == 0
    returns = fa.evaluate(learner, state, fa.envs.make("TicTacToe", opponent="perfect"), KEY)
    assert returns.tolist() == [0] * 100


def test_afterstates_learn_2048():
    learner = LEARNERS["sarsa"]
    config = learner.Config(
        game2048.approximator(game2048.FOUR_TUPLES), gamma=1, epsilon=0, step_size=0.1 / 40
    )
    # Random play scores about 1,100, and play that is greedy for the next merge about 3,000.
    assert (
        sweep(learner, config, "2048", episodes=1500).episode_return.values[0, -200:].mean()
        > 10_000
    )


@pytest.mark.parametrize("name", ["dqn", "pqn", "stream-q"])
def test_deep_learners_learn_cartpole(name):
    learner = LEARNERS[name]
    config = fa.presets.config(learner, "CartPole-v1")
    results = sweep(
        learner,
        config,
        "CartPole-v1",
        seeds=4,
        steps=150_000 if name == "pqn" else 50_000,
        points=5,
    )
    assert np.median(results.episode_return[:, -1]) > 100  # random play lasts 22 steps


def test_tdrc_converges_on_bairds_counterexample_and_keeps_up_with_td_on_a_walk():
    def error(learner, config, env, steps, grid=None, **policies):
        problem = fa.exact.Problem(env, config.gamma, **policies)
        options = {"seeds": 30, "steps": steps, "points": 20, "grid": grid, **policies}
        measure = {"error": problem.projected_bellman_error}
        return sweep(learner, config, env, measure=measure, **options).error

    baird = fa.envs.textbook
    star = fa.Linear(baird.BAIRD_FEATURES, baird.BAIRD_WEIGHTS)
    off_policy = {"policy": baird.BAIRD_POLICY, "behaviour": baird.BAIRD_BEHAVIOUR}
    config = gradient_td.Config(star, step_size=2**-7, method="tdrc")
    assert error(gradient_td, config, "Baird", 1_500_000, **off_policy)[:, -1].max() < 1e-4
    traced = config.replace(step_size=2**-10, lam=0.3)
    assert error(gradient_td, traced, "Baird", 100_000, **off_policy)[:, -1].max() < 0.1

    table, grid = fa.Linear(fa.features.OneHot(19)), {"step_size": 2.0 ** np.arange(-6, 0)}
    td = error(td0, td0.Config(table, 1), "RandomWalk19", 10_000, grid)
    tdrc = error(
        gradient_td, gradient_td.Config(table, 1, method="tdrc"), "RandomWalk19", 10_000, grid
    )
    assert tdrc.mean(["seed", "step"]).min() < 1.15 * td.mean(["seed", "step"]).min()

"""Expected values come from independent float64 calculations of the book's examples."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.envs import FiniteMDP, textbook
from jaxrl_fa.exact import Problem, expected_updates
from jaxrl_fa.prediction import lstd, td0, td_lambda
from tests.support import KEY, LEARNERS, loop, sweep

pytestmark = pytest.mark.optimised

GROUPS = fa.features.Aggregation(1000, 10)


def digits(expected, places=8):
    return pytest.approx(expected, abs=0.51 * 10**-places)


@pytest.fixture(scope="module")
def walk():
    return Problem("RandomWalk1000", gamma=1)


@pytest.fixture(scope="module")
def baird():
    return Problem("Baird", 0.99, textbook.BAIRD_POLICY, textbook.BAIRD_BEHAVIOUR)


def test_the_1000_state_walk(walk):
    assert walk.values[[0, 99, 249, 499]] == digits(
        [-0.92196046, -0.75417696, -0.47270174, -0.00094350]
    )
    assert walk.distribution[0] == digits(1.4713449e-4, 11)
    assert walk.distribution[499] == digits(0.01369235)
    assert 1 / (walk.distribution @ walk.chain.ending) == digits(83.152449, 6)
    assert walk.value_error(np.zeros(1000)) == digits(0.40543614)


@pytest.mark.parametrize(
    ("basis", "error"), [(fa.features.Polynomial, 0.00100034), (fa.features.Fourier, 0.00782550)]
)
def test_least_value_errors(walk, basis, error):
    features = basis(low=-1, high=999, order=5)
    assert walk.value_error(walk.feature_matrix(features) @ walk.best_fit(features)) == digits(
        error
    )


@pytest.mark.parametrize(
    ("lam", "expected"),
    [
        (1, [-0.83005254, 0.83005254, 0.05437698]),
        (0, [-0.69322394, 0.73053496, 0.11673527]),
        (0.8, [-0.80148764, 0.80832516, 0.06001460]),
    ],
)
def test_fixed_points(walk, lam, expected):
    w = walk.fixed_point(GROUPS, lam)
    assert [w[0], w[-1], walk.value_error(np.repeat(w, 100))] == digits(expected)
    assert np.linalg.solve(*walk.system(GROUPS, lam)) == digits(w, 12)
    assert (walk.projected_bellman_error(np.repeat(w, 100), GROUPS) < 1e-12) == (lam == 0)


def test_small_problems():
    assert Problem("RandomWalk19", 1).values == digits(np.arange(-9, 10) / 10, 12)
    boyan = Problem("BoyanChain", 1)
    assert boyan.fixed_point(textbook.BOYAN_FEATURES) == digits([-24, -16, -8, 0], 10)
    assert boyan.bellman_error(-2.0 * np.arange(13)) == digits(0, 12)


def test_a_two_state_mdp_by_hand():
    stay_or_switch = FiniteMDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 1], [2, 0]])
    problem = Problem(
        stay_or_switch, 0.5, policy=lambda s: 1 - s, behaviour=[[0.75, 0.25], [0.5, 0.5]]
    )
    assert problem.action_values == digits(np.array([[1.5, 3], [4, 1.5]]))
    assert problem.distribution == digits([2 / 3, 1 / 3])
    assert problem.average_reward == digits(2)
    assert problem.bellman_error(np.zeros(2)) == digits(2**0.5)
    assert problem.projected_bellman_error(np.zeros(2), lambda s: np.ones(1)) == digits(4 / 3)


def test_baird(baird):
    def last(**settings):
        return expected_updates(
            baird, textbook.BAIRD_FEATURES, textbook.BAIRD_WEIGHTS, sweeps=1000, **settings
        )[-1]

    assert last(step_size=0.01) == digits([114.433716] * 6 + [6.850030, 335.001209], 6)
    values = baird.feature_matrix(textbook.BAIRD_FEATURES) @ last(
        step_size=0.005, beta=0.05, method="TDC"
    )
    assert baird.value_error(values) == digits(1.935465, 6)
    assert baird.projected_bellman_error(values, textbook.BAIRD_FEATURES) == digits(0.007379, 6)
    assert last(step_size=0.03, method="emphatic") == digits(
        np.array([1] * 6 + [4, -2]) * 22 / 13, 6
    )


def test_access_control():
    mdp, h = textbook.access_control(), np.zeros(44)
    for epsilon, expected, places in (0, 2.74764195, 8), (0.1, 2.646894, 6):
        for _ in range(1000):  # relative value iteration
            q = (mdp.transitions * (mdp.rewards + h - h[0])).sum(2)
            h = (1 - epsilon) * q.max(1) + epsilon * q.mean(1)
        policy = (1 - epsilon) * np.eye(2)[q.argmax(1)] + epsilon / 2
        assert Problem(mdp, 1, policy).average_reward == digits(expected, places)


def test_errors_of_a_state_are_float64_outside_jit_and_work_inside(walk):
    state = td0.init(td0.Config(fa.Linear(GROUPS, np.arange(10) / 8), gamma=1), KEY, 0)
    for error in walk.value_error, walk.bellman_error, walk.projected_bellman_error:
        assert jax.jit(error)(state) == pytest.approx(error(state), rel=1e-4)
    assert walk.value_error(state) == digits(
        walk.value_error(np.repeat(np.arange(10) / 8, 100)), 14
    )
    other = state.replace(config=state.config.replace(gamma=0.9))
    assert np.isnan(jax.jit(walk.value_error)(other))
    with pytest.raises(fa.InputError, match=r"has gamma 0\.9"):
        walk.value_error(other)


@pytest.mark.parametrize("lam", [0, 0.8, 1])
def test_td_with_decaying_steps_and_lstd_reach_the_fixed_point(walk, lam):
    settings = {"approximator": fa.Linear(GROUPS), "gamma": 1, "lam": lam}
    configs = {
        td_lambda: td_lambda.Config(
            step_size=fa.schedules.InverseTime(0.02, 5e3 if lam == 1 else 3e4), **settings
        ),
        lstd: lstd.Config(**settings),
    }
    for learner, config in configs.items():
        results = sweep(
            learner,
            config,
            "RandomWalk1000",
            seeds=16,
            steps=1e6,
            points=1,
            measure={"w": lambda s: s.params},
        )
        interval = fa.analysis.confidence_interval(results.w[:, 0], level=0.9999)
        assert (interval.high - interval.low).max() < 0.1  # the fixed points are up to 0.14 apart
        assert (
            abs(interval.centre - walk.fixed_point(GROUPS, lam)) < interval.high - interval.centre
        ).all()


@pytest.mark.parametrize(
    "name", [name for name, learner in LEARNERS.items() if not hasattr(learner, "act")]
)
def test_every_prediction_learner_finds_the_target_policys_values_off_policy(name):
    # Action 1 pays 1 and moves on; action 0 pays nothing and ends the episode.
    moves = np.zeros((2, 2, 3))
    moves[:, 0, 2] = moves[0, 1, 1] = moves[1, 1, 2] = 1
    config = fa.presets.config(LEARNERS[name], FiniteMDP(moves, [[0, 1], [0, 1]]), gamma=1)
    results = sweep(
        LEARNERS[name],
        config,
        FiniteMDP(moves, [[0, 1], [0, 1]]),
        seeds=32,
        steps=30_000,
        points=1,
        policy=[0.2, 0.8],
        behaviour="uniform",
        measure={"w": lambda s: s.params},
    )
    assert results.w.values.mean((0, 1)) == pytest.approx([0.8 * 1.8, 0.8], abs=0.05)


def test_rollouts_estimate_true_values_past_the_time_limit():
    truth = fa.exact.Rollouts(fa.envs.make("BoyanChain", max_steps=4), 1, states=40, rollouts=400)
    assert truth.value_error(-2.0 * truth.observations) == pytest.approx(
        truth.standard_error, rel=0.4
    )
    assert fa.exact.Rollouts(loop(max_steps=2), 0.9, states=2, rollouts=2).values == pytest.approx(
        [10, 10], rel=1e-4
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FiniteMDP([[0.5, 0.4], [0, 1]], [0, 0]), r"transitions\[0\] sum to 0.9"),
        (lambda: FiniteMDP([[1.0]], [0, 0]), "rewards must have shape"),
        (lambda: FiniteMDP([[1.0]], [np.nan]), "rewards has a NaN"),
        (lambda: Problem("Baird", 0.9, [0.5, 0.6]), "policy sum to 1.1"),
        (lambda: Problem("Baird", 0.9), "policy= is needed"),
        (lambda: Problem("Baird", 0.9, "uniform", [1, 0]), "behaviour never takes"),
        (lambda: Problem(loop(), 1).values, "never terminates from state 0"),
        (lambda: Problem(loop(), 1).fixed_point(fa.features.OneHot(1)), "singular"),
        (
            lambda: Problem(FiniteMDP(np.eye(2), [0, 0], [0.5, 0.5]), 0.9).distribution,
            "2 separate sets",
        ),
        (
            lambda: Problem("RandomWalk1000", 1).best_fit(fa.features.Polynomial(0, 999, 20)),
            "nearly dependent",
        ),
        (lambda: Problem("CartPole-v1", 1), "not a FiniteMDP"),
        (lambda: fa.exact.Rollouts(loop(), 1, states=2, step_limit=100), "did not terminate"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(fa.InputError, match=message):
        build()

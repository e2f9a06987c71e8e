"""What each learner moves towards: bootstrapping, the ends of episodes, and returns."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.prediction import td0
from tests.learners.by_hand import IDENTITY, table, weights_after
from tests.support import (
    KEY,
    LEARNERS,
    PLAIN,
    assert_close,
    feed,
    start,
    step,
)

# These move by a rule of their own, not by α times the error; their oracles cover them.
OWN_STEP = {"stream-q", "lstd", "lspi", "fitted-q"}
STEPPERS = [name for name in PLAIN if name not in OWN_STEP]
DISCOUNTING = [
    name for name in PLAIN if name not in {"stream-q", "lstd", "lspi", "differential-sarsa"}
]


@pytest.mark.parametrize("name", [*DISCOUNTING, "lstd", "lspi"])
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(name):
    for end, target in ("truncated", 10), ("terminated", 1), ("terminated and truncated", 1):
        weights = weights_after(name, table(0, 10), [step(0, 1, 1, end)], gamma=0.9, step_size=1)
        assert weights[0] == pytest.approx(target)


@pytest.mark.parametrize("name", STEPPERS)
@pytest.mark.parametrize("last", [1.0, np.nan])
def test_a_terminal_state_is_worth_nothing(name, last):
    steps = [step([1.0], 1, [last], "terminated")]
    assert weights_after(name, fa.Linear(IDENTITY, 5), steps, gamma=1, step_size=0.5) == [3]


@pytest.mark.parametrize("name", sorted(OWN_STEP))
def test_a_terminal_observation_is_never_read(name):
    results = [
        weights_after(name, fa.Linear(IDENTITY, 5), [step([1.0], 1, [last], "terminated")], gamma=1)
        for last in (1.0, np.nan)
    ]
    assert results[0] == results[1] != 5


@pytest.mark.parametrize("name", [name for name in DISCOUNTING if name in STEPPERS])
def test_no_gradient_flows_through_the_target(name):
    steps = [step([1.0], 0, [2.0], "truncated")]
    weights = weights_after(name, fa.Linear(IDENTITY, 1), steps, gamma=0.9, step_size=0.1)
    assert weights == pytest.approx([1.08])


def test_a_meta_gradient_treats_targets_as_constants():
    def weight_after(w, step_size):
        state = td0.init(td0.Config(fa.Linear(IDENTITY), 0.9, step_size), KEY, [1.0])
        return td0.update(state.replace(params=w[None]), step([1.0], 0, [2.0])).params[0]

    assert_close(jax.grad(weight_after, (0, 1))(1.0, 0.1), (0.9, 0.8))


@pytest.mark.parametrize("name", ["monte-carlo", "monte-carlo-control"])
def test_monte_carlo_bootstraps_when_cut_short(name):
    steps = [step(0, 1, 1), step(1, 1, 2, "truncated")]
    assert_close(
        weights_after(name, table(0, 0, 8), steps, gamma=0.5, step_size=1), np.array([3.5, 5, 8])
    )


def test_lambda_returns():
    expected = [18.3475, 28.55, 39]
    assert np.array(fa.returns.lambda_returns([1, 2, 3], [10, 20, 40], 0.9, 0.5)) == pytest.approx(
        expected
    )
    steps = [step(0, 1, 1), step(1, 2, 2), step(2, 3, 3, "truncated")]
    for name in "lambda-return", "pqn":
        settings = {
            "gamma": 0.9,
            "lam": 0.5,
            "rollout_steps": 3,
            "step_size": 3 if name == "pqn" else 1,
        }
        assert weights_after(name, table(0, 10, 20, 40), steps, **settings)[:3] == pytest.approx(
            expected
        )


def test_returns_stop_at_the_ends_of_episodes():
    returns = fa.returns.discounted_returns
    assert returns([1, 1, 2, 4], 0.5, terminated=[0, 1, 0, 0]).tolist() == [1.5, 1, 4, 4]
    assert returns([1, 1], 0.5, truncated=[0, 1], next_values=[99, 8]).tolist() == [3.5, 5]
    with pytest.raises(fa.InputError, match="needs next_values"):
        returns([1, 1], 0.5, truncated=[0, 1])
    with pytest.raises(fa.InputError, match=r"next_values has shape \(3,\)"):
        returns([1, 1], 0.5, next_values=[1, 2, 3])


def test_backward_updates_carry_a_reward_through_a_whole_episode():
    steps = [step(0, 0, 1), step(1, 0, 2), step(2, 8, 0, "terminated")]
    settings = {"gamma": 1, "lam": 0, "step_size": 0.5, "order": "backward"}
    for name in "lambda-return", "lambda-return-control":
        assert weights_after(name, table(0, 0, 0), steps, **settings).tolist() == [1, 2, 4]


@pytest.mark.parametrize("name", ["n-step-td", "n-step-sarsa"])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step(0, 1, 1), step(1, 2, 2), step(2, 4, 3)], [4, 0, 12]),
        ([step(0, 1, 1), step(1, 2, 2, "terminated")], [2, 2, 12]),
        ([step(0, 1, 1), step(1, 2, 2, "truncated")], [5, 8, 12]),
    ],
)
def test_n_step_targets(name, steps, expected):
    assert (
        weights_after(name, table(0, 0, 12, 8), steps, n=3, gamma=0.5, step_size=1)[:3].tolist()
        == expected
    )


def test_one_flag_is_the_last_steps():
    assert fa.returns.discounted_returns([1, 1, 1], 0.5, terminated=True).tolist() == [1.75, 1.5, 1]
    assert fa.returns.discounted_returns([1, 1], 0.5, truncated=True, next_values=8).tolist() == [
        3.5,
        5,
    ]


@pytest.mark.parametrize("name", ["stream-q", "qrc"])
def test_a_reward_that_an_afterstate_knows_is_no_surprise(name):
    known = fa.Afterstates(table(0, 0), lambda s, a: (a, 10.0 - 8 * a), num_actions=2)
    steps = [step(0, 10.0 - 8 * a, 0, "terminated", action=a) for a in (0, 1, 0, 1)]
    learner = LEARNERS[name]
    assert not feed(learner, start(learner, learner.Config(known), 0, 2), steps).params.any()

"""How far back an error reaches."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import q_lambda
from jaxrl_fa.prediction import td0
from tests.learners.by_hand import IDENTITY, table, weights_after
from tests.support import (
    KEY,
    assert_close,
    feed,
    random_steps,
    step,
)

TRACES = ["td-lambda", "sarsa-lambda", "q-lambda", "true-online-td", "true-online-sarsa"]


@pytest.mark.parametrize("name", [*TRACES, "lambda-return", "lambda-return-control"])
def test_traces_last_to_the_end_of_an_episode_and_no_longer(name):
    settings = {"gamma": 0.5, "lam": 0.8, "step_size": 0.5}
    for end, expected in ("", [0.08, 0.2, 0.5]), ("truncated", [0, 0, 0.5]):
        steps = [step(0, 0, 1), step(1, 0, 2, end), step(2, 1, 0, "terminated")]
        assert weights_after(name, table(0, 0, 0), steps, **settings) == pytest.approx(expected)


@pytest.mark.parametrize(("second_value", "reaches_back"), [(-1, False), (0, True)])
def test_watkins_cuts_the_trace_before_an_exploratory_action(second_value, reaches_back):
    values = fa.Linear(fa.features.OneHot(2), [[0, 0], [0, second_value]])
    state = q_lambda.init(q_lambda.Config(values, gamma=1, lam=1, step_size=1), KEY, 0, 2)
    state = feed(q_lambda, state, [step(0, 0, 1), step(1, 5, 0, "terminated", action=1)])
    assert state.params.tolist() == [[5 * reaches_back, 0], [0, 5]]


def test_special_cases_reduce_to_td0():
    tiles, steps = fa.Linear(fa.features.TileCoding((0, 0), (1, 1), 2, 2)), random_steps(20)
    expected = feed(td0, td0.init(td0.Config(tiles), KEY, steps[0].obs), steps).params
    for name in "td-lambda", "true-online-td", "n-step-td":
        assert_close(weights_after(name, tiles, steps, lam=0, n=1), expected)


def test_forward_and_backward_views_agree_while_the_weights_are_fixed():
    # With a tiny step size the weights are fixed to first order, and the change is the sum of updates.
    steps, values = random_steps(9, ends=[""] * 8 + ["terminated"]), fa.Linear(IDENTITY, [1, -2])
    with jax.enable_x64(True):
        changes = [
            (weights_after(name, values, steps, gamma=0.9, lam=0.7, step_size=1e-7) - [1, -2])
            / 1e-7
            for name in ("td-lambda", "lambda-return")
        ]
    assert abs(changes[0]).min() > 0.1
    np.testing.assert_allclose(*changes, rtol=1e-5)

"""Least-squares and batch methods on singular, long and large problems."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.prediction import lstd
from tests.learners.by_hand import IDENTITY, table, weights_after
from tests.support import (
    KEY,
    LEARNERS,
    configure,
    feed,
    start,
    step,
)


@pytest.mark.parametrize("name", ["lstd", "lspi"])
def test_a_singular_system_gives_the_right_values(name):
    learner, a, b = LEARNERS[name], [1.0, 0.0, 1.0], [0.0, 1.0, 1.0]
    state = start(
        learner, configure(learner, fa.Linear(IDENTITY), gamma=0.9, regularization=0), a, 1
    )
    state = feed(learner, state, [step(a, 0, b), step(b, 1, a, "terminated")])
    assert np.ravel([learner.predict(state, obs) for obs in (a, b)]) == pytest.approx(
        [0.9, 1], abs=1e-5
    )


@pytest.mark.parametrize(
    "steps",
    [
        [step([1.0, 0.0], -1, [1.0, 0.0])],
        [
            step([1.0, 1.0], 0, [0.0, 0.0], "terminated"),
            step([1.0, 1.001], 1, [0.0, 0.0], "terminated"),
        ],
    ],
    ids=["no solution", "ill-conditioned"],
)
def test_an_unsolvable_system_is_an_error(steps):
    state = feed(lstd, lstd.init(lstd.Config(fa.Linear(IDENTITY), gamma=1), KEY, [0.0, 0.0]), steps)
    with pytest.raises(fa.InputError, match="no solution that this precision can find"):
        lstd.predict(state, [1.0, 0.0])
    assert np.isnan(jax.jit(lstd.predict)(state, jnp.ones(2)))


def test_lstd_sums_stay_accurate():
    state = lstd.init(lstd.Config(table(0)), KEY, 0)
    state = jax.lax.fori_loop(
        0, 10**6, lambda _, s: lstd.update(s, step(0, 0.1, 0, "terminated")), state
    )
    assert state.b.total[0] == pytest.approx(100_000, rel=1e-6)


def test_a_list_of_observations_is_a_batch():
    observations = [np.array([1.0, 2]), np.array([3.0, 4])]
    assert fa.fitting.least_squares(IDENTITY, observations, [1, 3]) == pytest.approx([1, 0])


def test_fitted_q_takes_a_table_too_large_to_solve():
    large = fa.Linear(fa.features.OneHot(10_000))
    assert weights_after("fitted-q", large, [step(7, 2, 0, "terminated")], step_size=1)[7] == 2

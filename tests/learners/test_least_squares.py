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
    scan,
    stack,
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


@pytest.mark.parametrize("gap", [1e-3, 1e-4])
def test_states_that_barely_differ_are_told_apart(gap):
    points = np.array([[1, 1], [1, 1 + gap]])
    steps = [step(obs, reward, obs, "terminated") for reward, obs in enumerate(points)]
    state = feed(lstd, lstd.init(lstd.Config(fa.Linear(IDENTITY)), KEY, points[0]), steps)
    assert lstd.predict(state, points) == pytest.approx([0, 1], abs=0.01)


def test_an_unsolvable_system_is_an_error():
    steps = [step([1.0, 0.0], -1, [1.0, 0.0])]
    state = feed(lstd, lstd.init(lstd.Config(fa.Linear(IDENTITY), gamma=1), KEY, [0.0, 0.0]), steps)
    with pytest.raises(fa.InputError, match="no solution that this precision can find"):
        lstd.predict(state, [1.0, 0.0])
    assert np.isnan(jax.jit(lstd.predict)(state, jnp.ones(2)))


def test_nearly_dependent_features_give_the_values_that_float64_gives():
    env = fa.envs.make("CartPole-v1")
    features = fa.features.RadialBasis(env.low, env.high, 3, normalised=True)
    data = fa.collect(env, KEY, 8000)
    x, next_x = (fa.features.matrix(features, obs) for obs in (data.obs, data.next_obs))
    next_x = next_x * ~np.array(data.terminated)[:, None]
    expected = x @ np.linalg.solve(x.T @ (x - 0.95 * next_x), x.T @ np.array(data.reward))

    state = scan(
        lstd, lstd.init(lstd.Config(fa.Linear(features), gamma=0.95), KEY, data.obs[0]), data
    )
    assert lstd.predict(state, np.zeros(4)) == pytest.approx(12.8, abs=0.05)
    errors = jax.jit(jax.vmap(lstd.predict, (None, 0)))(state, data.obs) - expected
    assert np.sqrt(np.mean(errors**2)) < 0.01 * expected.mean()


def test_rounded_features_do_not_make_an_endless_sum_solvable():
    features = fa.features.RadialBasis([0.0], [1.0], 4, normalised=True)
    points = np.random.default_rng(0).random((500, 1))
    steps = [step(a, -1.0, b) for a, b in zip(points, np.roll(points, -1), strict=True)]
    state = lstd.init(lstd.Config(fa.Linear(features), gamma=1), KEY, points[0])
    with pytest.raises(fa.InputError, match="no solution"):
        lstd.predict(scan(lstd, state, stack(steps)), points[0])


def test_lstd_can_be_differentiated():
    def value(gamma, reward):
        state = lstd.init(lstd.Config(table(0), gamma=gamma), KEY, 0)
        return lstd.predict(lstd.update(state, step(0, reward, 0)), 0)

    assert jax.grad(value)(0.5, 3.0) == pytest.approx(12)  # of R / (1 − γ)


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

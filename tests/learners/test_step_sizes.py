"""How far one update moves the weights."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning
from tests.learners.by_hand import table, weights_after
from tests.support import (
    KEY,
    assert_close,
    configure,
    feed,
    step,
)


def test_a_minibatch_step_uses_the_mean_over_replayed_transitions():
    config = configure(
        dqn,
        table(0, 0, 10),
        replay_capacity=9,
        batch_size=4000,
        learning_starts=2,
        step_size=1,
        gamma=0.9,
    )
    state = feed(
        dqn, dqn.init(config, KEY, 0, 1), [step(0, 1, 2, "truncated"), step(1, 4, 2, "terminated")]
    )
    share = state.params[0, :2] / np.array([10, 4])
    assert (share.sum(), share[0]) == (pytest.approx(1, abs=1e-4), pytest.approx(0.5, abs=0.03))


def test_adam_takes_its_first_step_at_the_learning_rate():
    for optimizer in "Adam", optax.adam:
        weights = weights_after(
            "td0", table(0, 0), [step(0, 7, 1)], optimizer=optimizer, step_size=0.25
        )
        assert weights == pytest.approx([0.25, 0], abs=1e-5)


def test_colliding_indices_add_up():
    features = lambda _: fa.features.Sparse(jnp.array([2, 2, 5]), jnp.ones(3, bool), 6)  # noqa: E731
    weights = weights_after("td0", fa.Linear(features), [step(0, 1, 0, "terminated")], step_size=1)
    assert weights.tolist() == [0, 0, 2, 0, 0, 1]


def test_table_lookup_gives_tabular_q_learning():
    rng, q = np.random.default_rng(0), np.zeros((4, 2))
    state = q_learning.init(
        q_learning.Config(table(0, 0, 0, 0), gamma=0.9, step_size=0.3), KEY, 0, 2
    )
    for s, a, r, after in rng.integers([4, 2, 5, 4], size=(50, 4)):
        q[s, a] += 0.3 * (r + 0.9 * q[after].max() - q[s, a])
        state = q_learning.update(state, step(s, r, after, action=a))
    assert_close(state.params.T, q)

"""Ties between actions, under ε-greedy."""

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import expected_sarsa, sarsa
from tests.learners.by_hand import IDENTITY
from tests.support import (
    KEY,
    step,
)


@pytest.mark.parametrize(
    "keys",
    [jax.random.split(KEY, 40_000), jax.vmap(jax.random.PRNGKey)(np.arange(40_000))],
    ids=["split", "counted"],
)
def test_ties_are_broken_at_random(keys):
    expected = [0.45, 0.45, 0.1]
    assert np.array(fa.policies.epsilon_greedy_probabilities([1, 1, 0], 0.3)) == pytest.approx(
        expected
    )
    state = sarsa.init(
        sarsa.Config(fa.Linear(IDENTITY, [[1], [1], [0]]), epsilon=0.3), KEY, [1.0], 3
    )
    actions = np.array(jax.vmap(sarsa.act, (None, 0, None))(state, keys, [1.0]))
    assert np.bincount(actions) / len(keys) == pytest.approx(expected, abs=0.01)
    pairs = np.bincount(3 * actions[1:] + actions[:-1]) / len(keys)
    assert pairs == pytest.approx(np.outer(expected, expected).ravel(), abs=0.01)


def test_expected_sarsa_shares_ties():
    config = expected_sarsa.Config(fa.Linear(IDENTITY, [[1], [1], [0]]), gamma=1, epsilon=0.3)
    state = expected_sarsa.init(config, KEY, [1.0], 3)
    assert expected_sarsa.td_error(state, step([0.0], 0, [1.0])) == pytest.approx(0.9)

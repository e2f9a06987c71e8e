"""Transitions are drawn and weighted as their priorities say, whatever has happened to the buffer."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
from tests import oracles
from tests.learners.comparing import weights
from tests.learners.test_oracles import learn_side_by_side
from tests.support import KEY, configure, scan, stack, start, step, sweep

pytestmark = pytest.mark.optimised


def draws(priorities, memory, replay=None, at=0, batches=4000):
    draw = functools.partial(priorities.draw, memory, replay, count=32, step=at)
    return map(np.array, jax.jit(jax.vmap(draw))(jax.random.split(KEY, batches)))


def assert_in_proportion(indices, priorities):
    counts, is_possible = np.bincount(indices.ravel(), minlength=len(priorities)), priorities > 0
    assert len(counts) == len(priorities)
    assert not counts[~is_possible].any()
    expected = priorities[is_possible] / priorities.sum() * counts.sum()
    assert stats.chisquare(counts[is_possible], expected).pvalue > 1e-3


@pytest.mark.parametrize(
    ("num_envs", "frames", "count"), [(1, None, 7), (3, None, 333), (2, 3, 333)]
)
def test_frequencies_and_weights_as_the_ring_fills_and_wraps(num_envs, frames, count):
    """Nothing is learnt, so a transition's error is its reward. Episodes are one step long."""
    rng, shape = np.random.default_rng(0), (count, num_envs)
    rewards = rng.uniform(0.1, 0.9, shape)
    tape = rng.normal(size=(*shape, 4, 1)).astype(np.float32)
    ended = np.ones(shape, bool)
    steps = fa.Transition(
        obs=tape[:, :, :3],
        action=0 * ended,
        reward=rewards,
        next_obs=tape[:, :, 1:],
        terminated=ended,
        truncated=~ended,
    )
    steps = jax.tree.map(lambda x: x[:, 0], steps) if num_envs == 1 else steps
    priorities = fa.replay.Prioritised(0.7, fa.schedules.Linear(0.4, 1, 100), floor=0.05)
    sizes = {"replay_capacity": 60, "batch_size": 512, "num_envs": num_envs, "frame_stack": frames}
    table = fa.Linear(fa.features.Identity())
    config = configure(dqn, table, step_size=0, priorities=priorities, n=2, **sizes)
    state = jax.jit(scan, static_argnums=0)(dqn, start(dqn, config, tape[0, 0, :3]), steps)

    expected = np.zeros((60 // num_envs, num_envs))
    for env, held in enumerate(state.replay.held.tolist()):
        assert held == min(count, len(expected)) or (frames and 0 < held < len(expected))
        for time in range(count - held, count):
            expected[time % len(expected), env] = (rewards[time, env] + 0.05) ** 0.7
    expected = expected.ravel()
    indices, found = draws(priorities, state.priority_state, state.replay, at=50)
    assert_in_proportion(indices, expected)
    unscaled = (expected[indices] / expected.sum() * np.count_nonzero(expected)) ** -0.7
    np.testing.assert_allclose(found, unscaled / unscaled.max(1, keepdims=True), rtol=1e-5)


def test_nothing_drifts_in_ten_million_updates_of_very_different_sizes():
    priorities, slots = fa.replay.Prioritised(exponent=1, correction=1, floor=1e-9), 5000

    def update(memory, key):
        indices = (jax.random.randint(key, (), 0, slots) + 7 * jnp.arange(100)) % slots
        return priorities.update(
            memory, indices, 10 ** jax.random.uniform(key, 100, minval=-6, maxval=6)
        ), None

    memory = jax.lax.scan(update, priorities.init(slots), jax.random.split(KEY, 100_000))[0]
    # Rounding left over from the large ones would now outweigh them all.
    last = np.random.default_rng(0).uniform(1e-4, 1e-3, slots)
    for part in np.split(np.arange(slots), 10):
        memory = priorities.update(memory, jnp.asarray(part), jnp.asarray(last[part]))
    indices, found = draws(priorities, memory, batches=10_000)
    assert_in_proportion(indices, last)
    np.testing.assert_allclose(
        found, last[indices].min(1, keepdims=True) / last[indices], rtol=1e-4
    )


def test_each_of_millions_of_places_can_be_drawn():
    priorities, slots = fa.replay.Prioritised(exponent=1), 3_000_001
    errors = 1.0 + np.arange(slots) % 4
    memory = priorities.update(priorities.init(slots), jnp.arange(slots), errors)
    indices, _ = draws(priorities, memory)
    assert indices.max() < slots
    assert_in_proportion(indices % 4, np.arange(1.0, 5))
    assert_in_proportion(indices // 300_001, np.ones(10))


def test_dqn_weighs_its_n_step_errors_and_gives_new_transitions_the_greatest_priority():
    priorities = fa.replay.Prioritised(exponent=0.8, correction=0.6, floor=0.01)
    sizes = {"replay_capacity": 12, "batch_size": 6, "num_envs": 2, "train_period": 2, "n": 3}
    learnt, minibatches, (m, w, h, steps) = learn_side_by_side(
        dqn, "dense", 30, step_size=0.1, target_period=1000, priorities=priorities, **sizes
    )
    target, p, greatest = w, {}, 1
    for count in range(2, len(steps) + 1, 2):
        p |= {count - 2: greatest, count - 1: greatest}
        drawn, change, new = minibatches.take(), 0, {}
        for i in drawn:
            window = next(oracles.episodes(steps[i:count:2][:3]))[0]
            rewards = [*(t.reward for t in window), oracles.best_value(m, target, window[-1])]
            delta = oracles.gammas(h, window) @ rewards - m.v(w, steps[i].obs, steps[i].action)
            weight = (min(p[j] for j in drawn) / p[i]) ** 0.6
            change += weight * delta * m.grad(w, steps[i].obs, steps[i].action) / 6
            new[i] = (abs(delta) + 0.01) ** 0.8
        w, p, greatest = w + 0.1 * change, p | new, max(greatest, *new.values())
    np.testing.assert_allclose(weights(learnt), w, atol=1e-4)


def test_a_bad_transition_leaves_the_priorities_alone():
    table = fa.Linear(fa.features.OneHot(2))
    config = configure(dqn, table, priorities=fa.replay.Prioritised(), replay_capacity=40)
    state = scan(dqn, start(dqn, config, 0), stack([step(0, 1.0, 1), step(0, 1.0, 7)]))
    assert not next(draws(config.priorities, state.priority_state, batches=10)).any()


def test_full_correction_removes_the_bias_and_a_grid_reaches_it():
    """Rewards are 0, and 10 a tenth of the time, so the rare error is the large one."""
    bandit = fa.envs.FiniteMDP([[[0, 0.9, 0.1]]], rewards=[[[0, 0, 10]]])
    table, priorities = fa.Linear(fa.features.OneHot(1)), fa.replay.Prioritised(exponent=1)
    sizes = {"replay_capacity": 4000, "batch_size": 64, "step_size": 0.02}
    config = configure(dqn, table, priorities=priorities, **sizes)
    options = {"steps": 8000, "points": 1, "seeds": 4, "measure": {"q": lambda s: s.params.sum()}}
    results = sweep(dqn, config, bandit, grid={"priorities.correction": [0, 1]}, **options)
    # Uncorrected, 0.9 q² = 0.1 (10 − q)².
    assert results.q.mean("seed").values.ravel() == pytest.approx([2.5, 1], abs=0.15)

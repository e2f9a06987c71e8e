"""Schedules, periods and the counters that drive them."""

import math

import jax
import jax.numpy as jnp
import optax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
from jaxrl_fa.runner.planning.fields import describe
from jaxrl_fa.runner.planning.grid import Grid
from tests.learners.by_hand import table, weights_after
from tests.support import (
    KEY,
    configure,
    feed,
    stack,
    step,
)


@pytest.mark.parametrize("num_envs", [1, 5])
def test_schedules_count_transitions(num_envs):
    config = dqn.Config(table(0), epsilon=fa.schedules.Linear(1, 0.1, 100), num_envs=num_envs)
    steps = [step(0, 0, 0, "terminated" * (i % 10 == 9)) for i in range(55 // num_envs)]
    state = feed(
        dqn,
        dqn.init(config, KEY, 0, 2),
        steps if num_envs == 1 else [stack([t] * 5) for t in steps],
    )
    assert state.epsilon == pytest.approx(0.505)


def test_schedules():
    assert fa.schedules.Linear(1, 0.1, 0)(0) == pytest.approx(0.1)
    assert fa.schedules.Exponential(1, 0.2, half_life=10)(20) == pytest.approx(0.4)
    assert fa.schedules.InverseTime(0.6, steps=10)(20) == pytest.approx(0.2)
    falling = fa.schedules.Linear(1, 0, 2)
    steps = [step(s, 1, 0, "terminated") for s in range(3)]
    for optimizer in "sgd", lambda rate: optax.sgd(rate):
        assert weights_after(
            "td0", table(0, 0, 0), steps, step_size=falling, optimizer=optimizer
        ).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("schedule", "weights"),
    [
        (optax.linear_schedule(1, 0, 2), [1, 0.5, 0]),
        (optax.cosine_decay_schedule(1, 3), [1, 0.75, 0.25]),
        (optax.constant_schedule(1), [1, 1, 1]),
        (lambda t: 1 / (1 + t), [1, 1 / 2, 1 / 3]),
    ],
)
def test_any_function_of_the_step_is_a_step_size(schedule, weights):
    steps = [step(s, 1, 0, "terminated") for s in range(3)]
    found = weights_after("td0", table(0, 0, 0), steps, step_size=schedule)
    assert found.tolist() == pytest.approx(weights, abs=1e-6)


def test_an_optax_schedule_counts_transitions():
    config = dqn.Config(table(0), epsilon=optax.linear_schedule(1, 0.1, 100), num_envs=5)
    state = feed(dqn, dqn.init(config, KEY, 0, 2), [stack([step(0, 0, 0)] * 5)] * 2)
    assert state.epsilon == pytest.approx(0.91)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (optax.warmup_cosine_decay_schedule(0, 1.5, 10, 20), "epsilon at step 10 .* not 1.5"),
        (lambda t: 1 - t / 1000, "between 0 and 1"),
        (lambda t: 1 / t, "at step 0 it is inf"),
        (lambda t: 1 if t < 5 else 0, "jnp.where"),
        (lambda t: math.exp(-t), "jnp in place of math"),
        (lambda t: jnp.ones(2), "one number"),
        (optax.linear_schedule, "function of the step alone"),
        (fa.schedules.Linear, "needs an instance"),
    ],
)
def test_functions_that_are_no_schedule_for_the_setting_are_refused(schedule, message):
    with pytest.raises(fa.InputError, match=message):
        dqn.Config(table(0), epsilon=schedule)


def test_functions_are_known_by_their_values_when_they_were_given():
    configs = []
    for last in 100_000, 100_001, 100_000:
        configs.append(dqn.Config(table(0), epsilon=lambda t: (t < last) * 0.5))  # noqa: B023
    last = 0
    assert [config.epsilon(100_000) for config in configs] == [0, 0.5, 0]
    assert describe(configs[0]) == describe(configs[2]) != describe(configs[1])
    assert jax.tree.structure(configs[0]) == jax.tree.structure(configs[2])
    grid = Grid(configs[0], {"epsilon": [optax.linear_schedule(1, 0, n) for n in (10, 11)]})
    assert (
        len(set(grid.coordinates["epsilon"]))
        == len(set(map(jax.tree.structure, grid.configs)))
        == 2
    )


def test_periods_need_not_be_multiples_of_the_number_of_environments():
    config = configure(
        dqn,
        table(0),
        num_envs=4,
        replay_capacity=8,
        target_period=10,
        train_period=3,
        optimizer="adam",
    )
    state, syncs = dqn.init(config, KEY, 0, 1), 0
    for _ in range(10):
        old, state = state, dqn.update(state, stack([step(0, 1, 0)] * 4))
        syncs += bool(state.target_params != old.target_params)
    assert (syncs, state.opt_state[0].count) == (4, 13)


def test_counters_stop_instead_of_overflowing_and_periods_go_on():
    state = dqn.init(configure(dqn, table(0), target_period=2, step_size=0.5), KEY, 0, 1)
    state = feed(dqn, state.replace(step=jnp.int32(2**31 - 2)), [step(0, 1, 0, "terminated")] * 4)
    assert (state.step, state.target_params.item()) == (2**31 - 1, 0.9375)

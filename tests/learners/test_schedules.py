"""Schedules, periods and the counters that drive them."""

import jax.numpy as jnp
import optax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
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

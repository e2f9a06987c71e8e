"""`start=`: runs that go on from saved ones."""

import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.prediction import td0, td_lambda
from tests.runner import worker
from tests.runner.test_grids import TD, WEIGHT, Wage, wages
from tests.support import LEARNERS, fields, sweep

pytestmark = pytest.mark.slow


def test_each_run_goes_on_from_its_own_setting_on_a_changed_task(tmp_path):
    wages(
        Wage(), {"step_size": [0.5, 0.25]}, steps=1, points=1, out=tmp_path / "a"
    )  # w is 1 and 0.5
    grid = {"env.rate": [2, 4], "step_size": [0.25, 0.5]}
    results = wages(Wage(), grid, start=tmp_path / "a", out=tmp_path / "b")
    assert results.w[:, :, 0, 0].values.tolist() == [[1.375, 2.5], [2.375, 4.5]]
    assert fa.load_state(tmp_path / "b", td0, TD.replace(step_size=0.5), Wage(rate=4)).step == 5


def test_a_grid_may_fan_out_from_one_setting_and_takes_its_own_numbers(tmp_path):
    wages(Wage(), out=tmp_path)  # w is 2
    results = wages(Wage(rate=3), {"step_size": [0, 0.5]}, start=tmp_path)
    assert results.w[:, 0, 0].values.tolist() == [2, 4]


@pytest.mark.parametrize("kind", ["linear", "dqn"])
def test_each_seed_takes_its_own_weights_and_resumes_exactly(kind, tmp_path):
    before = worker.sweep(kind, seeds=3, steps=50, out=tmp_path / "a")
    options = {"seeds": [2, 0], "start": tmp_path / "a", "grid": {"step_size": [0, 0.01]}}
    after = worker.sweep(kind, steps=100, **options)
    np.testing.assert_array_equal(
        after.w.sel(step_size=0, step=100), before.w.sel(seed=[2, 0], step=50)
    )
    worker.sweep(kind, steps=40, out=tmp_path / "b", **options)
    xr.testing.assert_identical(worker.sweep(kind, steps=100, out=tmp_path / "b", **options), after)

    worker.sweep(kind, seeds=3, steps=60, out=tmp_path / "a")
    with pytest.raises(fa.InputError, match="the runs that it starts from"):
        worker.sweep(kind, steps=100, out=tmp_path / "b", **options)


def test_the_trace_is_cut_and_no_randomness_repeats(tmp_path):
    class Lottery(Wage):
        max_steps = None

        def step(self, key, state, action):
            return fa.envs.Outcome((), 0, jax.random.uniform(key), False)

    config = td_lambda.Config(TD.approximator, lam=1, gamma=1, step_size=0)
    options = {"steps": 3, "policy": "uniform", "measure": {"z": lambda state: state.trace.sum()}}
    options["track"] = {"prize": lambda _, t: t.reward}
    prizes, start = [], None
    for name in "abc":
        results = sweep(td_lambda, config, Lottery(), start=start, out=tmp_path / name, **options)
        assert results.z.values.ravel().tolist() == [1, 2, 3]
        prizes, start = [*prizes, *results.prize.values.ravel()], tmp_path / name
    assert len(set(prizes)) == 9


@pytest.mark.parametrize("name", ["n-step-sarsa", "monte-carlo-control", "pqn", "lspi", "rainbow"])
def test_other_kinds_of_state_go_on(name, tmp_path):
    learner, small = LEARNERS[name], {"replay_capacity": 64, "num_envs": 2, "transitions": 8}
    small = {key: x for key, x in small.items() if key in fields(learner)}
    config = fa.presets.config(learner, "MountainCar-v0", **small)
    sweep(learner, config, "MountainCar-v0", steps=10, out=tmp_path / "a")
    sweep(learner, config, "MountainCar-v0", steps=4, start=tmp_path / "a", out=tmp_path / "b")
    assert fa.load_agent(tmp_path / "b").state.step == 14


def test_what_cannot_go_on_is_refused(tmp_path):
    wages(Wage(), {"gamma": [0, 0.5]}, out=tmp_path)
    doubled = TD.replace(approximator=fa.Linear(lambda obs: 2 * jnp.ones(1)))
    for learner, config, options, message in [
        (td0, TD, {"seeds": 2}, "no run with seed 1"),
        (td0, TD.replace(gamma=0.9), {}, "0 settings in"),
        (td0, doubled, {}, "other values than the one saved"),
        (td_lambda, td_lambda.Config(TD.approximator), {}, "holds runs of prediction.td0"),
        (td0, TD, {"out": tmp_path, "grid": {"gamma": [0, 0.5]}}, "different experiment"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            sweep(
                learner,
                config,
                Wage(),
                steps=4,
                points=4,
                measure=WEIGHT,
                policy="uniform",
                start=tmp_path,
                **options,
            )


def test_a_state_that_copies_its_settings_cannot_silently_keep_the_old_ones(tmp_path):
    class State(NamedTuple):
        total: jax.Array
        scale: jax.Array

    adder = types.SimpleNamespace(
        init=lambda config, key, obs: State(0.0, config["scale"]),
        update=lambda state, t: state._replace(total=state.total + state.scale * t.reward),
        predict=lambda state, obs: state.total,
    )
    options = {"steps": 1, "policy": "uniform", "measure": {"total": lambda state: state.total}}
    sweep(adder, {"scale": 1.0}, Wage(), out=tmp_path, **options)
    assert sweep(adder, {"scale": 1.0}, Wage(), start=tmp_path, **options).total.item() == 4
    with pytest.raises(fa.InputError, match="field named config"):
        sweep(adder, {"scale": 2.0}, Wage(), start=tmp_path, **options)

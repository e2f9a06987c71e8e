"""What a release saved still opens, whole. The expected values are what that release read back."""

import dataclasses
import zipfile
from pathlib import Path

import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa_lambda
from tests.released.sweeps import SEEDS, STOPPED, cases, named_leaves
from tests.support import sweep

CASES = cases()


@pytest.fixture(scope="module", params=["format_1"])
def saved(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    with zipfile.ZipFile(Path(__file__).with_name(f"{request.param}.zip")) as archive:
        archive.extractall(root)
    return root


def expected(saved, name, prefix):
    with np.load(saved / f"{name}.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@pytest.mark.parametrize("name", CASES)
def test_results_open_whole(saved, name):
    for partial in [True] if name == STOPPED else [False, True]:
        results = fa.load(saved / name, partial=partial)
        found = {key: variable.values for key, variable in results.variables.items()}
        np.testing.assert_equal(found, expected(saved, name, "results/"))
    if name != STOPPED:
        assert results.identical(fa.load(saved / name))


@pytest.mark.parametrize("name", CASES)
def test_states_open_whole_with_the_same_predictions(saved, name):
    case, probes = CASES[name], expected(saved, name, "probes")[""]
    for seed in SEEDS:
        state = fa.load_state(saved / name, case.learner, case.setting, case.env, seed=seed)
        old, leaves = expected(saved, name, f"state/{seed}/"), named_leaves(state)
        np.testing.assert_equal({path: leaves.get(path) for path in old}, old)
        np.testing.assert_allclose(
            [case.learner.predict(state, obs) for obs in probes],
            expected(saved, name, "predictions/")[str(seed)],
            rtol=1e-5,
            atol=1e-6,
        )


def test_a_stopped_sweep_is_partial_and_other_code_does_not_add_to_it(saved):
    case = CASES[STOPPED]
    with pytest.raises(fa.InputError, match=r"no results yet.*partial=True"):
        fa.load(saved / STOPPED)
    reached = fa.load(saved / STOPPED, partial=True).episode_return.notnull()
    assert reached.values.tolist() == [[True] * 2 + [False] * 8] * 2
    with pytest.raises(fa.InputError, match="still open it"):
        sweep(*case[:3], seeds=SEEDS, out=saved / STOPPED, **case.options)


class Config(sarsa_lambda.Config):
    """The config as a later release might have it."""

    temperature: float = 2.0
    rule: str = "plain"


class Fourier(fa.features.Fourier):
    """Features that the saved grid has, but not its base config."""

    phase: int = 0


def test_features_inside_a_list_may_gain_fields_too(tmp_path):
    case = CASES["sarsa-lambda"]
    bounds = case.env.low, case.env.high
    old, new = (
        sarsa_lambda.Config(fa.Linear(fa.features.Concatenation([kind(*bounds, order=1)] * 2)))
        for kind in (fa.features.Fourier, Fourier)
    )
    sweep(sarsa_lambda, old, case.env, steps=5, out=tmp_path)
    assert fa.load_state(tmp_path, sarsa_lambda, new, case.env).step == 5


def test_a_config_that_gains_fields_still_finds_its_states(saved):
    name, case = "sarsa-lambda", CASES["sarsa-lambda"]
    basis = Fourier(**dataclasses.asdict(case.setting.approximator.features))
    later = Config(fa.Linear(basis), lam=0.5)
    state = fa.load_state(saved / name, sarsa_lambda, later, case.env, seed=7)
    np.testing.assert_equal(np.asarray(state.params), expected(saved, name, "state/7/")[".params"])
    assert state.config.temperature == 2

    other_features = fa.Linear(basis.replace(phase=1))
    for change in {"temperature": 1}, {"rule": "new"}, {"approximator": other_features}, {"lam": 0}:
        with pytest.raises(fa.InputError, match="0 settings"):
            fa.load_state(saved / name, sarsa_lambda, later.replace(**change), case.env)


@pytest.mark.parametrize("name", [name for name in CASES if name != "sarsa-lambda"])
def test_agents_need_only_the_folder(saved, name):
    agent, old = fa.load_agent(saved / name, seed=7), expected(saved, name, "state/7/")
    leaves = named_leaves(agent.state)
    np.testing.assert_equal({path: leaves.get(path) for path in old}, old)
    assert agent.env.protocol == fa.envs.make(CASES[name].env).protocol


def test_a_labelled_setting_is_asked_for_and_runs_go_on_into_studies_tools(saved, tmp_path):
    case, folder = CASES["sarsa-lambda"], saved / "sarsa-lambda"
    with pytest.raises(fa.InputError, match="pass it as config="):
        fa.load_agent(folder, approximator="basis", lam=0.5)
    agent = fa.load_agent(folder, approximator="basis", lam=0.5, config=case.setting)
    grid, measure = (
        {"approximator": {"basis": case.setting.approximator}},
        {"w": lambda s: s.params},
    )
    config = case.setting.replace(step_size=0)
    later = sweep(case.learner, config, case.env, steps=1, grid=grid, measure=measure, start=folder)
    np.testing.assert_array_equal(later.w.squeeze(), agent.state.params)

    sweeps = {(name, "car"): fa.load(saved / name) for name in ("sarsa-lambda", "n-step-sarsa")}
    assert "| n-step-sarsa | −25 ± 0 |" in fa.analysis.table(sweeps)
    fa.analysis.write_report(sweeps, tmp_path / "report.html")

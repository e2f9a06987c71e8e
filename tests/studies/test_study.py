"""`fa.study`, with tasks whose best settings are known."""

import itertools
import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import q_learning, sarsa_lambda
from jaxrl_fa.prediction import td0, td_lambda
from jaxrl_fa.runner.execution import wave
from tests.runner import worker

pytestmark = pytest.mark.slow


class Levers(fa.envs.Env):
    """One step, in which the second lever pays about `prize` and the first about 0."""

    num_actions, num_states = 2, 1

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, key):
        return (), 0

    def step(self, key, state, action):
        return fa.envs.Outcome((), 0, self.prize * action + 0.01 * jax.random.normal(key), True)


def study(**options):
    learners = {"A & B_1": q_learning, "SARSA(λ)": (sarsa_lambda, None, {"lam": [0.5]})}
    arguments = {
        "learners": learners,
        "envs": {"small/../x": Levers(), "large": Levers(10.0)},
        "grid": {"epsilon": [0.2, 1]},
        "seeds": 4,
        "episodes": 200,
        "progress": False,
    }
    return fa.study(**arguments | options)


def assert_identical(a, b):
    assert list(a) == list(b)
    for key in a:
        for x, y in zip([a[key], *a.reruns[key]], [b[key], *b.reruns[key]], strict=True):
            xr.testing.assert_identical(x, y)


@pytest.fixture(scope="module")
def whole():
    return study()


def test_each_pair_is_its_sweep_and_winners_run_again_on_fresh_seeds(whole):
    env = fa.envs.make(Levers(10.0))
    config, grid = fa.presets.config(q_learning, env), {"epsilon": [0.2, 1]}
    alone = fa.sweep(q_learning, config, env, seeds=4, episodes=200, grid=grid, progress=False)
    xr.testing.assert_identical(whole["A & B_1", "large"], alone)
    best = fa.analysis.tuned(whole)["SARSA(λ)", "large"]
    assert (best.setting, best.seeds) == ({"epsilon": 0.2, "lam": 0.5}, "fresh")
    assert best.scores.seed.values.tolist() == list(range(10**6, 10**6 + 4))
    assert float(best.scores.mean()) == pytest.approx(9, abs=0.7)  # 1 − ε/2 of the prize
    assert fa.analysis.tuned(whole, last=0.5, minimize=True)["A & B_1", "large"].seeds == "held out"


def test_it_grows_loads_and_stays_in_its_folder(whole, tmp_path, monkeypatch):
    out, labels = tmp_path / "paper", []
    study(out=out, learners={"A & B_1": q_learning}, grid={"epsilon": [0.2]}, seeds=2, episodes=50)
    assert_identical(study(out=out, callback=lambda x: labels.append(x.attrs["label"])), whole)
    assert {"A & B_1 on large", "SARSA(λ) on large, fresh seeds"} < set(labels)
    assert list(tmp_path.iterdir()) == [out]
    assert len(list(out.glob("*/*/results.nc"))) == 8
    monkeypatch.setattr(wave.Wave, "chunks", lambda _: pytest.fail("it trained again"))
    assert_identical(study(out=out), whole)
    assert_identical(fa.load_study(out), whole)
    with pytest.raises(fa.InputError, match="load_study"):
        fa.load(out)
    with pytest.raises(fa.InputError, match="holds other files"):
        study(out=tmp_path)
    with pytest.raises(fa.InputError, match="200 episodes long"):
        study(out=out, episodes=100)
    assert_identical(fa.load_study(out), whole)


def test_a_study_stopped_at_any_write_resumes_to_the_same_bits(tmp_path, monkeypatch):
    small = {"learners": [q_learning], "envs": [Levers()], "episodes": 20}
    expected, replace = study(**small), Path.replace
    for stop in itertools.count():
        writes, out = itertools.count(), tmp_path / str(stop)

        def dying(path, target, writes=writes, stop=stop):
            if next(writes) == stop:
                raise SystemExit
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            try:
                study(out=out, **small)
                break
            except SystemExit:
                pass
        with pytest.raises(fa.InputError, match=r"was stopped|holds no study"):
            fa.load_study(out)
        assert_identical(study(out=out, **small), expected)
        assert_identical(fa.load_study(out), expected)
    assert stop >= 12


def test_a_killed_study_resumes_to_the_same_bits(whole, tmp_path):
    code = f"from tests.studies.test_study import study; study(out={str(tmp_path)!r}, checkpoint_seconds=0)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as process:
        while len(list(tmp_path.glob("*/*/experiment.json"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        time.sleep(random.Random(0).random())
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_identical(study(out=tmp_path), whole)


def test_two_processes_share_a_study_and_both_get_all_of_it(whole, tmp_path):
    with worker.pair([{}, {}], study=tmp_path) as processes:
        said = [json.loads(worker.hear(process)[-1]) for process in processes]
        assert [process.wait() for process in processes] == [0, 0]
    assert said == 2 * [fa.analysis.table(whole)]
    for key, results in fa.load_study(tmp_path).items():
        xr.testing.assert_equal(results, whole[key])


def test_an_environment_s_options_make_tasks_and_are_never_chosen():
    grid = {"epsilon": [0.2, 1], "env.prize": [1, 10]}
    done = study(learners=[q_learning], envs=[Levers()], grid=grid)
    best = fa.analysis.tuned(done)
    assert list(best) == [("q_learning", "Levers, prize=1"), ("q_learning", "Levers, prize=10")]
    assert [(x.setting, x.seeds) for x in best.values()] == 2 * [({"epsilon": 0.2}, "fresh")]
    np.testing.assert_allclose([x.scores.mean() for x in best.values()], [0.9, 9], rtol=0.1)


def test_prediction_is_ranked_by_its_error_and_a_list_loses_the_fields_that_a_learner_lacks():
    grid = [{"step_size": a, "lam": lam} for a in (0, 0.1) for lam in (0, 0.8)]
    done = study(learners=[td0, td_lambda], envs="RandomWalk19", grid=grid, episodes=10, seeds=2)
    assert [x.sizes["setting"] for x in done.values()] == [2, 4]
    best = fa.analysis.tuned(done)
    assert best["td_lambda", "RandomWalk19"].setting == {"step_size": 0.1, "lam": 0.8}
    assert best["td0", "RandomWalk19"].minimize


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"epsilom": [0.1]}}, "did you mean 'epsilon'"),
        (
            {"grid": {"lam": [2]}, "learners": [q_learning, sarsa_lambda]},
            "sarsa_lambda on small.*lam must",
        ),
        ({"envs": [Levers(), Levers(2.0)]}, "two of envs are called 'Levers'"),
        ({"learners": {"x": "sarsa"}}, "give a learner"),
        ({"variable": "episode_retrun"}, "did you mean 'episode_return'"),
        ({"variable": "episode_length"}, "minimize"),
        ({"bounds": {"large": (0, 10)}}, "bounds needs a poor score"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(options, message, tmp_path):
    with pytest.raises(fa.InputError, match=message):
        study(out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_s_list_cannot_lead_outside_it(tmp_path):
    study(out=tmp_path / "a", learners=[q_learning], envs=[Levers()], grid=None, episodes=2)
    content = json.loads((tmp_path / "a/study.json").read_text())
    content["sweeps"][0]["key"] = ["../a/q_learning", "Levers"]
    (tmp_path / "b").mkdir()
    (tmp_path / "b/study.json").write_text(json.dumps(content))
    with pytest.raises(fa.InputError, match="has no results"):
        fa.load_study(tmp_path / "b")


def test_the_report_opens_with_the_table_and_the_figure_has_a_panel_for_each_task(whole, tmp_path):
    fa.analysis.write_report(whole, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("<td>A &amp; B_1</td>") < page.index("<img") < page.index("Chance of beating")
    figure = fa.analysis.plot_study(whole)
    assert [ax.get_title() for ax in figure.axes] == ["small/../x", "large"]
    fresh = whole.reruns["A & B_1", "large"][0].episode_return.mean("seed")
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), fresh.squeeze())

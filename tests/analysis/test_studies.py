"""Tuning, statistics across tasks and tables, on synthetic scores whose truth is known."""

import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.analysis import tables
from jaxrl_fa.analysis.study import as_study


def results(scores, grid=None, first_seed=0, episodes=1):
    scores, grid = np.asarray(scores, float), grid or {}
    coords = grid | {"seed": first_seed + np.arange(scores.shape[-1])}
    diverged = xr.DataArray(np.isnan(scores), coords, list(coords))
    returns = diverged.copy(data=scores).expand_dims(episode=np.arange(episodes) + 1, axis=-1)
    return xr.Dataset({"episode_return": returns, "diverged": diverged})


def test_tuning_finds_a_known_best_and_its_interval_covers_the_chosen_setting_s_true_mean():
    rng, grid = np.random.default_rng(0), {"step_size": np.arange(1.0, 9)}
    truth, trials = np.array([0, 0.6, 0.6, 0.6, 0.6, 0.6, 1.6, 0.6]), 300
    for means, least_found in (
        (truth, 0.8),
        (0 * truth, 0),
    ):  # with no best, a naive score is all luck
        sweeps = {
            ("A", str(i)): results(rng.normal(means[:, None], 1, (8, 20)), grid)
            for i in range(trials)
        }
        best = fa.analysis.tuned(sweeps).values()
        chosen = np.array([int(each.setting["step_size"]) - 1 for each in best])
        interval = fa.analysis.confidence_interval(xr.concat([x.scores for x in best], "trial"))
        covered = (interval.low <= means[chosen]) & (means[chosen] <= interval.high)
        assert float(covered.mean()) == pytest.approx(0.95, abs=0.035)
        assert np.mean(chosen == 6) > least_found


def test_tuning_across_tasks_ignores_their_scales_and_failed_settings():
    grid, spread = {"lam": [0.1, 0.5, 0.7, 0.9]}, np.array([0, 0.01, 0.02, 0.03])
    sweeps = {
        ("A", "huge"): results(1000 * (np.c_[[3, 2, 0, 9]] + spread), grid),
        ("A", "tiny"): results(np.c_[[0, 2, 3, np.nan]] + spread, grid),
        ("A", "third"): results(np.c_[[0, 2, 1, 9]] + spread, grid).isel(lam=[3, 2, 1, 0]),
    }
    each = fa.analysis.tuned(sweeps)
    assert [(x.setting["lam"], x.on_edge) for x in each.values()] == [
        (0.9, ("lam",)),
        (0.7, ()),
        (0.9, ("lam",)),
    ]
    assert [x.setting for x in fa.analysis.tuned(sweeps, tune="Across-Envs").values()] == 3 * [
        {"lam": 0.5}
    ]
    bounds = {"huge": (0, 10), "tiny": (0, 10), "third": (0, 10)}
    scaled = fa.analysis.normalised_scores(sweeps, tune="across_envs", bounds=bounds)["A"]
    np.testing.assert_allclose(scaled["huge"], [302, 303])


def test_select_never_chooses_an_environment():
    scores = fa.analysis.scores(
        results([[[9, 9], [8, 8]], [[0, 0], [5, 5]]], {"env.gravity": [1, 2], "lam": [0, 0.9]})
    )
    choice = fa.analysis.select(scores)
    assert (choice.setting, choice.score, choice.on_edge) == ({"lam": 0.9}, 6.5, ("lam",))
    rows = fa.analysis.settings.as_rows(scores)
    assert fa.analysis.select(rows) == choice
    with pytest.raises(fa.InputError, match="not all run on the same environments"):
        fa.analysis.select(rows.isel(setting=[0, 3]))


def test_unequal_budgets_are_refused():
    with pytest.raises(fa.InputError, match="budgets on T differ"):
        fa.analysis.table({("A", "T"): results([1, 2]), ("B", "T"): results([1, 2], episodes=2)})


@pytest.mark.parametrize("seeds", [3, 10])
def test_intervals_across_tasks_cover(seeds):
    rng, normal, trials = np.random.default_rng(seeds), scipy.stats.norm, 200
    means = np.array([-1, 0, 1])  # by symmetry the IQM is 0
    covered = []
    for _ in range(trials):
        a, b = ({m: rng.normal(m - gap, 1, seeds) for m in means} for gap in (0, 1))
        found = [
            (fa.analysis.interquartile_mean(a), 0),
            (fa.analysis.probability_of_improvement(a, b), normal.cdf(2**-0.5)),
            (fa.analysis.performance_profile(a, [1]), normal.sf(1 - means).mean()),
        ]
        covered.append([(x.low <= truth <= x.high).item() for x, truth in found])
    assert (np.mean(covered, 0) >= 0.91).all(), np.mean(covered, 0)


def test_probabilities_match_scipy_and_never_drop_a_failed_run_or_claim_certainty():
    a, b = [1, 4, 4, 7], [0, 4, 5]
    chance = fa.analysis.probability_of_improvement({"T": a}, {"T": b})
    assert float(chance.centre) == pytest.approx(scipy.stats.mannwhitneyu(a, b).statistic / 12)
    assert fa.analysis.probability_of_improvement({"T": [3, 4]}, {"T": [1, 2]}).low < 0.5
    failed = fa.analysis.performance_profile({"T": [1, np.nan, 3]}, [2])
    assert (failed.missing.item(), np.isnan(failed.centre.item())) == (1, True)


def test_equal_learners_are_seldom_bold_and_a_clearly_better_one_is():
    rng, tasks = np.random.default_rng(0), list(map(str, range(200)))

    def bold(gains):
        sweeps = {
            (name, t): results(rng.normal(gain, 1, 10))
            for name, gain in gains.items()
            for t in tasks
        }
        return np.mean(
            [
                [x.is_bold for x in row[1:]]
                for row in tables.sheet(as_study(sweeps), "per_env").rows[1:]
            ],
            1,
        )

    assert bold({"A": 0, "B": 0}).sum() < 0.09
    tasks = tasks[:20]
    assert bold({"A": 0, "B": 4, "C": 1}).tolist() == [0, 1, 0]


ODD = {
    ("A & B_1", "50% <x|y>"): results([[0, 0, 0, 0], [11, 13, 11, 13]], {"step_size": [0.1, 0.2]}),
    ("[SARSA(λ)] \\ $^#~{Ω}", "50% <x|y>"): results([-1, -3, -1, -3]),
    ("*failed*", "50% <x|y>"): results([1, np.nan, 1, 1]),
    ("A & B_1", "other"): results([1, 2]),
}


def test_a_table_has_intervals_flags_and_plain_text():
    lines = fa.analysis.table(ODD).splitlines()
    assert lines[0] == r"| Learner | 50% \<x\|y\> | other |"
    assert lines[2] == r"| A \& B\_1 | 12 ± 13† | 1.5 ± 6.4 |"
    assert lines[3].endswith("| −2.0 ± 1.8 | not run |")
    assert lines[4] == r"| \*failed\* | 1 of 4 diverged | not run |"
    assert r"A \& B\_1 & 12 $\pm$ 13$^\dagger$ &" in fa.analysis.table(ODD, format="LaTeX")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles(tmp_path):
    clear = {key: x for key, x in ODD.items() if "failed" not in key[0]}
    body = fa.analysis.table(ODD, "latex") + fa.analysis.table(clear, "latex")
    assert r"\bfseries" in body
    text = "\\documentclass{article}\n\\begin{document}\n" + body + "\\end{document}\n"
    (tmp_path / "paper.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0

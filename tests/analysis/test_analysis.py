import csv

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa import analysis
from jaxrl_fa.control import sarsa
from tests.support import KEY

NAN = np.nan
HOSTILE = "=<script>$x^$ & _y"


def seeds(values):
    return xr.DataArray(values, dims=["trial", "seed"])


def results(returns, diverged=False, **grid):
    returns = np.array(returns, float)
    dims = [*grid, "seed", "step"]
    coords = grid | {
        "seed": range(returns.shape[-2]),
        "step": 10 * np.arange(1, returns.shape[-1] + 1),
    }
    variables = {
        "episode_return": (dims, returns),
        "episode_length": (dims, returns * 0 + 15),
        "diverged": (dims[:-1], np.broadcast_to(diverged, returns.shape[:-1])),
    }
    attrs = {
        "learner": "l",
        "env": "e",
        "backend": "b",
        "config": "{}",
        "protocol": "{}",
        "versions": "{}",
    }
    return xr.Dataset(variables, coords, attrs)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_a_t_interval_by_hand():
    interval = analysis.confidence_interval([1, 2, 3])
    assert [interval.low, interval.centre, interval.high] == pytest.approx(
        [2 - 4.302653 / 3**0.5, 2, 2 + 4.302653 / 3**0.5]
    )


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_intervals_cover_the_true_mean_at_30_seeds(method):
    rng = np.random.default_rng(0)
    for data, least in (rng.normal(1, 3, (4000, 30)), 0.93), (rng.exponential(1, (4000, 30)), 0.90):
        interval = analysis.confidence_interval(seeds(data), method=method)
        assert least <= ((interval.low < 1) & (interval.high > 1)).mean() <= 0.97


def test_tolerance_intervals_hold_their_share_of_runs():
    interval = analysis.tolerance_interval(seeds(np.random.default_rng(0).random((4000, 100))))
    assert interval.level >= 0.95
    assert (interval.high - interval.low >= 0.9).mean() == pytest.approx(interval.level, abs=0.015)
    few = analysis.tolerance_interval([3, 1, 2])
    assert (few.low, few.centre, few.high, few.level) == (1, 2, 3, pytest.approx(0.028))


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_one_seed_constant_returns_and_missing_runs(method):
    def parts(values):
        return [
            float(part) for part in analysis.confidence_interval(values, method=method).values()
        ]

    assert parts([5]) == [5, -np.inf, np.inf, 0]
    assert parts([-200] * 4) == [-200, -200, -200, 0]
    np.testing.assert_array_equal(parts([1, NAN, 3]), [NAN, NAN, NAN, 1])


def test_a_paired_difference_matches_seeds():
    first = xr.DataArray([1, 11, 21], {"seed": [0, 1, 2]})
    difference = analysis.paired_difference(first, xr.DataArray([20, 10, 0], {"seed": [2, 1, 0]}))
    assert (difference.low, difference.high) == (1, 1)
    with pytest.raises(fa.InputError, match="same values of seed"):
        analysis.paired_difference(first, first[:2])


def test_the_interquartile_mean_ignores_the_extremes():
    interval = analysis.interquartile_mean({"a": [-99, 1, 2, 3], "b": [4, 5, 6, 99]})
    assert interval.low <= interval.centre == 3.5 <= interval.high
    assert analysis.interquartile_mean({"a": [1, NAN], "b": [2, 3]}).centre.isnull()


def test_selection_is_free_of_the_maximums_bias():
    rng = np.random.default_rng(0)
    choices = [analysis.select(seeds(rng.normal(size=(20, 10)))) for _ in range(600)]
    assert np.mean([choice.naive for choice in choices]) == pytest.approx(1.867 / 10**0.5, abs=0.04)
    assert np.mean([choice.score for choice in choices]) == pytest.approx(0, abs=0.07)
    assert np.mean([choice.low < 0 < choice.high for choice in choices]) == pytest.approx(
        0.95, abs=0.03
    )


def test_selection_skips_settings_that_diverged():
    scores = xr.DataArray([[1, 2], [3, 4], [99, NAN]], {"lam": [0, 0.5, 1], "seed": [0, 1]})
    choice = analysis.select(scores)
    assert (choice.setting, choice.score, choice.excluded) == ({"lam": 0.5}, 4, 1)
    assert analysis.select(scores[:2, :1], minimize=True)[:4] == ({"lam": 0}, 1, -np.inf, np.inf)


def test_gaps_between_episodes_are_filled_but_divergence_is_not():
    data = results(
        [[NAN, 1, NAN, 3, NAN], [1, 2, NAN, NAN, NAN], [1, 2, NAN, NAN, NAN]], [False, False, True]
    )
    np.testing.assert_array_equal(
        analysis.curves(data), [[1, 1, 3, 3, 3], [1, 2, 2, NAN, NAN], [1, 2, NAN, NAN, NAN]]
    )
    np.testing.assert_allclose(analysis.scores(data), [2.2, NAN, NAN])
    assert analysis.scores(data, last=0.4)[0] == 3


def grid():
    returns = np.arange(24.0).reshape(2, 2, 2, 3)
    returns[1, 1, 0, 1:] = NAN
    return results(returns, np.isnan(returns[..., -1]), step_size=[0.1, 0.2], lam=["a", HOSTILE])


def test_plots_show_means_and_count_diverged_runs():
    ax = plt.subplots()[1]
    assert analysis.plot_curves(grid(), ax=ax) is ax
    np.testing.assert_array_equal(
        [line.get_ydata() for line in ax.lines[::3]], [[1.5, 2.5, 3.5], [19.5, NAN, NAN]]
    )
    assert ax.get_legend().get_texts()[-1].get_text().endswith("(1 of 2 diverged)")
    sensitivity, heat_map = analysis.plot_sensitivity(grid()), analysis.plot_heat_map(grid())
    np.testing.assert_allclose(sensitivity.lines[1].get_ydata(), [8.5, NAN])
    assert [text.get_text() for text in heat_map.texts] == ["1/2\nfailed"]
    for each in ax, sensitivity, heat_map:
        each.figure.canvas.draw()  # which would raise if the label were read as TeX


def test_value_and_policy_plots():
    state = sarsa.init(
        sarsa.Config(fa.Linear(fa.features.Identity(), [[0, -1], [0, 0], [0, 1]])),
        KEY,
        [0.0, 0.0],
        3,
    )
    values = analysis.plot_values(sarsa, state, "MountainCar-v0").collections[0].get_array()
    actions = analysis.plot_policy(sarsa, state, "MountainCar-v0").collections[0].get_array()
    assert (values[0, 0], actions[0, 0], actions[-1, 0]) == (pytest.approx(0.07), 0, 2)


def test_a_report_is_self_contained_keeps_labels_as_text_and_spares_other_files(tmp_path):
    for _ in range(2):
        analysis.write_report(
            {HOSTILE: grid(), "plain": results(np.ones((1, 3)))}, tmp_path / "report.html"
        )
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "1 of 8 diverged" in page
    assert page.count("src=") == page.count('src="data:image/png') == 5
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(fa.InputError, match="not a report"):
        analysis.write_report({"a": grid()}, tmp_path / "notes.html")


def test_csv_has_a_row_for_each_point(tmp_path):
    data = grid().assign(w=lambda d: xr.concat([d.episode_return, -d.episode_return], "w_dim_0"))
    analysis.to_csv(data, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 24
    assert [rows[7][key] for key in ("lam", "step", "episode_return", "w_1")] == [
        "'" + HOSTILE,
        "20",
        "7.0",
        "-7.0",
    ]
    assert (rows[19]["episode_return"], rows[19]["diverged"]) == ("", "True")
    with pytest.raises(fa.InputError, match="already exists"):
        analysis.to_csv(data, tmp_path / "a.csv")


def test_scores_follow_steps_and_not_points():
    uneven = results([[0, 0, 0, 1]]).assign_coords(step=[10, 20, 30, 100])
    assert (analysis.scores(uneven, last=0.5), analysis.scores(uneven)) == (1, pytest.approx(0.7))
    assert analysis.scores(results([[1, np.inf]])).isnull()


def test_many_environments_make_episodes_end_further_apart():
    data = results([[1, NAN, NAN, NAN]]).assign_attrs(config='{"num_envs": 2}')
    assert analysis.scores(data) == pytest.approx(1)


def test_the_interquartile_mean_matches_settings_by_label():
    task = xr.DataArray([[0, 0], [10, 10]], {"lam": [0, 0.9], "seed": [0, 1]})
    assert analysis.interquartile_mean({"a": task, "b": task[::-1]}).centre.values.tolist() == [
        0,
        10,
    ]

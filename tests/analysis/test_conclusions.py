"""The analysis draws the right conclusion by default, or asks."""

import csv

import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa import analysis
from jaxrl_fa.control import sarsa
from jaxrl_fa.prediction import td0
from tests.support import car_tiles, sweep

WALK = fa.exact.Problem("RandomWalk19", 1)


def prediction(**measure):
    """A step size of 0 learns nothing, and 1 is far too large."""
    config, grid = (
        td0.Config(fa.Linear(fa.features.OneHot(19)), gamma=1),
        {"step_size": [0, 0.1, 1]},
    )
    return sweep(td0, config, "RandomWalk19", seeds=6, steps=20_000, grid=grid, measure=measure)


def report_of(results, tmp_path):
    analysis.write_report({"sweep": results}, tmp_path / "report.html")
    return (tmp_path / "report.html").read_text()


def test_the_lowest_value_error_is_selected(tmp_path):
    results = prediction(value_error=WALK.value_error)
    assert analysis.select(analysis.scores(results)).setting == {"step_size": 0.1}
    assert "<strong>step_size=0.1</strong>" in report_of(results, tmp_path)
    with pytest.raises(fa.InputError, match="is a lower value_error better"):
        analysis.select(-analysis.scores(results))


def test_a_users_measure_is_shown_but_not_ranked_unasked(tmp_path):
    results = prediction(rmse=WALK.value_error)
    scores = analysis.scores(results)
    with pytest.raises(fa.InputError, match="is a lower rmse better"):
        analysis.select(scores)
    assert analysis.select(scores, minimize=True).setting == {"step_size": 0.1}
    assert "Best setting" not in report_of(results, tmp_path)


@pytest.mark.parametrize("format_1", [False, True])
def test_prediction_is_never_ranked_by_the_policys_return(format_1, tmp_path):
    results = prediction()
    if format_1:
        del results.attrs["task"]
    with pytest.raises(fa.InputError, match="cannot affect episode_return"):
        analysis.select(analysis.scores(results), minimize=False)
    assert "Best setting" not in report_of(results, tmp_path)


def test_scores_of_unequal_budgets_are_not_compared():
    def scores(**budget):
        config = sarsa.Config(car_tiles())
        return analysis.scores(sweep(sarsa, config, "MountainCar-v0", seeds=3, **budget))

    long = scores(steps=1000)
    assert analysis.paired_difference(long, long).centre == 0
    for other, words in (scores(steps=300), "300 steps"), (scores(episodes=2), "2 episodes"):
        with pytest.raises(fa.InputError, match=f"over 1,000 steps and over {words}"):
            analysis.paired_difference(long, other)


@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_bootstrap_intervals_from_few_seeds_cover_the_truth(count):
    rng = np.random.default_rng(0)
    tasks = {
        i: xr.DataArray(rng.normal(size=(1500, count)), dims=["trial", "seed"]) for i in range(3)
    }
    for interval in (
        analysis.confidence_interval(tasks[0], method="bootstrap"),
        analysis.interquartile_mean({0: tasks[0]}),
        analysis.interquartile_mean(tasks),
    ):
        assert ((interval.low < 0) & (interval.high > 0)).mean() >= 0.92


@pytest.mark.parametrize(
    ("centre", "half", "shown"),
    [(339.75, 160, "340 ± 160"), (-0.01234, 0.0996, "-0.01 ± 0.10"), (12.3456, 1.23, "12.3 ± 1.2")],
)
def test_the_summary_has_the_digits_that_its_interval_supports(centre, half, shown):
    returns = centre + half / 12.7062 * np.array([[-1], [1]])  # Student's t for two seeds
    variables = {
        "episode_return": (["seed", "episode"], returns),
        "diverged": ("seed", [False] * 2),
    }
    results = xr.Dataset(variables, {"seed": [0, 1], "episode": [1]})
    assert analysis.summary(results)[0]["whole run"] == shown


def test_an_exported_array_overwrites_no_other_column(tmp_path):
    results = prediction(w=lambda _: np.array([1.0, 2]), w_0=lambda _: 3.0)
    analysis.to_csv(results, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        row = next(csv.DictReader(file))
    assert [row[name] for name in ("w__0", "w__1", "w_0")] == ["1.0", "2.0", "3.0"]


@pytest.mark.parametrize("function", [analysis.scores, analysis.summary, analysis.plot_heat_map])
def test_a_dict_of_sweeps_is_named(function):
    with pytest.raises(fa.InputError, match="one sweep, not a dict"):
        function({"a": xr.Dataset()})

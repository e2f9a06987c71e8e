import itertools

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

import jaxrl_fa as fa
from jaxrl_fa import analysis
from jaxrl_fa.analysis import labels, style
from jaxrl_fa.control import rainbow, sarsa
from tests.support import KEY

STEPS = np.arange(1, 41) * 25_000
ALPHAS = 2.0 ** np.arange(-8, 0)
LAMS = [0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99]
AWKWARD = "_cost in $ & $x^"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def results(coords, dims, level=0.0):
    """Curves whose best α is 1/16 at λ=0, and 1/64 at λ≥0.8. With α≥0.5 and λ≥0.9 a run diverges."""
    data = xr.Dataset(coords=coords | {"seed": range(5), "step": STEPS})
    alpha, lam = data.coords.get("step_size", 1 / 16), data.coords.get("lam", 0.0)
    peak = level + 100 + 20 * lam - 3 * (np.log2(alpha) + 4 + 2 * (lam >= 0.8)) ** 2
    shape = [data.sizes[dim] for dim in (*dims, "seed", "step")]
    noise = xr.DataArray(np.random.default_rng(0).normal(size=shape), dims=[*dims, "seed", "step"])
    returns = noise + peak * (1 - np.exp(-data.step / 2e5)) + 2 * data.seed
    diverged = xr.zeros_like(noise.isel(step=0), bool) | (
        (data.seed == 0) & (alpha >= 0.5) & (lam >= 0.9)
    )
    return data.assign(
        episode_return=returns.where(~diverged | (data.step < 4e5)),
        episode_length=xr.ones_like(noise),
        diverged=diverged,
    )


def product(level=0.0, **grid):
    return results(grid, list(grid), level)


def listed(**fields):
    count = len(next(iter(fields.values())))
    coords = {name: ("setting", np.array(values)) for name, values in fields.items()}
    return results(coords | {"setting": range(count)}, ["setting"])


def search(count=64, **more):
    rng = np.random.default_rng(1)
    fields = {"step_size": 10 ** rng.uniform(-3, 0, count), "lam": rng.choice([0, 0.9], count)}
    return listed(**fields | more)


def line_labels(ax):
    return [line.get_label() for line in ax.lines]


def texts(legend):
    return [text.get_text() for text in legend.texts]


def looks(line):
    return to_hex(line.get_color()), repr(line._unscaled_dash_pattern), line.get_marker()


def assert_clear(legend, axes):
    figure = legend.get_figure(root=True)
    figure.draw_without_rendering()
    box = legend.get_window_extent()
    assert not any(box.overlaps(ax.bbox.padded(-1)) for ax in axes)
    assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
    assert all(ax.bbox.width > 1.5 * figure.dpi for ax in axes)


def test_a_list_of_settings_is_labelled_by_its_fields():
    data = listed(**{"step_size": [0.123456, 0.05], "lam": [0.0, 0.9], "env.gravity": [1.6, 9.8]})
    assert line_labels(analysis.plot_curves(data)) == [
        "α=0.123, λ=0, gravity=1.6",
        "α=0.05, λ=0.9, gravity=9.8",
    ]
    second = "step_size=0.05, lam=0.9, env.gravity=9.8"
    assert [row["setting"] for row in analysis.summary(data)] == [
        "step_size=0.123456, lam=0, env.gravity=1.6",
        second,
    ]
    one = data.sel(setting=1)
    assert analysis.summary(one)[0]["setting"] == second
    assert line_labels(analysis.plot_curves(one)) == ["α=0.05, λ=0.9, gravity=9.8"]
    assert analysis.plot_sensitivity(one).lines[0].get_xdata().tolist() == [0.05]
    assert analysis.plot_heat_map(one).images[0].get_array().shape == (1, 1)


def test_part_of_a_grid_can_be_plotted():
    part = product(step_size=ALPHAS[:2], lam=[0, 0.9]).sel(lam=0.9)
    assert line_labels(analysis.plot_curves(part)) == ["α=0.00391", "α=0.00781"]
    data = search()
    part = data.isel(setting=data.lam == 0)
    assert len(analysis.plot_sensitivity(part).lines[0].get_xdata()) == part.sizes["setting"]


def test_values_get_more_digits_only_where_they_would_mislead():
    shown = labels.texts([0.12341, 0.12344, 0.56789, 0.9999, 1024.0, 1234.5])
    assert list(shown.values()) == ["0.12341", "0.12344", "0.568", "0.9999", "1024", "1230"]


def test_fields_that_end_alike_keep_their_whole_names():
    data = product(**{"gamma": [0.9], "env.gamma": [0.5]})
    assert line_labels(analysis.plot_curves(data)) == ["γ=0.9, env.gamma=0.5"]


def test_the_users_names_stay_text():
    names = {"step_size": AWKWARD, "episode_return": "Score", "step": "Frames"}
    data = product(step_size=[0.1, 0.2], lam=[0, 0.5])
    curves = analysis.plot_curves(data, names=names)
    assert (curves.get_xlabel(), curves.get_ylabel()) == ("Frames", "Score")
    assert texts(curves.get_legend())[0] == r" _cost in \$ & \$x^=0.1, λ=0"
    others = analysis.plot_sensitivity(data, names=names), analysis.plot_heat_map(data, names=names)
    assert [ax.get_xlabel() for ax in others] == [style.plain(AWKWARD)] * 2
    for ax in curves, *others:
        ax.figure.draw_without_rendering()  # which would raise if a name were read as TeX
    with pytest.raises(fa.InputError, match="names must be a dict"):
        analysis.plot_curves(data, names=["a"])


def test_a_random_search_is_points():
    data = search()
    ax = analysis.plot_sensitivity(data)
    assert ax.get_xscale() == "log"
    assert [line.get_linestyle() for line in ax.lines] == ["None", "None"]
    expected = analysis.sensitivity(data).dropna("setting").sortby("step_size")
    bars = [c.get_segments() for c in ax.collections if hasattr(c, "get_segments")]
    bars = np.array(sorted(np.concatenate(bars).tolist()))
    np.testing.assert_allclose(bars[:, :, 1], np.column_stack([expected.low, expected.high]))

    points, crosses = analysis.plot_heat_map(data).collections
    np.testing.assert_allclose(np.sort(points.get_array()), np.sort(expected.centre))
    assert len(crosses.get_offsets()) == data.diverged.any("seed").sum() > 0


def test_a_list_that_fills_a_grid_is_drawn_as_one():
    data = listed(step_size=[0.2, 0.1, 0.2, 0.1], lam=[0, 0, 0.5, 0.5])
    assert [line.get_linestyle() for line in analysis.plot_sensitivity(data).lines] == ["-", "-"]
    cells = analysis.plot_heat_map(data).images[0].get_array()
    np.testing.assert_allclose(cells[:, ::-1].ravel(), analysis.sensitivity(data).centre)


def test_a_heat_map_hides_no_setting_and_mixes_no_tasks():
    with pytest.raises(fa.InputError, match="pick one value of gamma"):
        analysis.plot_heat_map(product(step_size=[0.1], lam=[0.0], gamma=[0.9, 1]))
    with pytest.raises(fa.InputError, match=r"pick one value of env\.gravity"):
        analysis.plot_heat_map(search(4, **{"env.gravity": [1, 2, 1, 2]}))


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([0.03, 0.06, 0.12], "log"),
        ([0.001, 0.003, 0.01, 0.03, 0.1], "log"),
        (2.0 ** np.arange(-16, 0), "log"),
        (np.geomspace(1e-4, 0.3, 40), "log"),
        ([0.1, 0.2, 0.4, 0.6, 0.8, 1], "linear"),
        (np.linspace(0.01, 1, 30), "linear"),
        ([0, 0.001, 0.01, 0.1], "symlog"),
    ],
)
def test_the_scale_suits_the_grid_and_ticks_do_not_touch(values, scale):
    ax = Figure(figsize=(3.5, 3), layout="constrained").add_subplot()
    analysis.plot_sensitivity(product(epsilon=values), "epsilon", ax=ax)
    ax.figure.draw_without_rendering()
    assert (ax.get_xscale(), ax.get_xlabel()) == (scale, "ε")
    boxes = [x.get_window_extent() for x in ax.get_xticklabels(which="both") if x.get_text()]
    assert len(boxes) >= 3
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_steps_are_shown_in_thousands_and_millions():
    shown = analysis.plot_curves(product()).xaxis.get_major_formatter()
    assert list(map(shown, [0, 500, 50_000, 1e6, 2.5e6])) == ["0", "500", "50k", "1M", "2.5M"]


def test_numbers_go_from_dark_to_light_and_categories_keep_their_order():
    ax = analysis.plot_curves(product(lam=[0.9, 0, 0.5]))
    lightness = [np.dot(to_rgb(line.get_color()), [0.21, 0.72, 0.07]) for line in ax.lines]
    assert lightness[1] < lightness[2] < lightness[0] < 0.8
    ax = analysis.plot_curves({f"learner {i}": product() for i in range(10)})
    assert [line.get_color() for line in ax.lines[:2]] == ["#0072b2", "#d55e00"]
    assert len(set(map(looks, ax.lines))) == 10


def test_a_second_plot_on_the_same_axes_differs_from_the_first():
    ax = analysis.plot_curves(product(lam=[0, 0.5]))
    ax.axhline(100, label="optimal")
    analysis.plot_curves(product(5, lam=[0, 0.5]), ax=ax)
    assert len({looks(line) for line in ax.lines if line.get_label() != "optimal"}) == 4
    assert "optimal" in texts(ax.get_legend())


CROWDS = {
    "8 by 8": lambda: product(step_size=ALPHAS, lam=LAMS),
    "4 by 4 by 4": lambda: product(step_size=ALPHAS[:4], lam=LAMS[:4], gamma=[0.5, 0.9, 0.99, 1]),
    "search": lambda: search(100),
    "categories": lambda: product(kind=[f"a long name, number {i}" for i in range(64)]),
}
HOSTS = {
    "new": lambda: None,
    "constrained": lambda: Figure(figsize=(6, 3.8), layout="constrained").add_subplot(),
    "no layout": lambda: Figure().add_subplot(),
}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("crowd", CROWDS)
def test_the_legend_is_clear_of_the_axes_and_inside_the_figure(crowd, host):
    data = CROWDS[crowd]()
    ax = analysis.plot_curves(data, ax=HOSTS[host](), band=None)
    assert_clear(ax.get_legend(), [ax])
    assert len(set(line_labels(ax))) == data.diverged.size // 5
    assert ("runs failed" in texts(ax.get_legend())) == bool(data.diverged.any())


def test_each_of_64_lines_can_be_found_from_the_legend():
    ax = analysis.plot_curves(product(step_size=ALPHAS, lam=LAMS), band=None)
    keys = dict(zip(texts(ax.get_legend()), ax.get_legend().legend_handles, strict=True))
    assert len(set(map(looks, ax.lines))) == 64
    for line in ax.lines:
        alpha, lam = line.get_label().partition(" (")[0].split(", ")
        assert looks(line)[:2] == (looks(keys[alpha])[0], looks(keys[lam])[1])
    assert [c.get_offsets()[0, 0] for c in ax.collections] == [375_000] * 3


def test_best_over_picks_the_known_best():
    data = product(step_size=ALPHAS, lam=[0, 0.8])
    ax = analysis.plot_curves(data, best_over="step_size")
    assert line_labels(ax) == ["λ=0 (best α=0.0625)", "λ=0.8 (best α=0.0156)"]
    best = data.episode_return.sel(step_size=1 / 64, lam=0.8).mean("seed")
    np.testing.assert_allclose(ax.lines[1].get_ydata(), best)
    both = analysis.plot_curves({"a": data, "b": product()}, best_over=["step_size", "lam"])
    assert line_labels(both) == ["a (best α=0.0156, λ=0.8)", "b"]

    means = analysis.sensitivity(data).centre
    (line,) = analysis.plot_sensitivity(data, best_over="lam").lines
    np.testing.assert_allclose(line.get_ydata(), means.max("lam"))
    (line,) = analysis.plot_sensitivity(data, best_over="lam", minimize=True).lines
    np.testing.assert_allclose(line.get_ydata(), means.min("lam"))
    cube = product(step_size=ALPHAS, lam=[0, 0.8], gamma=[0.9, 1])
    cells = analysis.plot_heat_map(cube, "gamma", "lam", best_over="step_size").images[0]
    np.testing.assert_allclose(
        cells.get_array(), analysis.sensitivity(cube).centre.max("step_size")
    )


def test_best_over_tunes_a_random_search_on_each_task():
    data = search(**{"env.gravity": [1.6, 9.8] * 32})
    ax = analysis.plot_sensitivity(data, "env.gravity", best_over=["step_size", "lam"])
    best = analysis.sensitivity(data).centre.groupby("env.gravity").max()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), best)


def test_best_over_passes_over_failures_but_shows_where_all_failed():
    data = product(step_size=[0.5, 1], lam=[0, 0.9])
    data["diverged"].loc[{"step_size": 0.5, "lam": 0, "seed": 1}] = True
    assert line_labels(analysis.plot_curves(data, best_over="step_size")) == [
        "λ=0 (best α=1)",
        "λ=0.9 (1 of 5 diverged)",
    ]


def test_best_over_refuses_what_it_cannot_rank():
    data = product(**{"step_size": [0.1, 0.2], "env.gravity": [1.6, 9.8]})
    for message, call in {
        "belongs to the task": lambda: analysis.plot_curves(data, best_over="env.gravity"),
        "step_size": lambda: analysis.plot_curves(data, best_over="stepsize"),
        "on an axis": lambda: analysis.plot_sensitivity(data, best_over="step_size"),
        "minimize=": lambda: analysis.plot_curves(data, "episode_length", best_over="step_size"),
        "cannot affect": lambda: analysis.plot_curves(
            data.assign_attrs(task="prediction"), "episode_return", best_over="step_size"
        ),
    }.items():
        with pytest.raises(fa.InputError, match=message):
            call()
    assert not plt.get_fignums()


def test_panels_share_colours_and_one_legend():
    panels = {
        f"task {i}": {"a": product(), AWKWARD: product(9), "c": product(20)} for i in range(5)
    }
    del panels["task 0"]["a"]
    panels["task 1"]["c"] = product(step_size=[1.0], lam=[0.9]).squeeze()
    figure = analysis.plot_panels(panels, figure=Figure(figsize=(10, 6)))
    assert not plt.get_fignums()
    assert [ax.get_title() for ax in figure.axes] == list(panels)
    assert figure.axes[0].get_subplotspec().get_geometry()[:2] == (2, 3)
    (legend,) = figure.legends
    assert texts(legend) == [style.plain(AWKWARD), "c", "a", "runs failed"]
    keys = dict(zip(texts(legend), legend.legend_handles, strict=True))
    for ax in figure.axes:
        assert ax.get_legend() is None
        for line in ax.lines:
            assert looks(line) == looks(keys[line.get_label().partition(" (")[0]])
    assert_clear(legend, figure.axes)


def test_panels_take_other_plots_and_colour_a_value_alike_in_each():
    panels = {
        "a": product(step_size=ALPHAS, lam=[0, 0.5]),
        "b": product(step_size=ALPHAS, lam=LAMS),
    }
    first, second = analysis.plot_panels(panels, plot=analysis.plot_sensitivity).axes
    assert first.lines[0].get_color() == second.lines[0].get_color()
    assert first.lines[1].get_color() not in [line.get_color() for line in second.lines]
    assert not analysis.plot_panels(panels, plot=analysis.plot_heat_map).legends
    with pytest.raises(fa.InputError, match="from titles to results"):
        analysis.plot_panels(product())


def car():
    table = fa.Linear(fa.features.Identity(), [[0, -1], [0, 0], [0, 1]])
    return sarsa, sarsa.init(sarsa.Config(table), KEY, [0.0, 0.0], 3), "MountainCar-v0"


def test_observations_and_actions_take_names():
    names, actions = ["position", "velocity"], ["left", AWKWARD, "right"]
    ax = analysis.plot_policy(*car(), dimensions=(1, 0), names=names, actions=actions)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("velocity", "position")
    assert texts(ax.get_legend()) == list(map(style.plain, actions))
    assert to_hex(ax.collections[0].to_rgba(2)) == "#009e73"
    assert to_hex(ax.get_legend().legend_handles[2].get_facecolor()) == "#009e73"
    assert_clear(ax.get_legend(), [ax])
    ax = analysis.plot_values(*car(), names={1: "velocity", "value": "v"})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("observation[0]", "velocity")
    assert ax.figure.axes[1].get_ylabel() == "v"
    with pytest.raises(fa.InputError, match="3 actions, but 2 names"):
        analysis.plot_policy(*car(), actions=names)
    with pytest.raises(fa.InputError, match="all 2 dimensions"):
        analysis.plot_values(*car(), names=actions)

    config = rainbow.Config(fa.Linear(fa.features.OneHot(1)), replay_capacity=10)
    ax = analysis.plot_distribution(rainbow, rainbow.init(config, KEY, 0, 2), 0, actions="ab")
    assert [text[:7] for text in texts(ax.get_legend())] == ["a, mean", "b, mean"]


@pytest.mark.filterwarnings("error")  # a missing glyph is only a warning
def test_a_pdf_is_vectors_but_for_meshes_and_no_setting_changes(tmp_path):
    plt.figure()  # which settles the backend, itself a setting
    before = dict(mpl.rcParams)
    analysis.plot_curves(product(lam=[0, 0.9])).figure.savefig(tmp_path / "curves.pdf")
    analysis.plot_policy(*car()).figure.savefig(tmp_path / "policy.pdf")
    curves, policy = ((tmp_path / name).read_bytes() for name in ("curves.pdf", "policy.pdf"))
    assert b"/Subtype /Image" not in curves
    assert b"/Subtype /Image" in policy
    assert len(policy) < 40_000
    assert dict(mpl.rcParams) == before

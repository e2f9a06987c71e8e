"""The ready loggers, read back from what the real packages wrote. Nothing is sent anywhere."""

import collections
import json
import struct
import sys

import jax
import numpy as np
import pytest
import xarray as xr
from tensorboard.backend.event_processing import event_file_loader, plugin_event_multiplexer
from tensorboard.util.tensor_util import make_ndarray

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa_lambda

nan = np.nan


@pytest.fixture(scope="module", autouse=True)
def wandb(tmp_path_factory):
    """The package, imported only once it is offline and kept out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in "DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
            patch.setenv(f"WANDB_{name}", str(tmp_path_factory.mktemp("wandb")))
        import wandb

        yield wandb
        wandb.teardown()


def in_tensorboard(folder):
    """Each curve as TensorBoard shows it, by run and tag."""
    reader = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"scalars": 0})
    reader.AddRunsFromDirectory(str(folder)).Reload()
    return {
        (run, tag): [
            (x.step, float(make_ndarray(x.tensor_proto))) for x in reader.Tensors(run, tag)
        ]
        for run, tags in reader.Runs().items()
        for tag in tags["tensors"]
    }


def wandb_records(folder):
    """wandb has no reader in Python. Its file has LevelDB's log format, after 7 bytes of its own."""
    from wandb.proto import wandb_internal_pb2

    data, at, record = next(folder.rglob("*.wandb")).read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, length, part = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + length]
        at += 7 + length
        at += left if (left := -at % 32768) < 7 else 0
        if part in (1, 4):  # a whole record, or the last part of one
            yield wandb_internal_pb2.Record.FromString(record)
            record = b""


def in_wandb(folder):
    """Each curve by its name and that of its axis."""
    axes, curves = {}, collections.defaultdict(list)
    for record in wandb_records(folder):
        if record.metric.step_metric:
            axes[record.metric.name] = record.metric.step_metric
        row = {x.key or x.nested_key[0]: json.loads(x.value_json) for x in record.history.item}
        for name in row.keys() & axes:
            curves[name, axes[name]].append((row[axes[name]], row[name]))
    return curves


def by_episodes(returns, diverged=False, lam=(0.0, 0.9), **attrs):
    """Results from a list for each setting, of a list for each seed."""
    returns, dims = np.array(returns, float), ("lam", "seed", "episode")
    settings, seeds, points = returns.shape
    return xr.Dataset(
        {
            "episode_length": (dims, returns),
            "diverged": (dims[:2], np.broadcast_to(diverged, (settings, seeds))),
        },
        {"lam": list(lam[:settings]), "seed": range(seeds), "episode": 1 + np.arange(points)},
        attrs,
    )


def test_a_real_sweep_gives_both_loggers_the_curves_of_its_plots(wandb, tmp_path):
    config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
    board = fa.callbacks.TensorBoard(tmp_path / "board")
    with wandb.init(mode="offline", dir=tmp_path) as run:
        logger = fa.callbacks.WandB(run)
        results = fa.sweep(
            sarsa_lambda,
            config,
            "CartPole-v1",
            seeds=2,
            steps=60,
            points=12,
            grid={"lam": [0, 0.9], "epsilon": [0.5, 1]},
            measure={"weights": lambda state: jax.tree.leaves(state.params)[0]},
            callback=lambda results: (board(results), logger(results)),
            progress=False,
        )
    assert results.episode_return.isnull().any()
    shown, logged = in_tensorboard(tmp_path / "board"), in_wandb(tmp_path)
    assert len(shown) == len(logged) == 4 * 2
    for name in "episode_return", "episode_length":
        means = fa.analysis.curves(results, name).sel(lam=0.9, epsilon=0.5).mean("seed")
        expected = np.c_[means.step, means]
        np.testing.assert_allclose(shown["lam=0.9,epsilon=0.5", name], expected, rtol=1e-6)
        np.testing.assert_allclose(logged[f"{name}/lam=0.9,epsilon=0.5", "step"], expected)


def test_wandb_takes_settings_in_waves_and_sweeps_in_turn(wandb, tmp_path):
    with wandb.init(mode="offline", dir=tmp_path) as run:
        log = fa.callbacks.WandB(run)
        log(by_episodes([[[1, 2]], [[nan, nan]]], label="A*"))
        log(by_episodes([[[1, 2]], [[3, 4]]], label="A*"))
        log(by_episodes([[[5, 6]]], label="B"))
    assert in_wandb(tmp_path) == {
        ("A×/episode_length/lam=0", "A×/episode"): [(1, 1), (2, 2)],
        ("A×/episode_length/lam=0.9", "A×/episode"): [(1, 3), (2, 4)],
        ("B/episode_length/lam=0", "B/episode"): [(1, 5), (2, 6)],
    }


def test_a_point_is_written_once_when_every_seed_has_passed_it(tmp_path):
    log, waiting = fa.callbacks.TensorBoard(tmp_path), [[nan] * 3] * 2
    log(by_episodes([[[1, 2, 3], [nan] * 3], waiting]))
    assert in_tensorboard(tmp_path) == {}
    log(by_episodes([[[1, 2, 3], [3, nan, nan]], waiting]))
    assert in_tensorboard(tmp_path) == {("lam=0", "episode_length"): [(1, 2)]}
    for _ in range(2):
        log(by_episodes([[[1, 2, 3], [3, 4, 5]], [[7, 8, nan], [7, 8, 9]]]))
    assert in_tensorboard(tmp_path) == {
        ("lam=0", "episode_length"): [(1, 2), (2, 3), (3, 4)],
        ("lam=0.9", "episode_length"): [(1, 7), (2, 8)],
    }
    (file,) = (tmp_path / "lam=0").iterdir()
    events = event_file_loader.EventFileLoader(str(file)).Load()
    assert [x.step for x in events if x.summary.value] == [1, 2, 3]


def test_a_diverged_run_ends_the_mean_and_is_counted(tmp_path):
    log = fa.callbacks.TensorBoard(tmp_path)
    log(by_episodes([[[1, nan, nan, nan], [3, 4, nan, nan]]], [True, False]))
    log(by_episodes([[[1, nan, nan, nan], [3, 4, 5, nan]]], [True, True]))
    assert in_tensorboard(tmp_path) == {
        ("lam=0", "episode_length"): [(1, 2)],
        ("lam=0", "diverged"): [(2, 0.5), (3, 0.5), (4, 1)],
    }


def test_a_point_where_no_episode_ended_waits_for_the_one_under_way(tmp_path):
    values = {
        "episode_return": [1, nan, 3, nan],
        "error": [5, nan, 7, 8],
        "ongoing_steps": [0, 1, 0, 1],
        "ongoing_return": [nan, 9, nan, 4],
    }
    whole = xr.Dataset({name: ("step", x) for name, x in values.items()}, {"step": [1, 2, 3, 4]})
    log, seen = fa.callbacks.TensorBoard(tmp_path), []
    for step in 1, 2, 3, 4:
        log(whole.where(whole.step <= step).assign(diverged=False).expand_dims(seed=[0]))
        seen.append([x for _, x in in_tensorboard(tmp_path)[".", "episode_return"]])
    assert seen == [[1], [1], [1, 3, 3], [1, 3, 3, 4]]
    assert in_tensorboard(tmp_path)[".", "error"] == [(1, 5), (3, 7), (4, 8)]
    assert len(in_tensorboard(tmp_path)) == 2


def test_a_list_of_settings_is_named_by_its_fields(tmp_path):
    results = by_episodes([[[1]], [[2]], [[3]]], lam=range(3)).rename(lam="setting")
    fields = {"lam": ("setting", [0.5, 0.5, 1]), "trace": ("setting", ["a", "a", "b?"])}
    fa.callbacks.TensorBoard(tmp_path)(results.assign_coords(fields))
    names = {"lam=0.5,trace=a#0", "lam=0.5,trace=a#1", "lam=1,trace=b%3F"}
    assert {run for run, _ in in_tensorboard(tmp_path)} == names


def test_sweeps_never_share_a_curve_or_leave_the_folder(tmp_path):
    log = fa.callbacks.TensorBoard(tmp_path)
    sweeps = {
        "": {},
        "sweep (2)/": {"env": "other"},
        "Q(λ)/car/": {"label": "Q(λ)/car"},
        "Q(λ)/car (2)/": {"label": "Q(λ)/car", "config": "other"},
        ".%2E/": {"label": ".."},
    }
    for i, attrs in enumerate(sweeps.values()):
        log(by_episodes([[[i]]], **attrs))
    expected = {(f"{name}lam=0", "episode_length"): [(1, i)] for i, name in enumerate(sweeps)}
    assert in_tensorboard(tmp_path) == expected


def test_a_resumed_sweep_replaces_its_curves(tmp_path):
    fa.callbacks.TensorBoard(tmp_path)(by_episodes([[[1, 2, nan]]]))
    fa.callbacks.TensorBoard(tmp_path)(by_episodes([[[1, 2, 3]]]))
    assert in_tensorboard(tmp_path) == {("lam=0", "episode_length"): [(1, 1), (2, 2), (3, 3)]}


def test_only_the_first_process_logs(tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    fa.callbacks.TensorBoard(tmp_path / "logs")(by_episodes([[[1]]]))
    assert not (tmp_path / "logs").exists()


def test_bad_arguments_and_missing_packages_are_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(fa.InputError, match="is a file"):
        fa.callbacks.TensorBoard(tmp_path / "file")
    with pytest.raises(fa.InputError, match=r"wandb\.init"):
        fa.callbacks.WandB("project")
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(fa.InputError, match=r"\[tensorboard\]"):
        fa.callbacks.TensorBoard(tmp_path)

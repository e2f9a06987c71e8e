"""Saved work survives odd paths, stopped requests, damage and full disks."""

import resource
import tracemalloc
import zipfile

import filelock
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
from jaxrl_fa.prediction import td0
from jaxrl_fa.runner.execution import wave
from jaxrl_fa.runner.planning import cgroups, devices, placement
from jaxrl_fa.runner.storage import archive, rows
from tests.support import assert_close, sweep

pytestmark = pytest.mark.slow

WALK = td0, td0.Config(fa.Linear(fa.features.OneHot(19)), step_size=0.1), "RandomWalk19"
WEIGHTS = {"w": lambda state: state.params}


def walk(out=None, **options):
    return sweep(*WALK, measure=WEIGHTS, out=out, **{"seeds": 2} | options)


def stop(out, chunks=1, **options):
    """Ask for a sweep, and press Ctrl-C once it has saved so many chunks."""
    left = iter(range(chunks - 1, -1, -1))

    def interrupt(_):
        if not next(left):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        walk(out, checkpoint_seconds=0, callback=interrupt, **options)


def assert_states_match_results(out):
    results = fa.load(out)
    for seed in results.seed.values:
        state = fa.load_state(out, *WALK, seed=seed)
        np.testing.assert_array_equal(state.params, results.w.sel(seed=seed)[-1])


@pytest.mark.parametrize("name", ["lam=[0, 0.9]", "[a]/b", "*?", "{x} %20 #é:"])
def test_any_path_works(name, tmp_path, resumed_from):
    stop(tmp_path / name, steps=1000)
    xr.testing.assert_identical(walk(tmp_path / name, steps=1000), walk(steps=1000))
    assert resumed_from == [0, 256, 0]
    assert_states_match_results(tmp_path / name)


def test_a_stopped_request_for_more_steps_binds_nothing(tmp_path, resumed_from):
    first = walk(tmp_path, steps=400, points=4)
    stop(tmp_path, chunks=4, steps=8e8)
    assert fa.load_state(tmp_path, *WALK).step == 400
    assert_states_match_results(tmp_path)
    xr.testing.assert_identical(walk(tmp_path, steps=400, points=4), first)

    # The stopped runs are past step 500, where this request has a point and theirs had none.
    xr.testing.assert_identical(walk(tmp_path, steps=800, points=8), walk(steps=800, points=8))
    assert resumed_from == [0, 400, 400, 0]
    assert_states_match_results(tmp_path)


def test_a_stopped_requests_work_is_used_where_it_suits(tmp_path, resumed_from):
    walk(tmp_path, steps=400, points=1)
    stop(tmp_path, steps=8e8)
    found = walk(tmp_path, steps=1200, points=1)
    assert resumed_from == [0, 400, 656]
    np.testing.assert_array_equal(found.w[:, -1], walk(steps=1200, points=1).w[:, -1])


def test_a_request_that_ends_just_where_another_was_stopped(tmp_path, resumed_from):
    stop(tmp_path, steps=1024, points=4)
    assert walk(tmp_path, steps=256, points=1).step.values.tolist() == [256]
    assert resumed_from == [0]
    assert_states_match_results(tmp_path)


def test_a_stopped_request_for_more_episodes_binds_nothing(tmp_path, resumed_from):
    first = walk(tmp_path, episodes=1)
    stop(tmp_path, chunks=2, episodes=10**5)
    xr.testing.assert_identical(walk(tmp_path, episodes=2), walk(episodes=2))
    end = first.episode_length.max()
    assert resumed_from == [0, end, end, 0]
    assert_states_match_results(tmp_path)


def test_a_stopped_request_for_more_seeds_binds_nothing(tmp_path, resumed_from):
    stop(tmp_path, seeds=30, steps=1000)
    walk(tmp_path, seeds=3, steps=1000)
    assert fa.load(tmp_path).seed.values.tolist() == [0, 1, 2]
    assert_states_match_results(tmp_path)
    xr.testing.assert_identical(walk(tmp_path, seeds=30, steps=1000), walk(seeds=30, steps=1000))
    assert resumed_from == [0, 0, 256, 0]
    assert_states_match_results(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_running_stopping_and_damage_gives_the_right_numbers(
    seed, tmp_path, monkeypatch
):
    rng, finished, found = np.random.default_rng(seed), 0, None
    truth = walk(seeds=4, steps=6000, points=60)
    chunks = wave.Wave.chunks

    def never_repeating_finished_work(self):
        if found is not None:
            is_old = np.isin(self.plan.members(self.rows)[1], found.seed)
            assert (self.table.steps[self.rows[is_old]] >= finished).all()
        return chunks(self)

    monkeypatch.setattr(wave.Wave, "chunks", never_repeating_finished_work)
    for _ in range(6):
        steps = finished + 100 * rng.integers(3, 10)
        request = {"seeds": rng.integers(1, 5), "steps": steps, "points": steps // 100}
        if rng.random() < 0.5:
            stop(tmp_path, **request)
        else:
            walk(tmp_path, **request)
            finished = steps
            if rng.random() < 0.5:
                (tmp_path / "results.nc").write_bytes(b"damaged")
                walk(tmp_path, **request)
        if finished:
            found = fa.load(tmp_path)
            assert found.step[-1] == finished
            xr.testing.assert_equal(found, truth.sel(seed=found.seed, step=found.step))
            assert_states_match_results(tmp_path)


def test_no_checkpoint_is_dropped_until_the_new_one_reads_back(tmp_path, monkeypatch):
    stop(tmp_path, chunks=2, steps=8e8)
    before = sorted(tmp_path.rglob("*.npz*"))
    monkeypatch.setattr(zipfile.ZipFile, "testzip", lambda _: "run.steps")
    with pytest.raises(OSError, match="does not read back"):
        walk(tmp_path, steps=8e8, checkpoint_seconds=0)
    assert sorted(tmp_path.rglob("*.npz*")) == before
    assert len(before) == 2


def test_a_flipped_bit_in_the_results_is_found_and_they_are_rebuilt(tmp_path, resumed_from):
    first = walk(tmp_path, steps=1000, points=3)
    data = bytearray((tmp_path / "results.nc").read_bytes())
    data[data.index(first.episode_length.values[0, 0].tobytes()) + 6] ^= 16
    (tmp_path / "results.nc").write_bytes(data)
    with pytest.raises(fa.InputError, match=r"damaged.*rebuilds"):
        fa.load(tmp_path)
    walk(tmp_path, steps=1000, points=3)
    xr.testing.assert_identical(fa.load(tmp_path), first)
    assert resumed_from == [0]


def test_a_finished_sweep_needs_no_lock_and_so_no_writable_disk(tmp_path, monkeypatch):
    first = walk(tmp_path, steps=10)
    monkeypatch.setattr(filelock, "FileLock", lambda *_, **__: pytest.fail("it wanted to write"))
    xr.testing.assert_identical(walk(tmp_path, steps=10), first)


def test_a_missing_list_of_runs_is_named(tmp_path):
    walk(tmp_path, steps=10)
    next(tmp_path.rglob("runs.json")).unlink()
    for use in lambda: walk(tmp_path, steps=20), lambda: fa.load_state(tmp_path, *WALK):
        with pytest.raises(fa.InputError, match=r"runs\.json is missing"):
            use()


def test_an_export_to_a_full_disk_leaves_nothing(tmp_path):
    results, limits = walk(steps=100), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            fa.analysis.to_csv(results, tmp_path / "a.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lazy", [(), ""])
def test_arrays_of_any_kind_are_saved_in_parts(lazy, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "PIECE_BYTES", 64)
    monkeypatch.setattr(archive, "_LARGE_BYTES", 0)
    arrays = {
        "run['a/b as c']": [np.arange(30.0).reshape(15, 2).T, np.ones((1, 15))],
        "empty": [np.zeros((2, 0))],
        "flags": [np.array([True, False])],
        "half": [np.array([1.5, -2], jnp.bfloat16)],
    }
    archive.save(tmp_path / "a.npz", arrays)
    for name, found in archive.load(tmp_path / "a.npz", lazy=lazy).items():
        whole = np.concatenate(arrays.pop(name))
        for index in slice(None), np.int64(1), np.array([0, 1, 1]), np.array([1, 0]):
            part, expected = found[index], whole[index]
            assert (part.dtype, part.shape) == (expected.dtype, expected.shape)
            assert part.tobytes() == expected.tobytes()
    assert not arrays


@pytest.mark.optimised
def test_large_states_are_never_all_in_memory_twice(tmp_path, resumed_from, monkeypatch):
    """A sweep that fitted would otherwise be killed each time that it resumed."""
    config = dqn.Config(fa.Neural(fa.networks.MLP((4,))), replay_capacity=2**20, learning_starts=0)
    task = dqn, config, "CartPole-v1"
    monkeypatch.setattr(placement, "wave_size", lambda _, runs, __: runs)
    monkeypatch.setattr(placement, "_VMAP_WEIGHT_BYTES", 0)  # a run to a block, as on Atari
    monkeypatch.setattr(archive, "_LARGE_BYTES", 2**20)
    monkeypatch.setattr(rows, "PIECE_BYTES", 2**16)
    sweep(*task, seeds=8, steps=50, points=1, out=tmp_path, device="cpu")
    with zipfile.ZipFile(next(tmp_path.rglob("*.npz"))) as saved:
        size = sum(member.file_size for member in saved.infolist())

    tracemalloc.start()  # it sees NumPy's memory, and not the device's
    try:
        found = sweep(*task, seeds=8, steps=100, points=2, out=tmp_path, device="cpu")
        state = fa.load_state(tmp_path, *task, seed=7)
        assert tracemalloc.get_traced_memory()[1] < 0.75 * size
    finally:
        tracemalloc.stop()
    xr.testing.assert_identical(found, sweep(*task, seeds=8, steps=100, points=2, device="cpu"))
    assert resumed_from == [0, 50, 0]
    assert_close(state, fa.train(*task, seed=7, steps=100, device="cpu"))


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_memory_is_that_of_the_container_or_job(line, folder, names, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    for group, limit in (tmp_path / folder, 5000), (tmp_path / folder / "step", "max"):
        group.mkdir(parents=True)
        (group / names[0]).write_text(f"{limit}\n")
        (group / names[1]).write_text("3000\n")
        (group / "memory.stat").write_text(f"anon 2500\n{names[2]} 500\n")
    monkeypatch.setattr(cgroups, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    assert devices.host_memory() == 2500

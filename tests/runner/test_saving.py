import os
import random
import resource
import signal
import time
import types

import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, fitted_q, sarsa_lambda
from jaxrl_fa.prediction import td0
from jaxrl_fa.runner.execution import wave
from jaxrl_fa.runner.storage import archive
from tests.runner import worker
from tests.runner.worker import hear, launch, steps_in
from tests.support import Compilations, assert_close, car_tiles, loop, sweep

pytestmark = pytest.mark.optimised

KINDS = ["linear", "dqn"]
TD = td0.Config(fa.Linear(fa.features.OneHot(1)))
KILLS = int(os.environ.get("KILLS", "2"))


def forbid_training(monkeypatch):
    monkeypatch.setattr(wave.Wave, "chunks", lambda _: pytest.fail("it trained again"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", KINDS)
def test_more_steps_and_seeds_run_only_what_is_new_and_equal_one_long_sweep(
    kind, tmp_path, monkeypatch
):
    whole = worker.sweep(kind, seeds=4, steps=100)
    worker.sweep(kind, seeds=4, steps=55, out=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(wave.Wave, "start", lambda *_: pytest.fail("it started again"))
        xr.testing.assert_identical(worker.sweep(kind, seeds=4, steps=100, out=tmp_path), whole)

    started, start = [], wave.Wave.start
    monkeypatch.setattr(
        wave.Wave,
        "start",
        lambda self: started.extend(self.plan.members(self.rows)[1]) or start(self),
    )
    more = worker.sweep(kind, seeds=[5, 4, 0], steps=100, out=tmp_path)
    assert (started, more.seed.values.tolist()) == ([5, 4], [5, 4, 0])
    forbid_training(monkeypatch)
    xr.testing.assert_identical(worker.sweep(kind, seeds=4, steps=100, out=tmp_path), whole)
    xr.testing.assert_identical(fa.load(tmp_path).sel(seed=range(4)), whole)
    assert xr.load_dataset(tmp_path / "results.nc").sizes["seed"] == 6


def test_more_episodes_carry_on_and_old_points_are_kept(tmp_path, resumed_from):
    first = worker.sweep("linear", seeds=2, episodes=2, out=tmp_path / "a")
    xr.testing.assert_identical(
        worker.sweep("linear", seeds=3, episodes=4, out=tmp_path / "a"),
        worker.sweep("linear", seeds=3, episodes=4),
    )
    worker.sweep("linear", steps=30, points=3, out=tmp_path / "b")
    assert worker.sweep("linear", steps=100, points=4, out=tmp_path / "b").step.values.tolist() == [
        10,
        20,
        30,
        50,
        75,
        100,
    ]
    assert resumed_from == [0, first.episode_length.sum("episode").max(), 0, 0, 0, 30]


def test_a_finished_sweep_compiles_nothing_and_lost_results_are_rebuilt(tmp_path, monkeypatch):
    first = worker.sweep("linear", seeds=2, steps=50, out=tmp_path)
    forbid_training(monkeypatch)
    (tmp_path / "results.nc").write_bytes(b"damaged")
    with pytest.raises(fa.InputError, match="damaged"):
        fa.load(tmp_path)
    with Compilations() as compilations:
        xr.testing.assert_identical(worker.sweep("linear", seeds=2, steps=50, out=tmp_path), first)
    assert compilations.count == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_that_is_killed_at_random_resumes_to_identical_results(
    kind, tmp_path, resumed_from
):
    """It saves after every short chunk, so most kills land in a save. Set KILLS for more of them."""
    job = {"seeds": 4, "steps": (KILLS + 2) * (400_000 if kind == "linear" else 8000)}
    cache, rng = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}, random.Random(0)
    reached = [0]
    for signal_number in [signal.SIGKILL] * KILLS + [signal.SIGTERM]:
        with launch(cache, kinds=[kind], out=tmp_path, checkpoint_seconds=0, **job) as process:
            heard = hear(process, until="chunk") + hear(process, until="chunk")
            time.sleep(0.3 * rng.random())
            process.send_signal(signal_number)
            heard += hear(process)
            assert process.wait() == -signal_number
        assert steps_in(heard, "from")[0] in reached[-2:]  # a kill can cost the last chunk
        reached = steps_in(heard, "chunk")
    assert not (tmp_path / kind / "results.nc").exists()
    xr.testing.assert_identical(
        worker.sweep(kind, out=tmp_path / kind, **job), worker.sweep(kind, **job)
    )
    assert resumed_from == [reached[-1], 0]


def test_ctrl_c_saves_before_it_stops(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
    with pytest.raises(KeyboardInterrupt):
        sweep(
            td0,
            TD,
            loop(),
            steps=1e8,
            out=tmp_path,
            callback=lambda _: signal.raise_signal(signal.SIGINT),
        )
    assert 256 < fa.load_state(tmp_path, td0, TD, loop()).step < 1e8
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(fa.InputError, match="no results yet"):
        fa.load(tmp_path)


def test_a_repeated_sigterm_waits_for_the_save_and_a_second_ctrl_c_does_not(tmp_path):
    def twice(number):
        def stop(*_):
            raise KeyboardInterrupt

        usual, out = signal.signal(number, stop), tmp_path / number.name
        send = lambda _: [signal.raise_signal(number) for _ in range(2)]  # noqa: E731
        try:
            with pytest.raises(KeyboardInterrupt):
                sweep(td0, TD, loop(), steps=1e8, out=out, callback=send)
        finally:
            signal.signal(number, usual)
        return list(out.rglob("*.npz"))

    assert twice(signal.SIGTERM)
    assert not twice(signal.SIGINT)


def test_a_full_disk_loses_nothing(tmp_path, resumed_from):
    worker.sweep("linear", seeds=4, steps=2000, points=2, out=tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # larger writes now fail
    try:
        with pytest.raises(OSError, match="earlier checkpoints are whole"):
            worker.sweep("linear", seeds=4, steps=4000, points=4, out=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert fa.load(tmp_path).step[-1] == 2000
    xr.testing.assert_identical(
        worker.sweep("linear", seeds=4, steps=4000, points=4, out=tmp_path),
        worker.sweep("linear", seeds=4, steps=4000, points=4),
    )
    assert resumed_from == [0, 2000, 2000, 0]


@pytest.mark.parametrize("damage", ["cut", "flip", "flip in a large array", "delete"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(
    damage, tmp_path, resumed_from, monkeypatch
):
    if damage == "flip in a large array":
        monkeypatch.setattr(archive, "_LARGE_BYTES", 0)
    for steps in 40, 70:
        worker.sweep("dqn", seeds=2, steps=steps, out=tmp_path)
    (newest,) = tmp_path.rglob("1-done-at-70.npz")
    data = bytearray(newest.read_bytes())
    data[data.index(b"NUMPY", data.index(b"run.state.params")) + 130] ^= 1
    newest.write_bytes({"cut": data[:-100], "delete": b""}.get(damage, data))
    expected = worker.sweep("dqn", seeds=2, steps=100)
    with pytest.warns(RuntimeWarning, match=r"1-done-at-70.npz is damaged"):
        xr.testing.assert_identical(worker.sweep("dqn", seeds=2, steps=100, out=tmp_path), expected)
    assert resumed_from == [0, 40, 0, 40]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config": TD.replace(gamma=0.5)}, r"config.gamma was 0.99, and is now 0.5"),
        ({"env": loop(max_steps=3)}, "protocol.max_steps was None, and is now 3"),
        ({"env": loop(2.0)}, "computation has changed"),
        ({"grid": {"gamma": [0.5, 0.9]}}, "grid.gamma was .* can only grow"),
        ({"steps": 5}, "10 steps long, not 5"),
        ({"points": 2}, "points was 10"),
        ({"measure": {"w": lambda state: state.params}}, "variables was"),
    ],
)
def test_a_different_experiment_is_refused_and_nothing_changes(changes, message, tmp_path):
    arguments = {"learner": td0, "config": TD, "env": loop(), "steps": 10, "out": tmp_path}
    sweep(**arguments)
    before = files(tmp_path)
    with pytest.raises(fa.InputError, match=message):
        sweep(**arguments | changes)
    assert files(tmp_path) == before


def test_an_edited_rule_never_gets_the_old_numbers(tmp_path):
    def learner(bonus):
        update = lambda state, t: td0.update(state, t.replace(reward=t.reward + bonus))  # noqa: E731
        return types.SimpleNamespace(init=td0.init, update=update, predict=td0.predict)

    sweep(learner(1), TD, loop(), steps=10, out=tmp_path)
    sweep(learner(1), TD, loop(), steps=10, out=tmp_path)
    with pytest.raises(fa.InputError, match="computation has changed"):
        sweep(learner(1.0001), TD, loop(), steps=10, out=tmp_path)


def test_other_files_and_running_sweeps_are_left_alone(tmp_path):
    (tmp_path / "results.nc").write_text("someone's")
    with pytest.raises(fa.InputError, match=r"holds other files \(results.nc\)"):
        sweep(td0, TD, loop(), steps=10, out=tmp_path)
    assert list(files(tmp_path).values()) == [b"someone's"]
    again = lambda _: sweep(td0, TD, loop(), steps=10, out=tmp_path / "busy")  # noqa: E731
    with pytest.raises(fa.InputError, match="still running"):
        sweep(td0, TD, loop(), steps=10, out=tmp_path / "busy", callback=again)


@pytest.mark.parametrize("learner", [sarsa_lambda, dqn, fitted_q])
def test_a_trained_state_loads(learner, tmp_path):
    config = learner.Config(
        car_tiles() if learner is sarsa_lambda else fa.Neural(fa.networks.MLP((4,)))
    )
    sweep(
        learner,
        config,
        "MountainCar-v0",
        seeds=[4, 9],
        steps=300,
        grid={"gamma": [0.5, 0.9]},
        out=tmp_path,
    )
    state = fa.load_state(tmp_path, learner, config.replace(gamma=0.9), "MountainCar-v0", seed=9)
    assert_close(
        state, fa.train(learner, config.replace(gamma=0.9), "MountainCar-v0", seed=9, steps=300)
    )
    with pytest.raises(fa.InputError, match="0 settings"):
        fa.load_state(tmp_path, learner, config, "MountainCar-v0", seed=9)
    with pytest.raises(fa.InputError, match="no checkpoint of seed 1"):
        fa.load_state(tmp_path, learner, config.replace(gamma=0.9), "MountainCar-v0", seed=1)


def assert_each_seed_is_as_it_is_alone(prefix):
    for kind in KINDS:
        alone = xr.concat(
            [worker.sweep(kind, seeds=[seed], steps=100, device="cpu") for seed in range(7)], "seed"
        )
        tolerance = 0 if kind == "linear" else 1e-5
        xr.testing.assert_allclose(fa.load(f"{prefix}-{kind}.nc"), alone, rtol=0, atol=tolerance)


def test_seven_seeds_on_four_devices(tmp_path):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    with launch(
        devices, kinds=KINDS, out=tmp_path, seeds=7, steps=100, copy=tmp_path / "all"
    ) as process:
        assert process.wait() == 0
    assert "4 ×" in fa.load(tmp_path / "dqn").attrs["backend"]
    assert_each_seed_is_as_it_is_alone(tmp_path / "all")


def test_two_processes_share_a_sweep_that_one_began(tmp_path, resumed_from):
    worker.sweep("linear", seeds=2, steps=55, out=tmp_path / "linear", device="cpu")
    own = [{"copy": tmp_path / str(i)} for i in range(2)]
    with worker.pair(own, kinds=KINDS, out=tmp_path, seeds=7, steps=100) as processes:
        taken_up = [steps_in(hear(process), "from") for process in processes]
        assert [process.wait() for process in processes] == [0, 0]
    assert taken_up == [[55, 0, 0], [0, 0]]
    assert "2 processes" in fa.load(tmp_path / "dqn").attrs["backend"]
    for i in range(2):
        assert_each_seed_is_as_it_is_alone(tmp_path / str(i))

    # Every process's runs resume.
    expected = worker.sweep("linear", seeds=7, steps=200, points=200, device="cpu")
    resumed_from.clear()
    longer = worker.sweep("linear", seeds=7, steps=200, points=200, out=tmp_path / "linear")
    xr.testing.assert_equal(longer, expected)
    assert resumed_from == [100, 100, 100]


def test_a_refused_or_abandoned_extension_leaves_the_results_in_reach(tmp_path, monkeypatch):
    first = worker.sweep("linear", seeds=2, episodes=2, out=tmp_path)
    with pytest.raises(fa.InputError, match="more than half"):
        worker.sweep("linear", seeds=10**5, episodes=10**7, out=tmp_path)
    with pytest.raises(ZeroDivisionError):
        worker.sweep("linear", seeds=5, episodes=9, out=tmp_path, callback=lambda _: 1 / 0)
    forbid_training(monkeypatch)
    xr.testing.assert_identical(worker.sweep("linear", seeds=2, episodes=2, out=tmp_path), first)

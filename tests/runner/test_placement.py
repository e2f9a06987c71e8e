"""Which devices a sweep takes, and how many runs it holds at once. A CPU stands in for the card."""

import jax
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa, sarsa_lambda
from jaxrl_fa.runner.execution import wave
from jaxrl_fa.runner.planning import placement
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.devices import Workers
from jaxrl_fa.runner.planning.plan import Plan
from tests.support import car_tiles, sweep

pytestmark = pytest.mark.slow

TILES = sarsa, sarsa.Config(car_tiles()), "MountainCar-v0"
WEIGHTS = {"w": lambda state: state.params}
CPU = jax.devices("cpu")[0]


@pytest.fixture
def card(monkeypatch):
    """JAX's default device is now a GPU, beside a host with 4 cores."""
    card, host = Workers([CPU]), Workers([CPU])
    card.platform, card.are_cores, card.devices, host.devices = "gpu", False, [CPU], [CPU] * 4
    card.free_memory = lambda: 1e9
    platforms = {None: card, "gpu": card, "cpu": host}
    monkeypatch.setattr(Workers, "read", platforms.get)
    monkeypatch.setattr(Workers, "of_platform", platforms.get)
    return card


@pytest.fixture
def waves(monkeypatch):
    """The number of runs in each wave that is advanced."""
    sizes, chunks = [], wave.Wave.chunks
    monkeypatch.setattr(
        wave.Wave, "chunks", lambda self: sizes.append(len(self.rows)) or chunks(self)
    )
    return sizes


def platform(*arguments, **options):
    return Plan(*arguments, budget=Budget.read(10, None, None, 10), **options).workers.platform


@pytest.mark.usefixtures("card")
def test_only_a_small_linear_sweep_goes_to_the_hosts_cores():
    assert [platform(*TILES, seeds=seeds) for seeds in (1, 400, 401)] == ["cpu", "cpu", "gpu"]
    assert platform(*TILES, seeds=201, grid={"gamma": [0.9, 1]}) == "gpu"
    network = fa.Neural(fa.networks.MLP())
    assert platform(dqn, dqn.Config(network), "CartPole-v1", seeds=1) == "gpu"
    long_trace = fa.Linear(car_tiles().features.replace(hash_size=2**20))
    assert platform(sarsa_lambda, sarsa_lambda.Config(long_trace), TILES[2], seeds=1) == "gpu"
    assert platform(*TILES, seeds=1, device="gpu") == "gpu"
    assert platform(*TILES, seeds=10**4, device="cpu") == "cpu"


@pytest.mark.usefixtures("card")
def test_a_resumed_sweep_stays_where_it_began_unless_told(tmp_path):
    def backend(steps, device=None):
        return sweep(*TILES, seeds=2, steps=steps, out=tmp_path, device=device).backend[:3]

    found = [backend(10, "gpu"), backend(20), backend(30, "cpu"), backend(40)]
    assert found == ["gpu", "gpu", "cpu", "cpu"]


def test_a_sweep_that_began_on_a_platform_that_is_gone_goes_on(card, tmp_path):
    card.platform = "tpu"
    sweep(*TILES, seeds=2, steps=10, out=tmp_path, device="gpu")
    assert sweep(*TILES, seeds=2, steps=20, out=tmp_path).backend.startswith("cpu")


@pytest.mark.parametrize("device", ["cpu", " CPU", CPU, [CPU, CPU]], ids=str)
def test_ways_to_name_a_device(device):
    assert sweep(*TILES, steps=1, device=device).backend.startswith("cpu (")


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("gup", "unknown device 'gup'"),
        ("tpu", "no tpu device"),
        (0, "a platform"),
        ([], "a platform"),
    ],
)
def test_a_device_that_is_not_there_is_named(device, message):
    with pytest.raises(fa.InputError, match=message):
        sweep(*TILES, steps=1, device=device)


def test_compile_for_gives_the_memory_of_a_block(card):
    compiled = fa.compile_for("gpu", *TILES, seeds=100, steps=10)
    weights = 100 * 3 * 648 * 4
    assert isinstance(compiled, jax.stages.Compiled)
    assert weights < compiled.memory_analysis().argument_size_in_bytes < 1.05 * weights
    with pytest.raises(fa.InputError, match="needs 2 programs"):
        fa.compile_for("gpu", *TILES, steps=10, grid={"approximator.features.tiles": [2, 4]})


def test_waves_are_sized_from_what_the_compiled_program_needs(card, waves):
    def hungry(state):
        """It needs 8 MB for each run, whose state has 8 kB."""
        return jax.numpy.sort(state.params.ravel()[:1000, None] + state.params[0, :500].repeat(4))[
            :, 7
        ].sum()

    card.free_memory = lambda: 6e7
    options = {"steps": 2, "measure": {"hungry": hungry}}
    sweep(*TILES, seeds=24, device="gpu", **options)
    assert (sum(waves), len(waves) > 3) == (24, True)
    largest = fa.compile_for("gpu", *TILES, seeds=24, **options)
    assert 1.5e7 < placement.memory_needed(largest) < 6e7


def run_out_of_memory(monkeypatch, above, after_steps=0):
    advance = wave.Wave._advance

    def limited(self, block, turns):
        if len(self.rows) > above and self.table.steps[self.rows].max() >= after_steps:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        advance(self, block, turns)

    monkeypatch.setattr(wave.Wave, "_advance", limited)


@pytest.mark.parametrize("saving", ["no folder", "not yet", "already"])
def test_waves_shrink_if_the_card_still_runs_out(saving, card, waves, monkeypatch, tmp_path):
    options = {"seeds": 7, "steps": 600, "points": 6, "measure": WEIGHTS, "device": "gpu"}
    expected = sweep(*TILES, **options)
    run_out_of_memory(monkeypatch, above=2, after_steps=1)
    out = None if saving == "no folder" else tmp_path
    started, start = [], wave.Wave.start
    monkeypatch.setattr(wave.Wave, "start", lambda self: started.append(1) or start(self))
    found = sweep(*TILES, out=out, checkpoint_seconds=0 if saving == "already" else 1e3, **options)
    xr.testing.assert_allclose(expected, found, atol=1e-5)
    assert (waves[1:3], sum(waves[3:]), max(waves[3:])) == ([7, 4], 7, 2)
    assert (len(started) == 1) == (saving == "already")
    if out:
        for seed in range(7):
            state = fa.load_state(out, *TILES, seed=seed)
            assert (state.step, state.params.tolist()) == (600, found.w[seed, -1].values.tolist())


def test_a_single_run_that_runs_out_is_named(card, monkeypatch):
    run_out_of_memory(monkeypatch, above=0)
    with pytest.raises(fa.InputError, match="one run does not fit in the free memory of gpu"):
        sweep(*TILES, seeds=2, steps=10, device="gpu")


def test_a_device_need_not_report_its_memory():
    workers = Workers([CPU])
    workers.platform = "gpu"
    assert CPU.memory_stats() is None
    assert workers.free_memory() == float("inf")

"""Two processes on loopback. Whatever stops either, both save and leave in good order."""

import itertools
import os
import random
import signal
import time

import pytest
import xarray as xr

import jaxrl_fa as fa
from tests.runner import worker
from tests.runner.worker import hear, last_step

pytestmark = pytest.mark.optimised

# Only a stop, or the end of a share, makes a checkpoint.
JOB = {"seeds": 2, "steps": 100_000, "points": 4, "checkpoint_seconds": 1e6, "device": "cpu"}
TERMINATED = 128 + signal.SIGTERM

# The process that is ahead, those that get the signal, and what the one ahead has last said.
STOPS = [
    (0, (0, 1), "done"),
    (1, (0,), "done"),
    (0, (1,), "joined"),
    *itertools.product([0, 1], [(0,), (1,), (0, 1)], ["done", "compiling"]),
    *itertools.product([1, 0], [(0, 1), (0,)], ["joined"]),
    (1, (1,), "joined"),
]
SIGTERMS = int(os.environ.get("SIGTERMS", "3"))


@pytest.fixture(scope="module")
def whole():
    return worker.sweep("linear", **JOB)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    return lambda *own, **job: worker.pair(own, cache, kinds=["linear"], **JOB | job)


@pytest.fixture
def assert_nothing_lost(tmp_path, whole, resumed_from):
    def check(heard):
        reached = [step for step in map(last_step, heard) if 0 < step < JOB["steps"]]
        never_began = [step for step in map(last_step, heard) if step == 0]
        xr.testing.assert_equal(worker.sweep("linear", out=tmp_path / "linear", **JOB), whole)
        assert resumed_from == reached + never_began[:1]

    return check


def one_crawls(ahead):
    return [{"crawl": process != ahead} for process in range(2)]


@pytest.mark.parametrize("trial", range(SIGTERMS))
def test_a_sigterm_loses_nothing_whichever_process_is_ahead(
    trial, pair, tmp_path, assert_nothing_lost
):
    """Set SIGTERMS=20 for every case."""
    ahead, targets, moment = STOPS[trial % len(STOPS)]
    with pair(*one_crawls(ahead), out=tmp_path) as processes:
        heard = [
            hear(process, until=moment if i == ahead or moment != "done" else "chunk")
            for i, process in enumerate(processes)
        ]
        time.sleep(random.Random(trial).random() * (moment != "joined"))
        for target in targets:
            processes[target].send_signal(signal.SIGTERM)
        heard = [before + hear(process) for before, process in zip(heard, processes, strict=True)]
        statuses = [process.wait() for process in processes]
    assert_nothing_lost(heard)
    assert statuses == [TERMINATED] * 2


def test_ctrl_c_in_the_process_that_waits_stops_the_other(pair, tmp_path, assert_nothing_lost):
    with pair(*one_crawls(ahead=0), out=tmp_path) as (first, second):
        heard = hear(first, until="done"), hear(second, until="chunk")
        first.send_signal(signal.SIGINT)
        heard[1].extend(hear(second))
        assert [first.wait(), second.wait()] == [-signal.SIGINT] * 2
    assert_nothing_lost(heard)


def test_an_error_in_one_process_is_raised_in_the_other_once_it_has_saved(pair, tmp_path):
    trigger = tmp_path / "fail"
    with pair({"fail_on": trigger}, {}, crawl=True, out=tmp_path) as (first, second):
        heard = hear(second, until="chunk")
        trigger.touch()
        heard += hear(second)
        assert "ZeroDivisionError('a logger broke')" in hear(first)[-1]
        assert [first.wait(), second.wait()] == [1, 1]
    assert "process 0 stopped with ZeroDivisionError: a logger broke" in heard[-1]
    assert worker.saved_step("linear", tmp_path / "linear", seed=1) == last_step(heard)


def test_a_sigterm_while_the_results_are_written_lets_that_finish(pair, tmp_path, whole):
    with pair({"sigterm_on_writing": True}, {}, out=tmp_path) as processes:
        assert [process.wait() for process in processes] == [TERMINATED] * 2
    xr.testing.assert_equal(fa.load(tmp_path / "linear"), whole)


def test_the_first_to_finish_waits_outside_any_collective(pair, tmp_path):
    """With one seed, process 1 has nothing to do but wait. There is no folder to share through."""
    job = {"seeds": 1, "steps": 200}
    own = [{"copy": tmp_path / str(i)} for i in range(2)]
    with pair(*own, crawl=True, piece_bytes=1000, **job) as processes:
        assert [process.wait() for process in processes] == [0, 0]
    expected = worker.sweep("linear", **JOB | job)
    for i in range(2):
        xr.testing.assert_equal(fa.load(tmp_path / f"{i}-linear.nc"), expected)


def test_processes_that_ask_for_different_seeds_are_refused(pair):
    with pair({"seeds": [0, 1]}, {"seeds": [2, 3]}) as processes:
        for process in processes:
            assert "must ask for the same sweep" in hear(process)[-1]

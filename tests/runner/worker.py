"""Sweeps for the tests that need a process of their own: `python -m tests.runner.worker ...`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa_lambda


def experiment(kind):
    if kind == "linear":
        learner, env, weights = sarsa_lambda, "MountainCar-v0", lambda state: state.params
        config = sarsa_lambda.Config(
            fa.Linear(fa.features.TileCoding((-1.2, -0.07), (0.5, 0.07))),
            step_size=0.03,
            epsilon=0.05,
        )
    else:
        learner, env, weights = dqn, "CartPole-v1", lambda state: state.params["head"]["kernel"]
        config = dqn.Config(
            fa.Neural(fa.networks.MLP((16,))),
            replay_capacity=64,
            learning_starts=0,
            train_period=1,
            target_period=7,
        )
    return (learner, config, env), {"w": weights}


def sweep(kind, **options):
    arguments, measure = experiment(kind)
    return fa.sweep(*arguments, measure=measure, progress=False, **options)


def saved_step(kind, out, seed=0):
    return fa.load_state(out, *experiment(kind)[0], seed=seed).step


@contextlib.contextmanager
def launch(environment=None, **job):
    with subprocess.Popen(
        [sys.executable, "-m", "tests.runner.worker", json.dumps(job, default=str)],
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | (environment or {}),
    ) as process:
        watchdog = threading.Timer(300, process.kill)  # so that a hang is a failure
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@contextlib.contextmanager
def pair(own, environment=None, **job):
    """Two processes of one cluster. `own` has what each adds to the job."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {"JAX_PLATFORMS": "cpu"} | (environment or {})
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                launch(environment, cluster={"port": port, "process": i}, **job | own[i])
            )
            for i in range(2)
        ]


def hear(process, until=None):
    """The lines that a process says, up to one that starts with a word, or else to its end."""
    lines = []
    for line in process.stdout:
        lines.append(line.strip())
        if until and line.startswith(until):
            return lines
    assert until is None, f"it ended after {lines[-3:]}"
    return lines


def steps_in(lines, *words):
    return [int(line.split()[1]) for line in lines if line.startswith(words)]


def last_step(lines):
    return max(steps_in(lines, "chunk", "done"), default=0)


def say(*words):
    print(*words, flush=True)


def join(port, process):
    address = f"127.0.0.1:{port}"
    # Any collective now fails. They time out, so a process that is far ahead would die in one.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(
        address, 2, process, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    say("joined")


def narrate(crawl):
    """Say how far each chunk got, before it can be saved. A sweep that crawls never finishes."""
    from jaxrl_fa.runner.execution import wave

    start, chunks, advance = wave.Wave.start, wave.Wave.chunks, wave.Wave._advance

    def narrated(self):
        say("from", self.table.steps[self.rows].min())
        for _ in chunks(self):
            word = "chunk" if self.table.is_active(self.rows).any() else "done"
            say(word, self.table.steps[self.rows].min())
            yield

    wave._CHUNK_SECONDS = 0
    wave.Wave.start = lambda self: say("compiling") or start(self)
    wave.Wave.chunks = narrated
    if crawl:
        wave.Wave._advance = lambda self, block, _: time.sleep(0.05) or advance(self, block, 5)


def on_writing_results(act):
    to_netcdf = xr.Dataset.to_netcdf
    xr.Dataset.to_netcdf = lambda *args, **options: act() or to_netcdf(*args, **options)


def fail_once_there_is(path):
    if os.path.exists(path):
        raise ZeroDivisionError("a logger broke")


def main(job):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
    if cluster := job.pop("cluster", None):
        join(**cluster)
    if "study" in job:
        from tests.studies.test_study import study  # its imports start the backend

        return say(json.dumps(fa.analysis.table(study(out=job["study"]))))
    if os.environ.get("LOOP") == "accelerator":
        from tests.support import force_accelerator_loop

        force_accelerator_loop(setattr)
    narrate(job.pop("crawl", False))
    if size := job.pop("piece_bytes", None):
        from jaxrl_fa.runner.execution import board

        board._PIECE_BYTES = size
    if trigger := job.pop("fail_on", None):
        job["callback"] = lambda _: fail_once_there_is(trigger)
    if job.pop("sigterm_on_writing", False):
        on_writing_results(lambda: signal.raise_signal(signal.SIGTERM))
    copy, out = job.pop("copy", None), job.pop("out", None)
    for kind in job.pop("kinds"):
        try:
            results = sweep(kind, out=out and f"{out}/{kind}", **job)
        except Exception as error:
            say("raised", repr(error))
            raise
        if copy:
            results.to_netcdf(f"{copy}-{kind}.nc", engine="h5netcdf")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))

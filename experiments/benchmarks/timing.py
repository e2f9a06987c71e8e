"""Timing in a process of its own, which keeps peak memory and core counts apart. Linux only."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
_READY = "ready"


def seconds(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def best_of(tries, work):
    return min((seconds(work) for _ in range(tries)), key=lambda timed: timed[0])


def cores():
    return len(os.sched_getaffinity(0))


def report(**figures):
    """Send a child's figures to `spawn`."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps({"peak_gb": peak} | figures))


def start(script, *args, python=sys.executable, only_core=None):
    pin = (
        []
        if only_core is None
        else ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[only_core])]
    )
    return subprocess.Popen(
        [*pin, python, HERE / script, *map(str, args)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def wait_for_turn():
    """In a child: say that it is ready, and wait until the parent calls `finish`."""
    print(_READY, flush=True)
    sys.stdin.read()


def wait_until_ready(process):
    """Wait until a child has called `wait_for_turn`, or has failed."""
    any(line.decode().strip() == _READY for line in process.stdout)


def finish(process):
    output = process.communicate()[0]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return json.loads(output.splitlines()[-1])


def spawn(*args, **options):
    return finish(start(*args, **options))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def rate(steps_per_second):
    scale, unit = (
        (1e6, "M")
        if steps_per_second >= 1e6
        else (1e3, "k")
        if steps_per_second >= 1e3
        else (1, "")
    )
    return f"{steps_per_second / scale:.3g}{unit}"


def describe(figures):
    """A rate, with whatever else was reported."""
    notes = {
        "compile": "compile {:.1f} s",
        "timed": "timed {:.2f} s",
        "left_out": "left out {:.2f} s",
        "peak_gb": "{:.2f} GB",
        "score": "return {:.3g}",
        "episodes": "{:.0f} episodes",
    }
    shown = [
        text.format(figures[key])
        for key, text in notes.items()
        if figures.get(key, 0) == figures.get(key)
    ]
    return f"{rate(figures['rate'])} ({', '.join(shown)})"

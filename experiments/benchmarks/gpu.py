"""Ours beside the peers on a GPU: `make gpu-benchmark`. Run nothing else meanwhile.

Each side of each row is a process. As many as there are cores compile side by side, and once all of
those are ready they are timed one at a time.
"""

import os
import subprocess
import sys
from pathlib import Path

import timing
import tyro
from gpu_workloads import PEERS, ROWS

ROOT = timing.HERE.parents[1]


def main(
    workloads: tyro.conf.Positional[tuple[str, ...]] = (),
    peers: Path = ROOT / ".peers",
    peer_python: Path = ROOT / ".venv-purejax/bin/python",
    small: bool = False,
):
    """Print the table.

    Args:
        workloads: Only these, such as tiles or pqn.
        peers: A folder with clones of purejaxrl and purejaxql.
        peer_python: A Python that has their dependencies.
        small: Two runs and few steps, on any backend, only to see that it works.
    """
    # The processes share the card, so each takes only the memory that it uses.
    os.environ.update(PEERS=str(peers.resolve()), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    if not small:
        probe = "import jax; assert jax.default_backend() == 'gpu', 'this JAX has no GPU'"
        for python in sys.executable, peer_python:
            subprocess.run([python, "-c", probe], check=True)
    rows = [row for row in ROWS if row.workload in (workloads or PEERS)]
    if small:
        rows = {row.workload: row._replace(runs=2, steps=_few(row)) for row in rows}.values()

    timing.print_header(
        "Workload",
        "Runs",
        "Ours, steps/s",
        "Peer",
        "Its steps/s",
        "Ratio",
        "Required",
        "Ours ran on",
    )
    rows, together = list(rows), max(timing.cores() // 2, 1)
    for first in range(0, len(rows), together):
        _compare(rows[first : first + together], peer_python)


def _few(row):
    return 8_192 if row.workload == "pqn" else row.steps // 10


def _compare(rows, peer_python):
    sides = {"gpu_ours.py": sys.executable, "gpu_peers.py": peer_python}
    pairs = [
        [timing.start(script, *row[:3], python=python) for script, python in sides.items()]
        for row in rows
    ]
    processes = [process for pair in pairs for process in pair]
    try:
        for process in processes:
            timing.wait_until_ready(process)
        for row, pair in zip(rows, pairs, strict=True):
            ours, theirs = map(timing.finish, pair)
            timing.print_row(
                row.workload,
                f"{row.runs:,}",
                timing.describe(ours),
                PEERS[row.workload],
                timing.describe(theirs),
                f"{ours['rate'] / theirs['rate']:.2f}×",
                f"{row.required}×",
                ours["backend"],
            )
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    tyro.cli(main)

"""Ours beside the baselines, on the whole machine and on one core: `make benchmark`.

Name workloads as arguments to run only those. Run nothing else meanwhile.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timing
from workloads import LONG_RUNS, QUESTIONS, WORKLOADS

ROOT = timing.HERE.parents[1]
# Which jax suits rejax best depends on the workload.
REJAX = [ROOT / f".venv-rejax-{jax}/bin/python" for jax in ("0.10.2", "0.11.2")]
NAMES = sys.argv[1:] or WORKLOADS


def c_loop(lam):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "mountain_car")
        flags = ["-O3", "-march=native", "-ffast-math"]
        subprocess.run(
            ["cc", *flags, timing.HERE / "mountain_car.c", "-o", program, "-lm"], check=True
        )
        speed, episodes = max(
            tuple(map(float, subprocess.check_output([program, str(lam)]).split()))
            for _ in range(3)
        )
    return {"rate": speed, "episodes": episodes}


def rejax(name, seeds, **options):
    each = [timing.spawn("peer_rejax.py", name, seeds, python=x, **options) for x in REJAX]
    return max(each, key=lambda figures: figures["rate"])


def peer(name, work):
    """The peer's figures on the whole machine, and on one core."""
    if work.peer == "C loop":
        return (c_loop(0.9 if name == "traces" else 0),) * 2
    if work.peer == "our uniform DQN":
        pinned = timing.spawn("ours.py", "dqn", one_core_share(work), only_core=0)
        return timing.spawn("ours.py", "dqn", work.seeds), pinned
    if work.peer == "our step sizes":
        pinned = timing.spawn("ours.py", "step-sizes", one_core_share(work), only_core=0)
        return timing.spawn("ours.py", "step-sizes", work.seeds), pinned
    if work.peer == "our sweep":
        return timing.spawn("ours.py", "one-run", 1), timing.spawn(
            "ours.py", "one-run", 1, only_core=0
        )
    if work.peer == "our separate runs":
        pinned = timing.spawn("ours.py", "td0", QUESTIONS, only_core=0)
        return timing.spawn("ours.py", "td0", QUESTIONS), pinned
    if work.peer == "swifttd":
        return (timing.spawn("peer_swifttd.py", only_core=0),) * 2
    if work.peer == "random actions":
        return (timing.spawn("peer_bare.py", name, only_core=0),) * 2
    if work.peer == "AtariVectorEnv":
        return timing.spawn("peer_bare.py", name), timing.spawn("peer_bare.py", name, only_core=0)
    if work.peer == "rejax":
        return rejax(name, work.seeds), rejax(name, one_core_share(work), only_core=0)
    python, seeds = ROOT / ".venv-sb3/bin/python", range(min(work.seeds, timing.cores()))
    processes = [
        timing.start("peer_sb3.py", name, seed, python=python, only_core=seed) for seed in seeds
    ]
    each = [timing.finish(process) for process in processes]
    whole = {key: sum(figures[key] for figures in each) for key in ("rate", "peak_gb")}
    return whole, timing.spawn("peer_sb3.py", name, 0, python=python, only_core=0)


def one_core_share(work):
    return max(work.seeds // timing.cores(), 1)


timing.print_header(
    "Workload",
    "Ours, steps/s",
    "Baseline",
    "Its steps/s",
    "Ratio",
    "Ratio on one core",
    "All cores / one",
)
for name in NAMES:
    work = WORKLOADS[name]
    ours = timing.spawn("ours.py", name, work.seeds)
    pinned = timing.spawn("ours.py", name, one_core_share(work), only_core=0)
    theirs, theirs_pinned = peer(name, work)
    ratios = (
        ours["rate"] / theirs["rate"],
        pinned["rate"] / theirs_pinned["rate"],
        ours["rate"] / pinned["rate"],
    )
    timing.print_row(
        name,
        timing.describe(ours),
        work.peer,
        timing.describe(theirs),
        *(f"{ratio:.3g}×" for ratio in ratios),
    )
print(f"\nBackend: {ours['backend']}")

timing.print_header("Workload", "Steps of one run", "Our return", "rejax's")
for name in LONG_RUNS.keys() & NAMES:
    sides = (
        timing.start("ours.py", name, 1, LONG_RUNS[name]),
        timing.start("peer_rejax.py", name, 1, LONG_RUNS[name], python=REJAX[-1]),
    )
    timing.print_row(name, LONG_RUNS[name], *(f"{timing.finish(s)['score']:.1f}" for s in sides))

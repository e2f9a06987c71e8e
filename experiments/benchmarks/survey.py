"""Every learner and every way in, on tasks that nothing was tuned on. It runs on any backend.

Name parts as arguments to run only those: learners, sizes, ways, start.
"""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import timing

RELATIVES = {
    "td0": "emphatic-td gradient-td lambda-return monte-carlo n-step-td replay-td td-lambda",
    "td-lambda": "true-online-td swift-td lstd",
    "sarsa": "differential-sarsa expected-sarsa q-learning lambda-return-control "
    "monte-carlo-control n-step-sarsa sarsa-lambda",
    "sarsa-lambda": "q-lambda true-online-sarsa",
    "fitted-q": "lspi",
    "stream-q": "dqn pqn qrc",
}

COMMANDS = [
    "--help",
    "train sarsa-lambda --env MountainCar-v0 --seeds 100 --episodes 50",
    "train sarsa --env CartPole-v1 --approximator fourier --seeds 16 --steps 10000",
    "train dqn --env Acrobot-v1 --seeds 16 --steps 2000",
    "train rainbow --env Asterix-MinAtar --seeds 2 --steps 100",
    "train qrc --env gymnasium/Acrobot-v1 --seeds 4 --steps 1000",
]


def measured(part):
    """The cells of a part on the whole machine, and on one core."""
    whole = timing.spawn("cells.py", part)
    print(f"\nBackend: {whole['backend']}")
    pinned = timing.spawn("cells.py", part, only_core=0) if "cpu" in whole["backend"] else whole
    return whole["cells"], pinned["cells"]


def learners():
    whole, pinned = measured("learners")
    timing.print_header("Learner", "Steps/s", "All cores / one", "Relative", "Times slower")
    for name, cell in whole.items():
        relative = next((key for key, kin in RELATIVES.items() if name in kin.split()), "")
        timing.print_row(
            name,
            timing.rate(cell["sweep"]),
            f"{cell['sweep'] / pinned[name]['sweep']:.1f}",
            relative,
            relative and f"{pinned[relative]['sweep'] / pinned[name]['sweep']:.1f}",
        )


def sizes():
    whole, pinned = measured("sizes")
    columns = (
        "Learner, Approximator, Runs, Sweep, All cores / one, Floor time / ours, Own scan / sweep"
    )
    timing.print_header(*columns.split(", "))
    for label, cell in pinned.items():
        timing.print_row(
            label,
            timing.rate(whole[label]["sweep"]),
            f"{whole[label]['sweep'] / cell['sweep']:.1f}",
            f"{cell['sweep'] / cell['floor']:.2f}",
            f"{cell['scan'] / cell['sweep']:.2f}",
        )


def ways():
    timing.print_header(
        "", "Sweep of 1", "Sweep of 64", "`fit`", "Own scan", "Functions", "`Stepper`"
    )
    for label, cell in timing.spawn("cells.py", "ways")["cells"].items():
        timing.print_row(label, *map(timing.rate, cell.values()))


def start():
    timing.print_header("Command", "Seconds, first time", "Second time")
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as cache:
            run = functools.partial(
                subprocess.run,
                [Path(sys.executable).with_name("jaxrl-fa"), *command.split()],
                check=True,
                capture_output=True,
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            )
            timing.print_row(f"`{command}`", *(f"{timing.seconds(run)[0]:.1f}" for _ in range(2)))


for part in learners, sizes, ways, start:
    if part.__name__ in sys.argv or not sys.argv[1:]:
        part()

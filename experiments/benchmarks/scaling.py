"""How time and memory grow with the size of the job: `make benchmark`. It needs 10 GB of memory."""

import functools
import sys
import tempfile

import ours
import timing

import jaxrl_fa as fa
from jaxrl_fa.prediction import lambda_return, monte_carlo
from jaxrl_fa.runner.loop.blocks import Layout
from jaxrl_fa.runner.planning import placement

# Each pair is a job, and the same job with one thing made larger.
PAIRS = {
    "runs: 10,000 to 100,000": ("tiles", {"seeds": 10_000, "steps": 1000}, {"seeds": 100_000}),
    "tiles steps: 20k to 200k": ("tiles", {"seeds": 256, "steps": 20_000}, {"steps": 200_000}),
    "DQN steps: 3k to 30k": ("dqn", {"seeds": 16, "steps": 3000}, {"steps": 30_000}),
    "Gymnasium steps: 3k to 30k": ("lander", {"seeds": 16, "steps": 3000}, {"steps": 30_000}),
    "MinAtar replay: 10k to 1M": (
        "minatar",
        {"seeds": 2, "steps": 6000},
        {"replay_capacity": 10**6},
    ),
    "Atari replay: 10k to 1M": ("atari", {"seeds": 1, "steps": 2400}, {"replay_capacity": 10**6}),
    "DQN train_period under vmap: 1 to 4": (
        "dqn",
        {"seeds": 16, "steps": 10_000},
        {"train_period": 4},
    ),
    "Monte Carlo buffer: 2k to 20k": (
        "monte_carlo",
        {"seeds": 16, "steps": 10**6},
        {"max_episode_steps": 20_000},
    ),
    "the same under vmap": (
        "monte_carlo",
        {"seeds": 16, "steps": 10**5, "vmap": True},
        {"max_episode_steps": 20_000},
    ),
    "λ-return buffer under vmap: 2k to 20k": (
        "lambda_return",
        {"seeds": 16, "steps": 10**5, "vmap": True},
        {"max_episode_steps": 20_000},
    ),
    "checkpoints: off to on": ("dqn", {"seeds": 16, "steps": 260_000}, {"save": True}),
}


def measure(name, seeds, steps, save=False, vmap=False, **settings):
    if learner := {"monte_carlo": monte_carlo, "lambda_return": lambda_return}.get(name):
        groups = fa.Linear(fa.features.Aggregation(1000, 10))
        config, env = learner.Config(groups, gamma=1, max_episode_steps=2000), "RandomWalk1000"
    else:
        learner, config, env = ours.build(name)
    if vmap:  # as in a user's own loop; a sweep would take these runs one at a time
        placement.layout = lambda *_: Layout(8, vmapped=True)
    arguments = learner, config.replace(**settings), env
    warm_up = functools.partial(fa.sweep, *arguments, seeds=seeds, steps=1, progress=False)
    warm_up()
    # Clearing a large buffer takes seconds, once; those pairs are about the steps.
    fixed = timing.seconds(warm_up)[0] if name in ("minatar", "atari") else 0
    with tempfile.TemporaryDirectory() as folder:
        out = folder if save else None
        elapsed, _ = timing.seconds(
            lambda: fa.sweep(*arguments, seeds=seeds, steps=steps, out=out, progress=False)
        )
    timing.report(seconds=elapsed - fixed)


if sys.argv[1:2] == ["--child"]:
    name, first, change = PAIRS[sys.argv[2]]
    measure(name, **first | (change if sys.argv[3] == "changed" else {}))
else:
    timing.print_header("Change", "Seconds", "Ratio", "Peak GB")
    for label in [
        label for label in PAIRS if not sys.argv[1:] or any(word in label for word in sys.argv[1:])
    ]:
        a, b = (
            timing.spawn("scaling.py", "--child", label, which) for which in ("first", "changed")
        )
        ratio = f"{b['seconds'] / a['seconds']:.2f}×"
        timing.print_row(
            label,
            f"{a['seconds']:.1f} → {b['seconds']:.1f}",
            ratio,
            f"{a['peak_gb']:.2f} → {b['peak_gb']:.2f}",
        )

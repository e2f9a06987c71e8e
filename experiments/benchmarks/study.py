"""A study beside the same sweeps in a loop, both saving, once compiled: `make benchmark`."""

import itertools
import tempfile

import timing

import jaxrl_fa as fa
from jaxrl_fa.control import q_lambda, sarsa_lambda

LEARNERS, ENVS = {"SARSA": sarsa_lambda, "Q": q_lambda}, ["PuddleWorld", "MountainCar-v0"]
GRID = {"step_size": [0.01, 0.02, 0.04], "lam": [0, 0.9]}
RUNS = {"steps": 10_000, "progress": False}


def study():
    with tempfile.TemporaryDirectory() as out:
        return fa.study(LEARNERS, ENVS, grid=GRID, seeds=30, out=out, **RUNS)


def sweeps(done):
    with tempfile.TemporaryDirectory() as out:
        folders = (f"{out}/{number}" for number in itertools.count())
        for (label, env), first in done.items():
            learner = LEARNERS[label]
            config = fa.presets.config(learner, env)
            for results in first, *done.reruns[label, env]:
                grid, seeds = {name: results[name].values for name in GRID}, results.seed.values
                fa.sweep(learner, config, env, grid=grid, seeds=seeds, out=next(folders), **RUNS)


done = study()
# By turns, so that a change in the machine's speed falls on both.
pairs = [(timing.seconds(study)[0], timing.seconds(lambda: sweeps(done))[0]) for _ in range(3)]
ours, baseline = map(min, zip(*pairs, strict=True))
timing.print_header("Study, s", "Its sweeps, s", "Ratio")
timing.print_row(f"{ours:.1f}", f"{baseline:.1f}", f"{ours / baseline:.2f}×")

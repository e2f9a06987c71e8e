"""Small sweeps that cover each kind of state, and the script that saves them as a fixture.

With a release installed, `python -m tests.released.sweeps ARCHIVE.zip` writes its folders, and
beside each what that release read back from it. An archive never changes once it is committed.
"""

import contextlib
import re
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxrl_fa as fa
from jaxrl_fa import _catalogue as catalogue

SEEDS = [0, 7]
STOPPED = "stopped"


class Case(NamedTuple):
    """The arguments of a sweep, and the config of the setting whose states are read back."""

    learner: Any
    config: Any
    env: Any
    options: dict[str, Any]
    setting: Any


def _case(name, approximator, env, options=None, setting=None, **fields):
    learner = catalogue.learner(name)
    config = learner.Config(approximator, **fields)
    options = {"steps": 120, "points": 4} | (options or {})
    if "episodes" in options:
        options |= {"steps": None, "points": None}
    return Case(learner, config, env, options, config.replace(**setting or {}))


def cases():
    car = fa.envs.make("MountainCar-v0", max_steps=25)
    table = fa.Linear(fa.features.OneHot(19))
    tiles = fa.Linear(fa.features.TileCoding(car.low, car.high, tiles=3, tilings=2))
    basis = fa.Linear(fa.features.Fourier(car.low, car.high, order=1))
    network = fa.Neural(fa.networks.MLP((5,)))
    walk, pole = "RandomWalk19", "CartPole-v1"
    measured = {"episodes": 3, "measure": {"w": lambda state: state.params}}
    labelled = {"grid": {"approximator": {"tiles": tiles, "basis": basis}, "lam": [0.5, 0.9]}}
    replay = {"replay_capacity": 16, "batch_size": 4, "learning_starts": 8}
    return {
        "td0": _case("td0", table, walk, measured),
        "td-lambda": _case("td-lambda", table, walk, {"episodes": 3}, trace="replacing"),
        "true-online-td": _case("true-online-td", table, walk, {"episodes": 3}),
        "gradient-td": _case("gradient-td", basis, car, {"policy": "uniform"}),
        "emphatic-td": _case("emphatic-td", basis, car, {"policy": "uniform"}),
        "lstd": _case("lstd", basis, car, {"policy": "uniform"}, regularization=0.1),
        "replay-td": _case("replay-td", tiles, car, {"policy": "uniform"}, **replay),
        "sarsa-lambda": _case(
            "sarsa-lambda", tiles, car, labelled, {"approximator": basis, "lam": 0.5}
        ),
        "n-step-sarsa": _case("n-step-sarsa", tiles, car, n=3),
        "monte-carlo-control": _case("monte-carlo-control", tiles, car, max_episode_steps=25),
        "differential-sarsa": _case(
            "differential-sarsa", fa.Linear(fa.features.OneHot(44)), "AccessControl"
        ),
        "dqn": _case("dqn", network.replace(dueling=True), pole, num_envs=2, n=2, **replay),
        "dqn-pixels": _case(
            "dqn",
            fa.Neural(fa.networks.MinAtar(filters=2, hidden=3)),
            "Breakout-MinAtar",
            frame_stack=1,
            optimizer="rmsprop",
            **replay,
        ),
        "pqn": _case("pqn", network, pole, num_envs=2, rollout_steps=8, minibatches=2),
        "stream-q": _case("stream-q", fa.Neural(fa.networks.Streaming((4,))), pole),
        "lspi": _case("lspi", basis, car, transitions=50, iterations=2),
        "fitted-q": _case("fitted-q", network, pole, transitions=50, iterations=2),
        STOPPED: _case("q-learning", tiles, car, {"steps": 1000, "points": 10}),
    }


def named_leaves(state):
    """Each array of a state by its path; a random key as its bits."""
    return {
        jax.tree_util.keystr(path): np.asarray(
            jax.random.key_data(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else x
        )
        for path, x in jax.tree.leaves_with_path(state)
    }


def _save(name, case, folder):
    seen = []

    def watch(results):
        seen.append(results.copy(deep=True))
        if name == STOPPED:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        options = {"out": folder, "checkpoint_seconds": 0, "callback": watch, "progress": False}
        fa.sweep(case.learner, case.config, case.env, seeds=SEEDS, **case.options, **options)
    expected = {f"results/{key}": array.values for key, array in seen[-1].variables.items()}
    expected["probes"] = probes = fa.collect(case.env, jax.random.key(0), 8).obs
    for seed in SEEDS:
        state = fa.load_state(folder, case.learner, case.setting, case.env, seed=seed)
        expected |= {f"state/{seed}/{path}": x for path, x in named_leaves(state).items()}
        expected[f"predictions/{seed}"] = [case.learner.predict(state, obs) for obs in probes]
    np.savez(folder.with_suffix(".npz"), **expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        for name, case in cases().items():
            _save(name, case, Path(root, name))
        with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(filter(Path.is_file, Path(root).rglob("*"))):
                data = path.read_bytes()
                if path.name == "commit_success.txt":  # orbax writes its absolute path there
                    data = re.sub(re.escape(root.encode()) + b"/", b"", data)
                archive.writestr(str(path.relative_to(root)), data)

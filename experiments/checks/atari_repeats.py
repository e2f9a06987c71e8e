"""Show that Atari games give the same frames for the same seed: twice, and across a resume.

    python experiments/checks/atari_repeats.py [ALE/Qbert-v5 ...]

With no names it checks every listed game. It exits with 1 if any differs.
"""

import functools
import pickle
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxrl_fa as fa
from jaxrl_fa.envs.adapters import atari

STEPS, PAUSE = 400, 100
TIME_LIMIT = 300  # so that each play includes a restart, on a console that has been used

Step = tuple[int, float, bool]
"""A checksum of the screens, the reward, and whether the game ended."""


@functools.lru_cache(maxsize=1)
def compiled(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    env = fa.envs.make(name, max_steps=TIME_LIMIT)
    return jax.jit(env.reset), jax.jit(env.step)


def play(name: str, steps: range, state: Any = None) -> tuple[list[Step], Any]:
    """Some of the steps of one seeded random play, and the state after them."""
    reset, step = compiled(name)
    rng = np.random.default_rng(0)
    keys, actions = (
        rng.integers(2**32, size=(STEPS, 2), dtype=np.uint32),
        rng.integers(18, size=STEPS),
    )
    record = []
    for t in steps:
        out = step(keys[t], reset(keys[t])[0] if state is None else state, actions[t])
        record.append((zlib.crc32(np.asarray(out.obs)), float(out.reward), bool(out.terminated)))
        state = None if out.terminated or out.truncated else out.state
    return record, jax.device_get(state)


def resume_elsewhere(states: dict[str, Any]) -> dict[str, list[Step]]:
    """The rest of each play, from a new process."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "games.pickle")
        path.write_bytes(pickle.dumps(states))
        subprocess.run([sys.executable, __file__, "--resume", path], check=True)
        return pickle.loads(path.read_bytes())


def resume_here(path: Path) -> None:
    states = pickle.loads(path.read_bytes())
    rests = {name: play(name, range(PAUSE, STEPS), state)[0] for name, state in states.items()}
    path.write_bytes(pickle.dumps(rests))


def faults(names: Sequence[str]) -> list[str]:
    """What differed, in words."""
    first, states, others = {}, {}, {}
    for name in names:
        opening, states[name] = play(name, range(PAUSE))
        first[name] = opening + play(name, range(PAUSE, STEPS), states[name])[0]
        others[name, "when played again"] = play(name, range(STEPS))[0]
    for name, rest in resume_elsewhere(states).items():
        others[name, "after a resume"] = first[name][:PAUSE] + rest

    found = [f"{name} never moves" for name in names if len(set(first[name][4:PAUSE])) == 1]
    for (name, how), record in others.items():
        if differing := [t for t in range(STEPS) if record[t] != first[name][t]]:
            found.append(f"{name} differs {how}, from step {differing[0]}")
    return found


if __name__ == "__main__":
    if sys.argv[1:2] == ["--resume"]:
        resume_here(Path(sys.argv[2]))
    else:
        games = sys.argv[1:] or list(atari.games())
        found = faults(games)
        print(*found, f"{len(games)} games of {STEPS} steps, {len(found)} faults", sep="\n")
        sys.exit(bool(found))

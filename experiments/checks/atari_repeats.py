"""Show that Atari games give the same frames for the same seed: twice, and across a resume.

    python experiments/checks/atari_repeats.py [ALE/Qbert-v5 ...]

With no names it checks every listed game. It exits with 1 if any differs.
"""

import contextlib
import pickle
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import jaxrl_fa as fa
from jaxrl_fa.envs.adapters import atari, emulator

STEPS, PAUSE = 400, 100
TIME_LIMIT = 300  # so that each play includes a restart, on a console that has been used

Step = tuple[int, float, bool]
"""A checksum of the screens, the reward, and whether the game ended."""


def play(name: str, steps: range, saved: bytes | None = None) -> tuple[list[Step], bytes]:
    """Some of the steps of one seeded random play, as a sweep's worker takes them, and the state then."""
    actions, record = np.random.default_rng(0).integers(18, size=STEPS), []
    with contextlib.closing(emulator.Game(fa.envs.make(name, max_steps=TIME_LIMIT).rules)) as game:
        game.reset(seed=0 if saved is None else 1)
        if saved is not None:
            game.load(saved)
        for t in steps:
            (screen,), reward, terminated, truncated, _ = game.step(actions[t])
            record.append((zlib.crc32(screen), reward, terminated))
            if terminated or truncated:
                game.reset(seed=None)
        return record, game.save()


def resume_elsewhere(states: dict[str, bytes]) -> dict[str, list[Step]]:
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
        first[name], states[name] = play(name, range(STEPS))[0], play(name, range(PAUSE))[1]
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

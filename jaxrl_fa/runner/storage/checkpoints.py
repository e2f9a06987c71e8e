"""The checkpoints of one wave of runs."""

import json
import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _files as files
from jaxrl_fa._config import checks
from jaxrl_fa.runner.loop.program import is_key
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.storage import archive, format_1

_MEMBERS = "runs.json"
_NAME = re.compile(r"(\d+)(?:-done-at-(\d+))?(?:\.npz)?")

# NumPy arrays, but for the large parts of the learners' states, which are `Rows`.
Arrays = dict[str, Any]


class Checkpoint(NamedTuple):
    """One saved moment of a wave. `done_at` is the budget of steps or episodes that it ended, or 0."""

    number: int
    done_at: int
    path: Path

    def read(self, prefix: str | tuple[str, ...] = "") -> Arrays:
        """The arrays whose names start with `prefix`."""
        try:
            if self.path.is_dir():
                return format_1.load(self.path, prefix)
            return archive.load(self.path, prefix, lazy="run.state")
        except MemoryError:
            raise
        except Exception as error:  # zip, zlib, NumPy and orbax each have their types for damage
            reason = str(error).partition("\n")[0][:200]
            raise checks.InputError(f"the checkpoint {self.path} is damaged ({reason})") from None

    def leads_through(self, budget: Budget) -> bool:
        """Whether these runs, which a stopped request may have saved, can go on under `budget`."""
        arrays = self.read(("status.", "marks", "run.tally.steps"))
        saved = {name.removeprefix("status."): x for name, x in arrays.items()}
        # Format 1 has no marks here, and its requests only ever grew.
        known = {"marks": budget.positions, "since_point": saved["run.tally.steps"]}
        return budget.continues(known | saved)


class Checkpoints:
    """A folder with the list of a wave's runs, and its checkpoints.

    It keeps the two newest, and the one that the results of the last finished sweep came from.

    Args:
        finished_at: the length of those results, or 0.

    Attributes:
        last_good: the checkpoint that was last loaded or saved.
    """

    def __init__(self, path: Path, finished_at: int) -> None:
        self.path, self._finished_at = path, finished_at
        self.last_good: Checkpoint | None = None

    @classmethod
    def create(
        cls, parent: Path, finished_at: int, settings: np.ndarray, seeds: np.ndarray
    ) -> "Checkpoints":
        """Begin the folder for the runs with these setting numbers and seeds."""
        members = json.dumps([settings.tolist(), seeds.tolist()])
        path = parent / f"{settings[0]}-{seeds[0]}-{zlib.crc32(members.encode()):08x}"
        path.mkdir(parents=True, exist_ok=True)
        files.write_text(path / _MEMBERS, members)
        return cls(path, finished_at)

    @classmethod
    def all_in(cls, parent: Path, finished_at: int) -> list["Checkpoints"]:
        """Those that have saved anything."""
        folders = sorted(filter(Path.is_dir, parent.iterdir())) if parent.exists() else []
        return [wave for path in folders if (wave := cls(path, finished_at))._saved()]

    def members(self) -> np.ndarray:
        """The setting number of each run, and its seed."""
        try:
            return np.array(json.loads((self.path / _MEMBERS).read_text()), np.int64).reshape(2, -1)
        except (ValueError, TypeError, FileNotFoundError):
            raise checks.InputError(
                f"{self.path / _MEMBERS} is missing or damaged; delete {self.path} to do its runs again"
            ) from None

    def save(self, arrays: Mapping[str, Sequence[np.ndarray]], done_at: int = 0) -> None:
        """Add a checkpoint, and drop the older ones only once it has been read back."""
        older = self._saved()
        number = older[-1].number + 1 if older else 0
        path = self.path / (f"{number}-done-at-{done_at}.npz" if done_at else f"{number}.npz")
        finished = self.of_results()
        archive.save(path, arrays)
        for old in older:
            if old not in (self.last_good, finished):
                old.path.unlink()
        self.last_good = Checkpoint(number, done_at, path)

    def load(
        self, prefix: str | tuple[str, ...] = "", budget: Budget | None = None
    ) -> Arrays | None:
        """The newest checkpoint that is whole, and that lies on the way through `budget` if it is given."""
        for checkpoint in reversed(self._saved()):
            try:
                if budget is None or checkpoint.leads_through(budget):
                    arrays = checkpoint.read(prefix)
                    self.last_good = checkpoint
                    return arrays
            except checks.InputError as error:
                warnings.warn(f"{error}; going back to before it", RuntimeWarning, stacklevel=2)
        return None

    def of_results(self) -> Checkpoint | None:
        """The checkpoint that the finished results came from. Runs that all failed end earlier."""
        done = [each for each in self._saved() if 0 < each.done_at <= self._finished_at]
        return max(done, key=lambda each: (each.done_at, each.number), default=None)

    def _saved(self) -> list[Checkpoint]:
        names = ((_NAME.fullmatch(path.name), path) for path in self.path.iterdir())
        return sorted(Checkpoint(int(m[1]), int(m[2] or 0), path) for m, path in names if m)


def leaf_names(tree: Any, prefix: str) -> list[str]:
    """What a checkpoint calls each leaf: its path, which outlasts changes in the order of fields."""
    return [prefix + jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def to_host(leaf: jax.Array) -> np.ndarray:
    """A leaf as plain numbers; a random key becomes its bits."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def from_host(array: Any, like: Any) -> jax.Array:
    """The reverse of `to_host`."""
    return jax.random.wrap_key_data(array, dtype=like.dtype) if is_key(like) else jnp.asarray(array)

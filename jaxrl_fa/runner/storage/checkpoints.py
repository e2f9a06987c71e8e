"""The checkpoints of one wave of runs."""

import json
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import checks
from jaxrl_fa.runner.storage import archive

_MEMBERS = "runs.json"


class Checkpoints:
    """A folder with the list of a wave's runs, and its two newest checkpoints, numbered in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_good: Path | None = None

    @classmethod
    def create(cls, parent: Path, settings: np.ndarray, seeds: np.ndarray) -> "Checkpoints":
        """Begin the folder for the runs with these setting numbers and seeds."""
        path = parent / f"{settings[0]}-{seeds[0]}"
        path.mkdir(parents=True, exist_ok=True)
        archive.write_text(path / _MEMBERS, json.dumps([settings.tolist(), seeds.tolist()]))
        return cls(path)

    @classmethod
    def all_in(cls, parent: Path) -> list["Checkpoints"]:
        """Those that have been begun."""
        return [cls(path.parent) for path in sorted(parent.glob(f"*/{_MEMBERS}"))]

    def members(self) -> np.ndarray:
        """The setting number of each run, and its seed."""
        try:
            return np.array(json.loads((self.path / _MEMBERS).read_text()))
        except ValueError:
            raise checks.InputError(
                f"{self.path / _MEMBERS} is damaged; delete {self.path} to do its runs again"
            ) from None

    def save(self, arrays: Mapping[str, Sequence[np.ndarray]]) -> None:
        """Add a checkpoint, and only then drop all but the last good one before it."""
        older = self._saved()
        path = self.path / str(int(older[-1].name) + 1 if older else 0)
        archive.save(path, arrays)
        for old in older:
            if old != self._last_good:
                shutil.rmtree(old)
        self._last_good = path

    def load(self, prefix: str | tuple[str, ...] = "") -> dict[str, np.ndarray] | None:
        """The newest checkpoint that is whole, if there is one."""
        for path in reversed(self._saved()):
            try:
                arrays = archive.load(path, prefix)
            except MemoryError:
                raise
            except Exception as error:  # orbax and tensorstore raise many types for damage
                reason = str(error).partition("\n")[0][:200]
                message = f"the checkpoint {path} is damaged ({reason}); going back to before it"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            else:
                self._last_good = path
                return arrays
        return None

    def _saved(self) -> list[Path]:
        return sorted(
            (p for p in self.path.iterdir() if p.name.isdigit()), key=lambda p: int(p.name)
        )


def leaf_names(tree: Any, prefix: str) -> list[str]:
    """What a checkpoint calls each leaf: its path, which outlasts changes in the order of fields."""
    return [prefix + jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def to_host(leaf: jax.Array) -> np.ndarray:
    """A leaf as plain numbers; a random key becomes its bits."""
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def from_host(array: Any, like: Any) -> jax.Array:
    """The reverse of `to_host`."""
    return (
        jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else jnp.asarray(array)
    )


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

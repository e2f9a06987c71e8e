"""The runs in a folder: which settings they have, and their states."""

import collections
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.loop import batches
from jaxrl_fa.runner.loop.learners import first_state
from jaxrl_fa.runner.loop.program import as_number, is_key
from jaxrl_fa.runner.planning.grid import labels_of
from jaxrl_fa.runner.storage import checkpoints, probes, records
from jaxrl_fa.runner.storage.folder import Folder

STATE = "run.state"


class SavedRuns:
    """Those of the finished results, or if there are none, of the latest request.

    Attributes:
        record: what the folder says of its experiment.
        request: its grid, seeds and length.
        labels: for each setting's number, the label of each field of the grid.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Folder(path)
        self.path = self.folder.path
        if (record := self.folder.record()) is None:
            raise checks.InputError(f"{self.path} holds no experiment")
        self.record, self.request = record, record | record.get("finished", {})
        grid, columns = dict(self.request["grid"]), dict(self.request.get("columns", ()))
        numbers = records.numbers_in(record, finished=True)
        self.labels = {number: labels_of(grid, columns, i) for i, number in enumerate(numbers)}

    def with_labels(self, wanted: Mapping[str, Any]) -> list[int]:
        """The numbers of the settings that have these labels."""
        return [
            number
            for number, labels in self.labels.items()
            if all(is_same_label(labels[name], x) for name, x in wanted.items())
        ]

    def describe_grid(self) -> str:
        """Its fields and their values, for a message."""
        return str(dict(self.request.get("columns") or self.request["grid"]))[:500]

    def suited(self, numbers: list[int], probe: list[float]) -> list[int]:
        """Those of some settings whose approximator has this probe. At least one must."""
        if not (found := probes.matching(self.record, numbers, probe)):
            raise checks.InputError(
                f"this config's approximator gives other values than the one saved in {self.path}, "
                "so the saved weights do not suit it; a function or module in it has been redefined, "
                "or the environment's observations or actions differ"
            )
        return found

    def state(self, learner: Learner[C, S], config: C, env: Env, number: int, seed: int) -> S:
        """The learner's state in one run."""
        key = jax.random.key(0)
        like = jax.eval_shape(
            lambda: first_state(batches.online(learner, env), config, env, key, env.reset(key)[1])
        )
        # A number that the config has gained since the run was saved is at its default.
        names = checkpoints.leaf_names(config, f"{STATE}.config")
        given = dict(zip(names, map(as_number, jax.tree.leaves(config)), strict=True))
        seed = checks.whole("seed", seed, most=2**32 - 1)
        arrays = given | {name: x[0] for name, x in self.arrays([number], [seed]).items()}
        leaves = [
            checkpoints.from_host(self.fitting(arrays, name, leaf), leaf)
            for name, leaf in zip(
                checkpoints.leaf_names(like, STATE), jax.tree.leaves(like), strict=True
            )
        ]
        return batches.unwrap(jax.tree.unflatten(jax.tree.structure(like), leaves))

    def fitting(self, arrays: Mapping[str, Any], name: str, like: Any, axes: int = 0) -> np.ndarray:
        """A saved array, which after its first `axes` must have the shape of `like`."""
        shape = jax.eval_shape(jax.random.key_data, like).shape if is_key(like) else like.shape
        if name not in arrays or arrays[name].shape[axes:] != shape:
            raise checks.InputError(
                f"the saved {name} in {self.path} does not fit this learner and environment"
            )
        return arrays[name]

    def arrays(self, numbers: Any, seeds: Any) -> dict[str, np.ndarray]:
        """The leaves of the states of some runs, each with an axis for the runs."""
        wanted = collections.defaultdict(list)
        for place, run in enumerate(zip(map(int, numbers), map(int, seeds), strict=True)):
            wanted[run].append(place)
        found: dict[str, np.ndarray] = {}
        for members, arrays in self._checkpoints(wanted):
            pairs = [(i, place) for i, run in enumerate(members) for place in wanted.pop(run, ())]
            rows, places = np.reshape(pairs, (-1, 2)).T
            for name, saved in arrays.items():
                part = saved[rows]
                if name not in found:
                    found[name] = np.empty((len(seeds), *part.shape[1:]), part.dtype)
                found[name][places] = part
        if wanted:
            raise checks.InputError(f"{self.path} has no checkpoint of seed {min(wanted)[1]}")
        return found

    def _checkpoints(self, wanted: Mapping[Any, Any]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """Each that still has a `wanted` run. A run with results has the state that goes with them."""
        waves = [(list(map(tuple, w.members().T.tolist())), w) for w in self.folder.waves()]
        finished = set(self.record.get("finished", {}).get("seeds", ()))

        def has_results(run: tuple[int, int]) -> bool:
            return run[0] in self.labels and run[1] in finished

        def still_wanted(runs: list[Any], is_finished: bool) -> list[Any]:
            return [
                run if run in wanted and has_results(run) == is_finished else None for run in runs
            ]

        ends = [(runs, done) for runs, wave in waves if (done := wave.of_results())]
        for runs, done in sorted(ends, key=lambda end: -end[1].done_at):
            if any(runs := still_wanted(runs, is_finished=True)):
                yield runs, done.read(STATE)
        for runs, wave in waves:
            if any(runs := still_wanted(runs, is_finished=False)) and (arrays := wave.load(STATE)):
                yield runs, arrays


def is_same_label(saved: Any, given: Any) -> bool:
    """Whether two labels agree, as text or as numbers of float32's precision."""
    try:
        return math.isclose(float(saved), float(given), rel_tol=2e-7)
    except (TypeError, ValueError):
        return str(saved).lower() == str(given).lower()

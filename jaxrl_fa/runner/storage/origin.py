"""`start=`: the saved run that each of a sweep's runs goes on from."""

import json
import os
from typing import Any

import jax
import numpy as np

from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.runner.loop import carrying
from jaxrl_fa.runner.planning.grid import label
from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.runner.storage import folder, probes, settings
from jaxrl_fa.runner.storage.saved import STATE, SavedRuns


class SavedOrigin:
    """A run goes on from the one with its seed, and with its values of the saved grid's fields."""

    def __init__(self, path: str | os.PathLike[str], plan: Plan) -> None:
        self._saved = saved = SavedRuns(path)
        if not saved.folder.has_results():
            raise folder.no_results(saved.path)
        if (learner := saved.record["learner"]) != protocols.name_of(plan.learner):
            raise checks.InputError(f"start: {saved.path} holds runs of {learner}")
        if (missing := np.setdiff1d(plan.seeds, saved.request["seeds"])).size:
            raise checks.InputError(f"start: {saved.path} has no run with seed {missing[0]}")
        self.generation = saved.record.get("generation", 0) + 1
        self._numbers = np.array([self._find(plan, i) for i in range(len(plan.settings))])
        for probe in probes.probes_of(plan, range(len(plan.settings))):
            for number in np.unique(self._numbers[probe["settings"]]).tolist():
                saved.suited([number], probe["values"])
        for program, indices in plan.programs:
            state = program.run.state
            if len(carrying.carried(state)) == len(jax.tree.leaves(state)):
                self._refuse_other_configs(plan, indices)

    def identity(self, setting: int) -> str:
        record, number = self._saved.record, self._numbers[setting]
        source = (
            record["computations"][number] if "computations" in record else record["computation"]
        )
        return json.dumps([source, record["settings"][number], self._saved.request["length"]])

    def states(
        self, settings: np.ndarray, seeds: np.ndarray, like: dict[str, Any]
    ) -> carrying.Saved:
        arrays = self._saved.arrays(self._numbers[settings], seeds)
        leaves = []
        for path, leaf in like.items():
            array = self._saved.fitting(arrays, STATE + path, leaf, axes=1)
            leaves.append(
                array if array.shape[1:] != leaf.shape else array.astype(leaf.dtype, copy=False)
            )
        return carrying.Saved(leaves, np.full(len(seeds), self.generation, np.uint32))

    def _find(self, plan: Plan, setting: int) -> int:
        saved, own = self._saved, plan.grid.labels(setting)
        number, first = next(iter(saved.labels.items()))
        if len(saved.labels) == 1:
            return number
        try:
            wanted = {n: own[n] if n in own else label(plan.grid.value(setting, n)) for n in first}
        except KeyError as error:
            raise checks.InputError(
                f"start: the grid of {saved.path} has {error}, which this sweep lacks"
            ) from None
        if len(found := saved.with_labels(wanted)) != 1:
            raise checks.InputError(
                f"start: {len(found)} settings in {saved.path} have {wanted}, and a run goes on from "
                f"exactly one; its grid is {saved.describe_grid()}"
            )
        return found[0]

    def _refuse_other_configs(self, plan: Plan, indices: np.ndarray) -> None:
        """A state that holds no config may hold copies of its numbers, which would be carried on."""
        for index in indices:
            if self._numbers[index] not in settings.find(
                self._saved.record, plan.grid.configs[index]
            ):
                raise checks.InputError(
                    "start: to go on under another config, a learner's state must keep it in a "
                    "field named config"
                )

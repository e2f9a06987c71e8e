"""A plan together with its folder, from the first checks to the results."""

import contextlib
import os
import warnings
from collections.abc import Callable

import jax
import numpy as np
import xarray as xr

from jaxrl_fa.runner.execution.dispatch import Dispatcher
from jaxrl_fa.runner.execution.team import Team
from jaxrl_fa.runner.loop import diagnostics
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.runner.storage.folder import Folder
from jaxrl_fa.runner.storage.records import record_of
from jaxrl_fa.runner.storage.table import Table


class Job:
    """Building one refuses a folder of another experiment, and writes nothing.

    Attributes:
        results: None until there are some for every process.
    """

    def __init__(self, plan: Plan, out: str | os.PathLike[str] | None, team: Team) -> None:
        self.plan, self._team, self._asked_for = plan, team, plan.seeds
        self._folder = None if out is None else Folder(out)
        self._record = record_of(plan) if self._folder else {}
        saved = self._folder.finished(plan, self._record) if self._folder else None
        is_finished = all(team.gather(np.array([saved is not None])))
        self.results = self._as_asked(saved) if saved is not None and is_finished else None

    def check(self) -> None:
        """Refuse now what `claim` would."""
        if self._folder and self.results is None:
            self._folder.check_can_grow(self.plan, self._record)

    def claim(self, claims: contextlib.ExitStack) -> None:
        """Hold the folder, if there is work to do, until `claims` is closed."""
        if self._folder and self.results is None:
            claims.enter_context(self._folder.claimed(self.plan, self._record))

    def run(
        self,
        checkpoint_seconds: float | None,
        callback: Callable[[xr.Dataset], object] | None,
        show: Callable[[float], None],
    ) -> xr.Dataset:
        """Do what is left, after `claim`. `show` is told the fraction that is done."""
        if self.results is not None:
            return self.results
        plan, attrs = self.plan, self.plan.attrs()
        table, is_reported = Table(plan.coordinates, plan.point, plan.grid.columns), False

        def report() -> None:
            nonlocal is_reported
            show(min(_fraction_done(table, plan.budget) * jax.process_count(), 1))
            is_reported = not table.is_active().any()
            if callback is not None:
                callback(table.dataset(attrs))

        Dispatcher(plan, table, self._team, self._folder, checkpoint_seconds, report).run()
        results = table.dataset(attrs)
        if self._folder is not None:
            self._folder.write_results(results)
        if not is_reported:  # the last runs came from checkpoints or from other processes
            report()
        self.results = self._as_asked(results)
        return self.results

    def _as_asked(self, results: xr.Dataset) -> xr.Dataset:
        is_as_asked = np.array_equal(self._asked_for, results.seed)
        return results if is_as_asked else results.sel(seed=self._asked_for)


def _fraction_done(table: Table, budget: Budget) -> float:
    done = table.points if budget.axis == "episode" else table.steps
    return float(np.where(table.is_active(), done / budget.length, 1).mean())


def warn_about(results: xr.Dataset, budget: Budget, prefix: str = "") -> None:
    """Tell the caller of a public function about runs that stopped, or whose settings bias them."""
    runs = results.diverged.size
    reasons = {
        "diverged": "diverged",
        "unfinished": f"stopped in an episode that reached step_limit={budget.step_limit:,}",
    }
    messages = [
        f"{count:,} of {runs:,} runs {reason}; results.{flag} marks them, and their later points are NaN"
        for flag, reason in reasons.items()
        if flag in results and (count := int(results[flag].sum()))
    ]
    for name, (most, advice) in diagnostics.LIMITS.items():
        if name in results:
            last_quarter = results[name].tail({budget.axis: -(-len(budget.positions) // 4)})
            if count := int((last_quarter.mean(budget.axis) > most).sum()):
                messages.append(f"in {count:,} of {runs:,} runs {name} ends above {most}: {advice}")
    for message in messages:
        warnings.warn(prefix + message, RuntimeWarning, stacklevel=3)

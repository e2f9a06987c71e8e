"""From a study's arguments to the plan of each of its sweeps."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxrl_fa import presets, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.analysis import selection, tasks
from jaxrl_fa.analysis.study import Scoring
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.runner.evaluation import greedy_return
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.devices import DeviceLike
from jaxrl_fa.runner.planning.grid import Grid, GridLike
from jaxrl_fa.runner.planning.plan import Plan, source_for
from jaxrl_fa.runner.storage.table import Table
from jaxrl_fa.studies.entries import Entry, PerEnv, names_in, on


@dataclasses.dataclass(frozen=True, kw_only=True)
class Planner:
    """The arguments of `fa.study` that all of its sweeps share."""

    steps: float | PerEnv | None
    episodes: float | PerEnv | None
    epochs: float | None
    points: int | None
    step_limit: float
    measure: Mapping[str, Callable[..., object]] | PerEnv | None
    greedy_episodes: int | None
    track: Mapping[str, Callable[..., object]] | None
    policy: PolicyLike | None
    behaviour: PolicyLike | None
    device: DeviceLike | None

    def plan(self, entry: Entry, env: Env, seeds: np.ndarray) -> Plan:
        """That of one learner on one environment."""
        source = source_for(entry.learner, entry.config, env)
        length = on(env, self.steps), on(env, self.episodes), self.epochs
        return Plan(
            entry.learner,
            entry.config,
            source,
            seeds=seeds,
            budget=Budget.over(source, *length, self.points, self.step_limit),
            grid=entry.grid,
            track=self.track,
            device=self.device,
            **self._measuring(entry, env),
        )

    def _measuring(self, entry: Entry, env: Env) -> dict[str, Any]:
        measure = on(env, self.measure)
        if self.greedy_episodes is not None:
            greedy = greedy_return(entry.learner, episodes=self.greedy_episodes)
            measure = {**(measure or {}), "greedy_return": greedy}
        if measure is None and _has_one_true_value(entry, env):
            gamma = entry.config.gamma
            return presets.prediction_arguments(env, gamma, self.policy, self.behaviour)
        return {"measure": measure, "policy": self.policy, "behaviour": self.behaviour}


def _has_one_true_value(entry: Entry, env: Env) -> bool:
    """Prediction is ranked by its error, which is known for one discount in one environment."""
    return not (
        protocols.is_controller(entry.learner)
        or isinstance(env, Log)
        or any(Grid(entry.config, entry.grid, env).env_options)
        or getattr(entry.config, "gamma", None) is None
        or "gamma" in names_in(entry.grid)
    )


def check_can_rank(plan: Plan, scoring: Scoring) -> None:
    """Score results that are still empty, to learn now if the real ones could not be."""
    coordinates = {"seed": plan.seeds[:1], plan.budget.axis: plan.budget.positions}
    empty = Table(coordinates, plan.point).dataset(plan.attrs())
    selection.direction(tasks.score(empty, scoring), scoring.minimize)


def check_all_used(shared: GridLike | None, tried: list[Entry]) -> None:
    """Refuse a field of the shared grid that none of an environment's learners has."""
    known = {path for entry in tried for path in fields.paths(entry.config)}
    used = set().union(*(names_in(entry.grid) for entry in tried))
    if unused := names_in(shared) - known - used:
        raise checks.unknown("field", min(unused), sorted(known))

"""A sweep's arguments, checked and traced, before anything is compiled."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from importlib.metadata import version
from typing import Any, Concatenate, Protocol, TypeAlias

import jax
import numpy as np

from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.envs.registry import make_to_play
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.loop import batches, carrying, diagnostics, episodes
from jaxrl_fa.runner.loop.behaviour import Behaviour
from jaxrl_fa.runner.loop.learners import check_learner, needs_next_action
from jaxrl_fa.runner.loop.offline import LoggedBehaviour, OverLog
from jaxrl_fa.runner.loop.program import Program, is_key
from jaxrl_fa.runner.loop.run import Experiment, Setting
from jaxrl_fa.runner.planning import devices, placement
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.fields import describe
from jaxrl_fa.runner.planning.grid import Grid, GridLike
from jaxrl_fa.runner.planning.variants import Variants
from jaxrl_fa.transition import Transition

Measures: TypeAlias = Mapping[str, Callable[Concatenate[S, ...], object]]
"""Functions of a learner's state, and perhaps of a `key` and an `env`, by name."""

Tracks: TypeAlias = Mapping[str, Callable[[S, Transition], object]]
"""Functions of a learner's state and a transition, by name."""

FORMAT = 2
"""The version of the layout of saved results and checkpoints."""

MAX_RUNS = 10**7
_RESERVED = (
    "seed",
    "episode",
    "step",
    "episode_return",
    "episode_length",
    "diverged",
    "unfinished",
    *episodes.NAMES,
)


class Origin(Protocol):
    """The saved runs that those of a sweep go on from."""

    generation: int

    def identity(self, setting: int) -> str:
        """What tells the saved runs of one of the sweep's settings from any others."""

    def states(
        self, settings: np.ndarray, seeds: np.ndarray, like: dict[str, Any]
    ) -> carrying.Saved:
        """For some of the sweep's runs, the saved leaves with the paths and shapes of `like`."""


class Plan:
    """What a sweep will run. Row r of its table is setting r // len(seeds), seed r % len(seeds).

    Args:
        origin: finds the saved runs for this plan, if its own go on from some.

    Attributes:
        numbers: what a folder calls each setting. They stay the same as its grid grows.
    """

    def __init__(
        self,
        learner: Learner[C, S],
        config: C,
        env: EnvLike,
        *,
        seeds: int | Iterable[int],
        budget: Budget,
        grid: GridLike | None = None,
        measure: Measures[S] | None = None,
        track: Tracks[S] | None = None,
        policy: PolicyLike | None = None,
        behaviour: PolicyLike | None = None,
        device: devices.DeviceLike | None = None,
        origin: Callable[["Plan"], Origin] | None = None,
    ) -> None:
        check_learner(learner, config)
        self.learner: Learner[Any, Any] = learner
        self.config: Any = config
        self.env = source_for(learner, config, env)
        self.seeds, self.grid = read_seeds(seeds), Grid(config, grid, self.env)
        if self.runs > MAX_RUNS:
            raise checks.InputError(f"seeds × settings is above the limit of {MAX_RUNS:,} runs")
        measure, track = _functions("measure", measure), _functions("track", track)
        if protocols.is_continuing(learner) or self.env.is_continuing:
            track = {"reward_per_step": lambda _, transition: transition.reward} | track
        if self.env.is_continuing and self.env.max_steps is None and budget.axis == "episode":
            raise checks.InputError(f"{self.env.name} has no episodes; use steps=")
        _check_names([*_RESERVED, *self.grid.coordinates, *self.grid.columns, *measure, *track])

        def traced(settings: list[int]) -> Program:
            env = self.variants.env(settings[0])
            online = batches.online(learner, env)
            rest = measure, track, budget.axis == "episode", needs_next_action(online, config)
            experiment: Experiment
            if isinstance(env, Log):
                logged = LoggedBehaviour(online, env, policy, behaviour)
                experiment = OverLog(online, env, logged, *rest)
            else:
                acting = Behaviour(online, env, policy, behaviour)
                experiment = Experiment(online, env, acting, *rest)
            return Program(experiment, [self.settings[i] for i in settings], origin is not None)

        self.variants = Variants(self.env, self.grid.env_options)
        self.settings = [
            Setting(x, self.variants.traced(i)) for i, x in enumerate(self.grid.configs)
        ]
        self.numbers = np.arange(len(self.settings))
        self.programs = [(traced(settings), np.array(settings)) for settings in self._groups()]
        self.point = {name: x for program, _ in self.programs for name, x in program.point.items()}
        _check_names([*self.grid.coordinates, *self.grid.columns, *self.point])
        for program, _ in self.programs:
            if missing := self.point.keys() - program.point.keys() - diagnostics.LIMITS.keys():
                raise checks.InputError(
                    f"{min(missing)!r} must be given at every setting of the grid, or at none"
                )
            for name, value in program.point.items():
                if value.shape != self.point[name].shape:
                    raise checks.InputError(
                        f"{name!r} must have the same shape at every setting of the grid"
                    )
        self.budget = budget.in_multiples_of(self.stride)
        self._device = device
        self.place()
        self.origin = origin(self) if origin else None

    def _groups(self) -> list[list[int]]:
        """The settings, grouped by the compiled program that they need."""
        groups: dict[Any, list[int]] = {}
        for index, setting in enumerate(self.settings):
            numbers, structure = jax.tree.flatten(setting)
            types = tuple((np.asarray(n).dtype.kind, np.shape(n)) for n in numbers)
            groups.setdefault((structure, types, id(self.variants.env(index))), []).append(index)
        return list(groups.values())

    @property
    def stride(self) -> int:
        """Every run can stop at a multiple of this many steps."""
        return int(np.lcm.reduce([program.num_envs for program, _ in self.programs]))

    @property
    def runs(self) -> int:
        return len(self.seeds) * len(self.grid.configs)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        """Those of the grid, then the seeds, then the points."""
        return {
            **self.grid.coordinates,
            "seed": self.seeds,
            self.budget.axis: self.budget.positions,
        }

    def place(self, began_on: str | None = None) -> None:
        """Choose the `workers`. Unless the user named some, a saved sweep stays on its platform."""
        programs = [program for program, _ in self.programs]
        if self._device is None:
            self.workers = placement.default_workers(programs, self.runs, began_on)
        else:
            self.workers = devices.Workers.read(self._device)
        for program in programs:
            placement.check_fits(program, self.workers)

    def members(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place in the grid and the seed of each of some rows."""
        settings, seeds = np.divmod(rows, len(self.seeds))
        return settings, self.seeds[seeds]

    def program_of(self, rows: np.ndarray) -> Program:
        """The program of a wave."""
        return next(p for p, settings in self.programs if rows[0] // len(self.seeds) in settings)

    def by_program(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in groups that share a program."""
        for _, settings in self.programs:
            if (alike := rows[np.isin(rows // len(self.seeds), settings)]).size:
                yield alike

    def attrs(self) -> dict[str, Any]:
        """What results record about how they were made. netCDF holds text, so dicts are JSON."""
        control = "offline" if isinstance(self.env, Log) else "control"
        return {
            "jaxrl_fa_format": FORMAT,
            "learner": protocols.name_of(self.learner),
            "task": control if protocols.is_controller(self.learner) else "prediction",
            "env": self.env.name,
            "config": json.dumps(describe(self.config)),
            "protocol": json.dumps(describe(self.env.protocol)),
            "backend": str(self.workers),
            "versions": _versions(),
        }


@functools.cache
def _versions() -> str:
    packages = "jaxrl_fa", "jax", "flax", "optax", "gymnax"
    return json.dumps({name: version(name) for name in packages})


def source_for(learner: Learner[C, S], config: C, env: EnvLike) -> Env:
    """The environment or the log, in the form that this learner's runs take it."""
    env = make_to_play(env)
    if isinstance(env, Log) and needs_next_action(learner, config):
        return env.with_next_actions()
    return env


def rows_of(numbers: np.ndarray, seeds: np.ndarray, members: np.ndarray) -> np.ndarray | None:
    """The rows of a saved wave's members in a plan with these numbers and seeds, if it has them all."""
    places = []
    for every, wanted in zip((numbers, seeds), members, strict=True):
        if not np.isin(wanted, every).all():
            return None
        order = np.argsort(every)
        places.append(order[np.searchsorted(every, wanted, sorter=order)])
    return places[0] * len(seeds) + places[1]


def read_seeds(seeds: Any) -> np.ndarray:
    """The seeds themselves, given them or their count."""
    if isinstance(seeds, jax.Array) and (
        is_key(seeds) or (seeds.dtype == np.uint32 and seeds.shape[-1:] == (2,))
    ):
        raise checks.InputError(
            "seeds looks like a JAX key; give a count, or a list of whole numbers"
        )
    if isinstance(seeds, Set):
        seeds = sorted(seeds)
    elif isinstance(seeds, Iterable) and not isinstance(seeds, Sequence | np.ndarray | jax.Array):
        seeds = list(itertools.islice(seeds, MAX_RUNS + 1))
    if not isinstance(seeds, range) and np.ndim(seeds) == 0:
        return np.arange(checks.whole("seeds", seeds, least=1, most=MAX_RUNS))
    if not 0 < len(seeds) <= MAX_RUNS:
        raise checks.InputError(f"seeds must list from 1 to {MAX_RUNS:,} seeds")
    listed = np.array([checks.whole("a seed", seed, most=2**32 - 1) for seed in np.asarray(seeds)])
    values, counts = np.unique(listed, return_counts=True)
    if (repeated := values[counts > 1]).size:
        raise checks.InputError(
            f"seed {repeated[0]} is listed twice, which would count one run as two"
        )
    return listed


def _functions(argument: str, functions: Any) -> dict[str, Any]:
    if not isinstance(functions or {}, Mapping):
        raise checks.InputError(f"{argument} must be a dict from names to functions")
    return {
        name: checks.function(f"{argument}[{name!r}]", f) for name, f in (functions or {}).items()
    }


def _check_names(names: list[Any]) -> None:
    for i, name in enumerate(names):
        if not isinstance(name, str) or not name or "/" in name or "_dim_" in name:
            raise checks.InputError(
                f"{name!r} cannot name a result: use text without '/' or '_dim_'"
            )
        if name in names[:i]:
            raise checks.InputError(
                f"the name {name!r} is already used in the results; pick another"
            )

"""How long runs last, and where their points lie."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env
from jaxrl_fa.runner.loop.chunk import Goal

MAX_POINTS = 10**7


@dataclasses.dataclass(frozen=True)
class Budget:
    """The points of a learning curve.

    Attributes:
        axis: "episode" or "step".
        positions: the number of episodes or steps at each point. Saved files call them "marks".
        step_limit: the longest episode allowed, when the axis is "episode".
    """

    axis: str
    positions: np.ndarray
    step_limit: int

    @classmethod
    def read(
        cls, steps: float | None, episodes: float | None, points: int | None, step_limit: float
    ) -> "Budget":
        """The budget that the arguments of `fa.sweep` ask for."""
        if (steps is None) == (episodes is None):
            raise checks.InputError("give either steps= or episodes=")
        step_limit = checks.count("step_limit", step_limit)
        if episodes is not None:
            if points is not None:
                raise checks.InputError(
                    "points= goes with steps=; with episodes=, each episode is a point"
                )
            episodes = checks.whole("episodes", episodes, least=1, most=MAX_POINTS)
            return cls("episode", np.arange(1, episodes + 1), step_limit)
        steps = checks.whole("steps", steps, least=1, most=2 * 10**9)
        points = min(
            100 if points is None else checks.whole("points", points, 1, MAX_POINTS), steps
        )
        return cls("step", -(-np.arange(1, points + 1) * steps // points), step_limit)

    @classmethod
    def over(
        cls,
        env: Env,
        steps: float | None,
        episodes: float | None,
        epochs: float | None,
        points: int | None,
        step_limit: float,
    ) -> "Budget":
        """As `read`. Logged data takes `epochs` in place of `episodes`, and one by default."""
        if not isinstance(env, Log):
            if epochs is not None:
                raise checks.InputError("epochs= is for logged data; give steps= or episodes=")
        elif episodes is not None or (steps is not None and epochs is not None):
            raise checks.InputError("with logged data, give either epochs= or steps=")
        elif steps is None:
            steps = env.rows * checks.count("epochs", 1 if epochs is None else epochs)
        return cls.read(steps, episodes, points, step_limit)

    @property
    def length(self) -> int:
        """The episodes or steps in a whole run."""
        return int(self.positions[-1])

    def in_multiples_of(self, num_envs: int) -> "Budget":
        """The budget with each point where a run that takes `num_envs` steps at once can stop."""
        positions = np.unique(-(-self.positions // num_envs) * num_envs)
        return dataclasses.replace(self, positions=positions)

    def continues(self, saved: Mapping[str, np.ndarray]) -> bool:
        """Whether runs that were saved under some budget are also part of the way through this one.

        Args:
            saved: that budget's `marks`, and each run's `steps`, `points`, `diverged`, and its steps
                `since_point`.
        """
        positions, points, shared = saved["marks"], saved["points"], saved["points"].max()
        at_end = points == len(self.positions)
        if shared > len(self.positions) or saved["since_point"][at_end].any():
            return False
        if self.axis == "episode":
            return True
        # A run is found to have diverged at the point that it was heading for.
        is_on_the_way = np.where(
            saved["diverged"],
            positions.take(points, mode="clip") <= self.length,
            at_end | (saved["steps"] < self.positions.take(points, mode="clip")),
        )
        began_alike = np.array_equal(positions[:shared], self.positions[:shared])
        return began_alike and bool(is_on_the_way.all())

    def goal(self, turns: int, points_done: int, slots: int) -> Goal:
        """The goal of a chunk, for runs that have passed at least `points_done` points."""
        stops = self.positions.take(points_done + np.arange(slots), mode="clip")
        stops = stops if self.axis == "step" else np.full(slots, self.step_limit)
        numbers = map(np.int32, (turns, len(self.positions), points_done))
        return Goal._make([*numbers, stops.astype(np.int32), None])

"""Settings that depend on how long a run is to be."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxrl_fa.presets.environments import Fields
from jaxrl_fa.schedules import Linear


class ForBudget(NamedTuple):
    """A setting as a function of a run's steps, and the steps to assume if none are given."""

    build: Callable[[float], Any]
    usual: float


def linear(start: float, end: float, share: float, of: float) -> ForBudget:
    """A straight line over a share of the run."""
    return ForBudget(lambda steps: Linear(start, end, share * steps), usual=of)


def resolved(fields: Fields, steps: float | None) -> dict[str, Any]:
    """The fields for a run of so many steps."""
    return {
        name: value.build(steps or value.usual) if isinstance(value, ForBudget) else value
        for name, value in fields.items()
    }

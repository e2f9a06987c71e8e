"""What the adapters of jumanji, pgx, craftax and navix share: reading options, and recording them."""

import inspect
from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import Any

import numpy as np

from jaxrl_fa._config import checks

Limit = int | str | EllipsisType | None
"""A time limit as a user gives it: None for no limit, and `...` for the task's own."""


def time_limit(given: Limit, own: int | None) -> int | None:
    """The limit that holds."""
    return checks.optional(checks.count)("max_steps", own if given is ... else given)


def defaults_of(constructor: Callable[..., Any]) -> dict[str, Any]:
    """The arguments that may be left out, with their defaults."""
    arguments = inspect.signature(constructor).parameters.values()
    return {x.name: x.default for x in arguments if x.default is not x.empty}


def read_options(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Each option with the type of its default, since a command line gives only text."""

    def read(name: str, value: Any) -> Any:
        if name not in defaults:
            raise checks.unknown("environment option", name, [*defaults, "max_steps"])
        if isinstance(defaults[name], bool):
            return checks.flag(name, value)
        if isinstance(defaults[name], int):
            return checks.whole(name, value)
        if isinstance(defaults[name], float):
            return checks.real(name, value)
        if isinstance(value, str | int | float):
            raise checks.InputError(f"{name} takes an object, given from Python, not {value!r}")
        return value

    return {name: read(name, value) for name, value in options.items()}


def settings_of(thing: Any, depth: int = 2) -> Any:
    """What results record of an object that has no fields: its class, its numbers and its parts."""
    if inspect.isroutine(thing) or not hasattr(thing, "__dict__") or hasattr(thing, "shape"):
        return thing
    return {"type": type(thing).__name__} | {
        name.lstrip("_"): x if _is_plain(x) else settings_of(x, depth - 1)
        for name, x in vars(thing).items()
        if _is_plain(x) or (depth > 1 and callable(x))
    }


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | np.number)

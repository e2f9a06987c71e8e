"""From the rows of a table, CSV or NPZ, to transitions."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.logged import arrays, episodes
from jaxrl_fa.transition import Transition

Locate = Callable[[str, int, int], str]
"""How a message names a value, from its field, its row in the log and its position in that row."""


class Chunk(NamedTuple):
    """Consecutive rows, with NaN for what is missing, and the fields written with a fraction."""

    values: dict[str, np.ndarray]
    floats: set[str]


def place_in(locate: Locate, field: str, start: int) -> arrays.Place:
    """The places of a field in the chunk that begins at row `start`."""
    return lambda row, position: locate(field, start + row, position)


def to_transition(chunks: Iterable[Chunk], locate: Locate) -> Transition:
    """Check the chunks and join them, holding only one at a time beside the result."""
    fields: dict[str, arrays.Growing] = {}
    runs = episodes.Runs()
    start = 0
    for values, floats in chunks:
        if "episode" in values:
            runs.append(values.pop("episode"))
        _settle_flags(values, functools.partial(place_in, locate, start=start))
        for field in ("obs", "action"):
            _fill_unused(values, field)
        whole = {"obs": not floats & {"obs", "next_obs"}, "action": _has_whole_actions(values)}
        for field in values:
            is_whole = whole.get(field.removeprefix("next_"), False)
            growing = fields.setdefault(field, arrays.Growing(field))
            growing.append(values[field], is_whole, place_in(locate, field, start))
        start += len(values["obs"])
    if not start:
        raise checks.InputError("the log has no rows")
    log = {field: fields.pop(field).finish() for field in list(fields)}
    runs.truncate(log, place_in(locate, "episode", 0))
    if "next_obs" not in log:
        episodes.take_successors(log)
    extras = {"probability": log.pop("probability")} if "probability" in log else None
    return Transition(**log, extras=extras)


def _settle_flags(values: dict[str, np.ndarray], place: Callable[[str], arrays.Place]) -> None:
    """Leave both `terminated` and `truncated`. With one of them, `done` gives the other."""
    flags = {f: arrays.flags(values.pop(f), place(f)) for f in arrays.FLAGS if f in values}
    never = np.zeros(len(values["obs"]), bool)
    terminated, truncated, done = (flags.get(field, never) for field in arrays.FLAGS)
    unexplained = done & ~terminated & ~truncated
    if "truncated" not in flags:
        truncated = unexplained
    elif "terminated" not in flags:
        terminated = unexplained
    else:
        problem = "the step is done, but neither terminated nor truncated"
        arrays.refuse(unexplained, done, place("done"), problem)
    values.update(terminated=terminated, truncated=truncated)


def _fill_unused(values: dict[str, np.ndarray], field: str) -> None:
    """Nothing follows a terminated row, so its own value stands in for a missing next one."""
    later = values.get(f"next_{field}")
    if later is not None and later.dtype.kind == "f":
        fill = values["terminated"] & np.isnan(later).reshape(len(later), -1).any(1)
        if fill.any():
            later = values[f"next_{field}"] = later.astype(np.result_type(later, values[field]))
            later[fill] = values[field][fill]


def _has_whole_actions(values: dict[str, np.ndarray]) -> bool:
    """By value, not by spelling: pandas writes 1.0 in any column of integers that has a gap."""
    actions = (values[field] for field in ("action", "next_action") if field in values)
    return all(each.dtype.kind != "f" or (each == np.rint(each)).all() for each in actions)

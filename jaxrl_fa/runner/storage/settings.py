"""Finding a config among the settings of a saved grid, though configs gain fields over time."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

from jaxrl_fa.runner.planning.fields import describe, fields_in

Field = tuple[str, str]
"""The name of a type, and of one of its fields."""

_MOST_UNKNOWN_FIELDS = 3


def config_hash(config: Any) -> str:
    """What a record calls a setting."""
    return _hash(describe(config))


def find(record: dict[str, Any], config: Any) -> list[int]:
    """The numbers of the settings in a record that have this config.

    A field that did not exist when they were saved is ignored, if it has its default value.
    """
    saved, at_default = set(_fields_described(record["config"])), set(_fields_at_default(config))
    saved_types = {kind for kind, _ in saved}
    new = {(kind, name) for kind, name in at_default - saved if kind in saved_types}
    # A grid can hold types that its base config lacks. Which fields those had is not recorded.
    unknown = at_default - saved - new
    for count in range(_MOST_UNKNOWN_FIELDS + 1):
        guesses = itertools.combinations(unknown, count)
        names = {_hash(_without(config, new.union(guess))) for guess in guesses}
        if found := [number for number, name in enumerate(record["settings"]) if name in names]:
            return found
    return []


def _hash(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def _without(value: Any, dropped: set[Field]) -> Any:
    """`describe(value)`, less these fields wherever they have their defaults."""
    if fields := fields_in(value):
        left_out = {name for _, name in dropped.intersection(_own_defaults(value))}
        described = describe(value) | {str(n): _without(x, dropped) for n, x in fields.items()}
        return {name: part for name, part in described.items() if name not in left_out}
    if isinstance(value, list | tuple):
        return [_without(item, dropped) for item in value]
    return describe(value)


def _fields_described(description: Any) -> Iterator[Field]:
    if isinstance(description, dict):
        yield from ((str(description.get("type")), name) for name in description)
        description = list(description.values())
    for part in description if isinstance(description, list) else ():
        yield from _fields_described(part)


def _fields_at_default(value: Any) -> Iterator[Field]:
    yield from _own_defaults(value)
    for part in value if isinstance(value, list | tuple) else fields_in(value).values():
        yield from _fields_at_default(part)


def _own_defaults(value: Any) -> Iterator[Field]:
    fields = fields_in(value)
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        has_default = field.name in fields and field.default is not dataclasses.MISSING
        if has_default and describe(field.default) == describe(fields[field.name]):
            yield type(value).__name__, field.name

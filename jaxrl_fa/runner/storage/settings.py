"""Finding a config among the settings of a saved grid, though configs gain fields over time."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

from jaxrl_fa.runner.planning.grid import describe, fields_in


def config_hash(config: Any) -> str:
    """What a record calls a setting."""
    return _hash(describe(config))


def find(record: dict[str, Any], config: Any) -> list[int]:
    """The numbers of the settings in a record that have this config.

    A field that did not exist when they were saved is ignored, if it has its default value.
    """
    names = set(map(_hash, _earlier_forms(config, record["config"])))
    return [number for number, name in enumerate(record["settings"]) if name in names]


def _hash(description: Any) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def _earlier_forms(value: Any, saved: Any) -> Iterator[Any]:
    """How `value` may have been described, given how the grid's base config was at this place."""
    now = describe(value)
    if not (fields := fields_in(value)):
        yield now
        return
    # A grid can put another type here than the base config has. Its old fields are then unknown.
    is_known = isinstance(saved, dict) and saved.get("type") == now.get("type")
    saved = saved if is_known else {}
    choices = []
    for name, field in fields.items():
        forms = [{str(name): form} for form in _earlier_forms(field, saved.get(name))]
        if name not in saved and _is_default(value, name):
            forms = [{}] if is_known else [*forms, {}]
        choices.append(forms)
    kind = {"type": now["type"]} if "type" in now else {}
    for parts in itertools.product(*choices):
        yield kind | {name: form for part in parts for name, form in part.items()}


def _is_default(owner: Any, name: str) -> bool:
    if not dataclasses.is_dataclass(owner):
        return False
    field = next(field for field in dataclasses.fields(owner) if field.name == name)
    default = (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )
    return default is not dataclasses.MISSING and describe(default) == describe(
        getattr(owner, name)
    )

"""The record that identifies an experiment, and how two records differ."""

import hashlib
import json
from typing import Any

import jax
import numpy as np

from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.runner.storage import host_code
from jaxrl_fa.runner.storage.settings import config_hash

_MUST_MATCH = ("learner", "env", "protocol", "config", "grid", "axis", "step_limit", "variables")
_TEXT_ATTRS = ("jaxrl_fa_format", "learner", "task", "env", "backend")
_JSON_ATTRS = ("config", "protocol", "versions")


def record_of(plan: Plan) -> dict[str, Any]:
    """What a folder says of this plan, apart from its seeds and points."""
    computation = hashlib.sha256()
    for program, settings in plan.programs:
        computation.update(program.fingerprint.encode() + settings.tobytes())
        computation.update(host_code.fingerprint(program.host_functions))
    for leaf in jax.tree.leaves(plan.grid.configs):
        computation.update(np.asarray(leaf).tobytes())
    attrs = plan.attrs()
    return attrs | {
        **{name: json.loads(attrs[name]) for name in _JSON_ATTRS},
        "grid": [[name, values.tolist()] for name, values in plan.grid.coordinates.items()],
        "variables": sorted(plan.point),
        "axis": plan.budget.axis,
        "length": plan.budget.length,
        "points": len(plan.budget.positions),
        "step_limit": plan.budget.step_limit if plan.budget.axis == "episode" else None,
        "computation": computation.hexdigest(),
        "settings": [config_hash(config) for config in plan.grid.configs],
    }


def attrs_of(record: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the results that a record describes."""
    return {name: record[name] for name in _TEXT_ATTRS if name in record} | {
        name: json.dumps(record[name]) for name in _JSON_ATTRS
    }


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What keeps two records from being of one experiment, whatever their seeds and lengths."""
    found = [change for key in _MUST_MATCH for change in differences(key, old[key], new[key])]
    if old["jaxrl_fa_format"] != new["jaxrl_fa_format"]:
        return ["an earlier release saved it (fa.load and fa.load_state still open it)"]
    if found or old["computation"] == new["computation"]:
        return found
    return [
        "the computation has changed: the code of the learner, environment, policy, a measure "
        "or a host callback, the data that it names, or the precision or a library version "
        "(fa.load and fa.load_state still open it)",
        *differences("versions", old["versions"], new["versions"]),
    ]


def differences(name: str, old: Any, new: Any) -> list[str]:
    """How two pieces of JSON differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type"):
        return [
            d for key in old | new for d in differences(f"{name}.{key}", old.get(key), new.get(key))
        ]
    return [] if json.dumps(old) == json.dumps(new) else [f"{name} was {old}, and is now {new}"]

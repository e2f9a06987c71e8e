"""The record that identifies an experiment, and how two records differ."""

import collections
import hashlib
import json
from typing import Any

import jax
import numpy as np

from jaxrl_fa.runner.planning.fields import describe
from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.runner.storage import blueprints, host_code
from jaxrl_fa.runner.storage.probes import probes_of
from jaxrl_fa.runner.storage.settings import config_hash

_MUST_MATCH = ("learner", "env", "protocol", "axis", "step_limit", "variables")
_TEXT_ATTRS = ("jaxrl_fa_format", "learner", "task", "env", "backend")
_JSON_ATTRS = ("config", "protocol", "versions")
_OF_EACH_SETTING = ("settings", "env_options", "computations")


def record_of(plan: Plan) -> dict[str, Any]:
    """What a new folder would say of this plan, apart from its seeds and points."""
    attrs = plan.attrs()
    return attrs | {
        **{name: json.loads(attrs[name]) for name in _JSON_ATTRS},
        "grid": [[name, values.tolist()] for name, values in plan.grid.coordinates.items()],
        "columns": [[name, values.tolist()] for name, values in plan.grid.columns.items()],
        "variables": sorted(plan.point),
        "axis": plan.budget.axis,
        "length": plan.budget.length,
        "points": len(plan.budget.positions),
        "step_limit": plan.budget.step_limit if plan.budget.axis == "episode" else None,
        "generation": plan.origin.generation if plan.origin else 0,
        "made_from": blueprints.of_env(plan.env),
        "settings": [config_hash(config) for config in plan.grid.configs],
        "env_options": [
            {k: blueprints.of(x) for k, x in each.items()} for each in plan.grid.env_options
        ],
        "computations": _computations(plan),
    }


def _computations(plan: Plan) -> list[str]:
    """For each setting, a hash of all that decides its runs besides their seeds."""
    code: dict[int, bytes] = {}
    for program, settings in plan.programs:
        traced = program.fingerprint.encode() + host_code.fingerprint(program.host_functions)
        code |= dict.fromkeys(settings.tolist(), traced)
    hashes, seen = [], collections.Counter[str]()
    for index, setting in enumerate(plan.settings):
        described = describe(setting.config), describe(plan.grid.env_options[index])
        origin = plan.origin and plan.origin.identity(index)
        digest = hashlib.sha256(
            code[index] + json.dumps([described, origin], sort_keys=True).encode()
        )
        for leaf in jax.tree.leaves(setting):
            digest.update(np.asarray(leaf).tobytes())
        name = digest.hexdigest()[:24]
        hashes.append(f"{name}-{seen[name]}")  # a grid may give one setting two labels
        seen[name] += 1
    return hashes


def joined(old: dict[str, Any], new: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """`new`, whose settings are numbered after those that `old` knows, which keep their numbers."""
    known = {name: number for number, name in enumerate(old.get("computations", ()))}
    added = [index for index, name in enumerate(new["computations"]) if name not in known]
    numbers = [known.setdefault(name, len(known)) for name in new["computations"]]
    by_program = [np.intersect1d(settings, added).tolist() for _, settings in plan.programs]
    designs = [
        {"settings": each, "config": blueprints.of(plan.grid.configs[each[0]])}
        for each in filter(None, by_program)
    ]
    shared = {"probes": probes_of(plan, added), "blueprints": designs}
    for part in (*shared["probes"], *shared["blueprints"]):
        part["settings"] = [numbers[index] for index in part["settings"]]
    each = {key: [new[key][index] for index in added] for key in _OF_EACH_SETTING}
    return (
        new
        | {key: old.get(key, []) + x for key, x in (each | shared).items()}
        | {"numbers": numbers}
    )


def numbers_in(record: dict[str, Any], finished: bool = False) -> list[int]:
    """The number of each setting of the latest request, or of the finished one if there is one."""
    request = record.get("finished", record) if finished else record
    return request.get("numbers", list(range(len(record["settings"]))))


def attrs_of(record: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the results that a record describes."""
    return {name: record[name] for name in _TEXT_ATTRS if name in record} | {
        name: json.dumps(record[name]) for name in _JSON_ATTRS
    }


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What keeps two records from being of one experiment, whatever their seeds, lengths and grids."""
    if "computations" not in old or old["jaxrl_fa_format"] != new["jaxrl_fa_format"]:
        return ["an earlier release saved it (fa.load and fa.load_state still open it)"]
    found = [change for key in _MUST_MATCH for change in differences(key, old[key], new[key])]
    if set(old["computations"]) & set(new["computations"]):
        return found
    return found + unlike_settings(old, new, must_explain=not found)


def unlike_settings(
    old: dict[str, Any], new: dict[str, Any], must_explain: bool = True
) -> list[str]:
    """Why some of the settings that `old` has run are not in `new`."""
    request = old.get("finished", old)
    asked = set(map(json.dumps, zip(new["settings"], new["env_options"], strict=True)))
    had = (json.dumps((old["settings"][n], old["env_options"][n])) for n in request["numbers"])
    if not asked.issuperset(had):
        grid = "columns" if new["columns"] else "grid"
        return differences("config", old["config"], new["config"]) + [
            f"{difference}, and a saved grid can only grow"
            for difference in differences("grid", dict(request[grid]), dict(new[grid]))
        ]
    if not must_explain:
        return []
    return [
        "the computation has changed: the code of the learner, environment, policy, a measure "
        "or a host callback, the data that it names, the runs that it starts from, or the precision "
        "or a library version (fa.load and fa.load_state still open it)",
        *differences("versions", old["versions"], new["versions"]),
    ]


def differences(name: str, old: Any, new: Any) -> list[str]:
    """How two pieces of JSON differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type"):
        return [
            d for key in old | new for d in differences(f"{name}.{key}", old.get(key), new.get(key))
        ]
    return [] if json.dumps(old) == json.dumps(new) else [f"{name} was {old}, and is now {new}"]

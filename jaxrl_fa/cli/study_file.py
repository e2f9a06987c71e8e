"""A study file: the arguments of `fa.study`, in TOML."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jaxrl_fa as fa
from jaxrl_fa._config import checks
from jaxrl_fa.cli import configs, options
from jaxrl_fa.envs.base import Env
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.runner.planning.grid import ENV

_NUMBER = int, float, str
_KEYS: dict[str, tuple[type, ...]] = {
    "learners": (dict, list, str),
    "envs": (list, str),
    "grid": (dict, list),
    "seeds": (*_NUMBER, list),
    **dict.fromkeys(("fresh_seeds", "steps", "episodes", "points", "step_limit"), _NUMBER),
    **dict.fromkeys(("greedy_episodes", "last"), _NUMBER),
    **dict.fromkeys(("variable", "tune", "out", "device"), (str,)),
    **dict.fromkeys(("policy", "behaviour"), (str, list)),
    "minimize": (bool, str),
    "bounds": (dict,),
}
_KINDS = {dict: "a table", list: "a list", str: "text", bool: "true or false", int: "a number"}
_BUDGETS = "steps", "episodes"
_CHOICES = "preset", "approximator", "candidates"


def read(path: Path) -> dict[str, Any]:
    """The arguments of `fa.study`, and `tune`. Those that are not given are the command line's."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise checks.InputError(f"{path} is not UTF-8 text; save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise checks.InputError(f"{path} is not valid TOML: {error}") from None
    given = _plain_keys(content)
    for key, value in given.items():
        if key not in _KEYS:
            raise checks.unknown("key", key, _KEYS)
        _check_type(key, value, *_KEYS[key])
    if missing := {"learners", "envs"} - given.keys():
        raise checks.InputError(
            f"{path} needs {min(missing)}; a key belongs to the last [table] above it"
        )
    if not given.get("out", "").isprintable():
        raise checks.InputError("out has a backslash, which TOML reads as an escape; write /")

    envs, budgets = _envs(given.pop("envs"), {key: given.pop(key, None) for key in _BUDGETS})
    seeds = given.pop("seeds", 10)
    return given | {
        "learners": _learners(given.pop("learners"), budgets),
        "envs": envs,
        "grid": _grid("grid", given.get("grid", {})),
        "seeds": options.seeds(seeds) if isinstance(seeds, str) else seeds,
        "steps": lambda env: budgets[env]["steps"],
        "episodes": lambda env: budgets[env]["episodes"],
        "variable": given.get("variable", "").lower() or None,
        "out": given.get("out", Path("runs", path.stem)),
    }


def _envs(given: Any, budget: dict[str, Any]) -> tuple[dict[str, Env], dict[Env, dict[str, Any]]]:
    """Each environment by its label, and how long runs last on it."""
    envs, budgets = {}, {}
    for entry in [given] if isinstance(given, str) else given:
        _check_type("each of envs", entry, str, dict)
        own = {"name": entry} if isinstance(entry, str) else dict(entry)
        ours = _plain_keys(
            {k: own.pop(k) for k in list(own) if _plain(k) in ("name", "label", *_BUDGETS)}
        )
        name = _check_type("the name of each of envs", ours.get("name"), str)
        spelt = str if ":" in name else _plain  # a user's own options may have capitals
        env = fa.envs.make(
            name, **{spelt(key): _value(x, options.literal) for key, x in own.items()}
        )
        label = _check_type(f"the label of {name}", ours.get("label", env.name), str)
        if label in envs:
            raise checks.InputError(f"two of envs are called {label!r}; give each a label")
        lengths = {key: ours.get(key) for key in _BUDGETS} if ours.keys() & _BUDGETS else budget
        is_given = any(length is not None for length in lengths.values())
        envs[label], budgets[env] = env, lengths if is_given else lengths | {"steps": options.STEPS}
    return envs, budgets


def _learners(given: Any, budgets: Mapping[Env, Mapping[str, Any]]) -> dict[str, Any]:
    if not isinstance(given, dict):
        names = [given] if isinstance(given, str) else given
        given = {_check_type("each of learners", name, str): name for name in names}
    return {label: _learner(label, entry, budgets) for label, entry in given.items()}


def _learner(label: str, entry: Any, budgets: Mapping[Env, Mapping[str, Any]]) -> tuple[Any, ...]:
    """The learner, and its config and its own grid as functions of the environment."""
    _check_type(f"learners.{label}", entry, dict, str)
    own = {"learner": entry} if isinstance(entry, str) else _plain_keys(entry)
    if misspelt := [key for key in own if key in _KEYS.keys() - {"grid", "policy"}]:
        raise checks.InputError(
            f"{misspelt[0]} is under [learners.{label}]; move it above the first table"
        )
    try:
        learner = configs.learner(_check_type("learner", own.pop("learner", label), str))
    except checks.InputError as error:
        raise checks.InputError(
            f"learners.{label} needs a learner: {error}; its keys are {list(own)}"
        ) from None
    grid = _grid(f"learners.{label}.grid", own.pop("grid", {}))
    function = own.pop("config", None)
    function = function and configs.imported("config", _check_type("config", function, str))
    chosen = {key: own.pop(key) for key in _CHOICES if not isinstance(own.get(key, {}), dict)}
    fixed = _dotted(own)
    if function and chosen:
        raise checks.InputError(
            f"learners.{label} has a config of its own, so leave out {min(chosen)}"
        )
    shapes = {name: grid.pop(name) for name in configs.SHAPES if name in grid and not function}

    @functools.cache
    def built(env: Env) -> tuple[Any, Any]:
        if function:
            return fields.replace(function(env), fixed), grid
        settings = {name: [value] for name, value in fixed.items()} | shapes
        config, more = configs.build(
            learner, env, chosen | {"steps": budgets[env]["steps"]}, settings
        )
        return config, grid | more if isinstance(grid, dict) else grid

    return learner, lambda env: built(env)[0], lambda env: built(env)[1] or None


def _grid(name: str, given: Any) -> Any:
    if isinstance(_check_type(name, given, dict, list), list):
        return [_dotted(_check_type(f"each of {name}", setting, dict)) for setting in given]
    return {key: x if isinstance(x, list) else [x] for key, x in _dotted(given).items()}


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `env.gravity` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in _plain_keys(table).items():
        name = prefix + key
        if isinstance(value, dict):
            flat |= _dotted(value, f"{name}.")
        else:
            flat[name] = _value(value, options.literal if name.startswith(ENV) else options.value)
    return flat


def _value(value: Any, read_text: Any) -> Any:
    if isinstance(value, list):
        return [_value(item, read_text) for item in value]
    return read_text(value) if isinstance(value, str) else value


def _plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if _plain(key) in plain:
            raise checks.InputError(f"the key {key!r} is given twice, in two spellings")
        plain[_plain(key)] = value
    return plain


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _check_type(name: str, value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        wanted = " or ".join(
            _KINDS[kind] for kind in kinds if kind in _KINDS and not (kind is str and int in kinds)
        )
        raise checks.InputError(f"{name} must be {wanted}, not {value!r}")
    return value

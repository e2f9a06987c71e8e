"""Building again what a folder describes. A name there is only ever looked up in a fixed list."""

import dataclasses
import functools
import inspect
from typing import Any

import flax.linen as nn
import jax

from jaxrl_fa import _catalogue as catalogue
from jaxrl_fa import (
    approximators,
    distributions,
    envs,
    features,
    networks,
    policies,
    protocols,
    replay,
    schedules,
    step_rules,
)
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa.envs.games import game2048, tic_tac_toe
from jaxrl_fa.learner.config import Extra
from jaxrl_fa.presets import descendants, encoding, published
from jaxrl_fa.runner.planning.fields import describe
from jaxrl_fa.runner.storage.blueprints import OWN, default_of

_WITH_PARTS = (
    approximators,
    distributions,
    encoding,
    features,
    networks,
    policies,
    replay,
    schedules,
    step_rules,
)
_ACTIVATIONS = (
    "celu",
    "elu",
    "gelu",
    "leaky_relu",
    "mish",
    "relu",
    "selu",
    "sigmoid",
    "silu",
    "softplus",
    "tanh",
)


class Unknown(Exception):
    """A part that is not the library's. The argument is its name."""


def learner(name: str) -> Any:
    """The built-in learner that results call `name`."""
    for known, module in catalogue.modules().items():
        if module.removeprefix("jaxrl_fa.") == name:
            return catalogue.learner(known)
    raise Unknown(name)


def config(learner: protocols.Learner[Any, Any], blueprint: Any) -> Any:
    """A learner's config, from `blueprints.of` or from `describe`."""
    kind = getattr(learner, "Config", None)
    if kind is None or not isinstance(blueprint, dict):
        raise Unknown("its type")
    return _part(blueprint, [kind])


def environment(record: dict[str, Any], varied: dict[str, Any]) -> envs.Env:
    """A record's environment, with the options that one setting of its grid gives it."""
    if "made_from" not in record:
        return _environment_of_format_1(record["env"], record["protocol"])
    if OWN in (made_from := record["made_from"]):
        raise Unknown(made_from[OWN])
    options = {name: _part(x) for name, x in (made_from["options"] | varied).items()}
    return _by_name(made_from["name"], options)


def _environment_of_format_1(name: str, protocol: dict[str, Any]) -> envs.Env:
    usual = describe(_by_name(name, {}).protocol)
    env = _by_name(name, {key: x for key, x in protocol.items() if usual.get(key) != x})
    if any(describe(env.protocol).get(key) != x for key, x in protocol.items()):
        raise Unknown(name)
    return env


def _by_name(name: str, options: dict[str, Any]) -> envs.Env:
    if not isinstance(name, str) or ":" in name:  # `make` would import it
        raise Unknown(name)
    try:
        return envs.make(name, **options)
    except checks.InputError as error:
        raise Unknown(f"{name}: {error}") from None


def _part(blueprint: Any, kinds: list[type] | None = None) -> Any:
    if isinstance(blueprint, list):
        return tuple(map(_part, blueprint))
    if not isinstance(blueprint, dict):
        return blueprint
    if "function" in blueprint and "type" not in blueprint:
        return _function(blueprint["function"], blueprint["in"])
    name, fields = blueprint.get("type"), {k: x for k, x in blueprint.items() if k != "type"}
    for kind in kinds or _kinds():
        if kind.__name__ == name and fields.keys() <= inspect.signature(kind).parameters.keys():
            given = {k: x for k, x in fields.items() if not _is_default(kind, k, x)}
            try:
                return kind(**{k: _part(x) for k, x in given.items()})
            except (checks.InputError, TypeError) as error:
                raise Unknown(f"{name}: {error}") from None
    raise Unknown(blueprint.get(OWN, name))


def _is_default(kind: type, name: str, described: Any) -> bool:
    """Format 1 gives a function only its name."""
    default = default_of(kind, name)
    return default is not dataclasses.MISSING and describe(default) == described


@functools.cache
def _kinds() -> list[type]:
    found = (x for module in _WITH_PARTS for x in vars(module).values() if isinstance(x, type))
    return [
        *(x for x in found if issubclass(x, Settings | nn.Module)),
        Extra,
        nn.GRUCell,
        nn.LSTMCell,
    ]


def _function(name: str, module: str) -> Any:
    known = [
        *(getattr(jax.nn, activation) for activation in _ACTIVATIONS),
        *(game2048.legal, game2048.move, tic_tac_toe.legal, tic_tac_toe.move),
        *(published.nature_rmsprop, published.minatar_rmsprop),
        *(descendants.c51_adam, descendants.rainbow_adam),
        networks.sparse_init,
    ]
    named = [function for function in known if function.__name__ == name]
    if len(named) > 1:
        named = [f for f in named if f.__module__.rpartition(".")[2] == module]
    if not named:
        raise Unknown(name)
    return named[0]

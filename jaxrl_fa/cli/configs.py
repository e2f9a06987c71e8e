"""A learner and its config, from the words that the command line and study files share."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import jax

import jaxrl_fa as fa
from jaxrl_fa import _catalogue as catalogue
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import fields_of
from jaxrl_fa.envs.base import Env
from jaxrl_fa.presets import learners
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.runner.planning.grid import Grid

SHAPES = ("tiles", "tilings", "basis_order", "hidden", "dueling", "noisy")
"""The short names of fields that lie somewhere inside the approximator."""


def learner(name: str) -> Any:
    """A built-in learner, or the user's own as in `my_package.rules:mine`."""
    if ":" not in name and "." not in name:
        return catalogue.learner(name)
    found = imported("learner", name)
    learners.config_class(found)  # its fields are its flags
    return found


def imported(what: str, name: str) -> Any:
    """What `module:attribute` names. The attribute may itself be a module."""
    try:
        return pkgutil.resolve_name(name.replace(":", "."))
    except (ImportError, AttributeError, ValueError) as error:
        raise checks.InputError(f"cannot find the {what} {name!r}: {error}") from None


def build(
    learner: Any, env: Env, chosen: Mapping[str, Any], settings: Mapping[str, list[Any]]
) -> tuple[Any, dict[str, Any]]:
    """The preset with each field's first value, and a grid of the fields that have several.

    Args:
        chosen: arguments of `fa.presets.config`.
        settings: the values of some fields, or of some of `SHAPES`.
    """
    config = fa.presets.config(learner, env, **chosen)
    short = [name for name in settings if name in SHAPES and name not in fields_of(type(config))]
    shapes = {_path(config, name): settings[name] for name in short}
    if shapes:  # the default step size follows the features, and must be safe for all of them
        others = {
            name: x for name, x in chosen.items() if name not in ("approximator", "candidates")
        }
        configs = [
            fa.presets.config(learner, env, approximator=each.approximator, **others)
            for each in Grid(config, shapes).configs
        ]
        config = min(configs, key=lambda each: jax.tree.leaves(getattr(each, "step_size", 0)))
    settings = {name: values for name, values in settings.items() if name not in short} | shapes
    config = fields.replace(config, {name: values[0] for name, values in settings.items()})
    return config, {name: values for name, values in settings.items() if len(values) > 1}


def _path(config: Any, shape: str) -> str:
    field = "." + shape.removeprefix("basis_")
    for path in fields.paths(config):
        if path.endswith(field):
            return path
    raise checks.InputError(
        f"--{shape.replace('_', '-')} does not apply to this kind of --approximator"
    )

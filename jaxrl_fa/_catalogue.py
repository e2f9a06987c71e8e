"""The built-in learners, by the names that the command line uses."""

import importlib
import pkgutil
from typing import Any

from jaxrl_fa import control, prediction
from jaxrl_fa._config import checks


def modules() -> dict[str, str]:
    """The module behind each name. A control learner that shares its name ends in "-control"."""
    found: dict[str, str] = {}
    for package in (prediction, control):
        for module in pkgutil.iter_modules(package.__path__):
            if module.name == "horde":  # its questions are functions, which cannot be typed
                continue
            name = module.name.replace("_", "-")
            found[f"{name}-control" if name in found else name] = (
                f"{package.__name__}.{module.name}"
            )
    return found


def learner(name: str) -> Any:
    """The learner of that name. Its types are known only when it is chosen."""
    return importlib.import_module(modules()[checks.one_of(*modules())("learner", name)])

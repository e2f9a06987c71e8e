"""Packages that only some users need."""

import importlib
from typing import Any

from jaxrl_fa._config import checks


def load(module: str, extra: str) -> Any:
    """A module that needs one of this package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise checks.InputError(
            f"{error.name} is not installed: install this package with its extra, as in "
            f"pip install '.[{extra}]'"
        ) from None

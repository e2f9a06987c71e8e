"""From what `measure` and `track` functions return to the variables of the results."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks


def variables(
    argument: str, values: Mapping[str, Any], taken: Collection[str] = ()
) -> dict[str, jax.Array]:
    """An array for each value, or for each entry of one that is a dict, named `name.key`.

    Args:
        argument: "measure" or "track", for messages.
        taken: the names that other variables have.
    """
    found: dict[str, jax.Array] = {}
    for name, value in values.items():
        for full_name, array in _entries(argument, name, value):
            if full_name in found or full_name in taken:
                raise checks.InputError(
                    f"the name {full_name!r} is already used in the results; pick another"
                )
            found[full_name] = array
    return found


def _entries(argument: str, name: str, value: Any) -> Iterator[tuple[str, jax.Array]]:
    if not isinstance(value, Mapping):
        yield name, _as_numbers(f"{argument} {name!r}", value)
        return
    if not value:
        raise checks.InputError(f"{argument} {name!r} gave an empty dict")
    for key, entry in value.items():
        # netCDF reads a slash as a group, and an array's axes are named `name_dim_0` and so on.
        if not isinstance(key, str | int) or key == "" or "/" in str(key) or "_dim_" in str(key):
            raise checks.InputError(
                f"{argument} {name!r} gave the key {key!r}, which cannot name a result: use text "
                "without '/' or '_dim_'"
            )
        yield from _entries(argument, f"{name}.{key}", entry)


def _as_numbers(source: str, value: Any) -> jax.Array:
    try:
        return jnp.asarray(value, float)
    except (TypeError, ValueError):
        raise checks.InputError(
            f"{source} must return a number or one array, or a dict of those, not a "
            f"{type(value).__name__}"
        ) from None

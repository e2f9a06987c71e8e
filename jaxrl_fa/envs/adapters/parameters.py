"""Changing the parameters of a gymnax environment, so that they stay true to each other."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.bsuite import DiscountingChain
from gymnax.environments.classic_control import Acrobot, cartpole

from jaxrl_fa._config import checks, eager

LIMIT = "max_steps_in_episode"
LIMITS = LIMIT, "max_timesteps"
"""What gymnax and craftax call the time limit."""
LINKED = {"masscart", "masspole", "length", "total_mass", "polemass_length"}
"""CartPole's fields that follow from each other."""


def fields(params: Any) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(params):
        return {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}
    return params._asdict() if hasattr(params, "_asdict") else {}


def _replace(params: Any, changes: Mapping[str, Any]) -> Any:
    if dataclasses.is_dataclass(params) and not isinstance(params, type):
        return dataclasses.replace(params, **changes)
    return params._replace(**changes)  # type: ignore[union-attr]


def limit_field(params: Any) -> str | None:
    """The name of the field that holds the time limit, if one does."""
    return next((name for name in LIMITS if name in fields(params)), None)


def time_limit(params: Any) -> int | None:
    """The time limit, or None in place of each common way to say that there is none."""
    limit = getattr(params, limit_field(params) or LIMIT, None)
    if limit is None or limit < 0 or limit >= checks.MAX_COUNT:
        return None
    return checks.count(LIMIT, math.ceil(limit))


def with_limit(params: Any, limit: int | None) -> Any:
    """Parameters with another time limit, which stays a float if the environment's is one."""
    name = limit_field(params) or LIMIT
    is_float = isinstance(getattr(type(params), name, None), float)
    return _replace(params, {name: (float if is_float else int)(limit or checks.MAX_COUNT)})


def with_usable_limit(params: Any) -> Any:
    """Parameters whose limit, if they have one, is a number that a step can compare with."""
    return with_limit(params, time_limit(params)) if limit_field(params) else params


def changed(params: Any, options: Mapping[str, Any]) -> Any:
    """Parameters with some fields replaced, and with those that follow from them."""
    known = fields(params)
    for option, value in options.items():
        name = (limit_field(params) or LIMIT) if option == LIMIT else option
        if name not in known:
            raise checks.unknown("environment option", name, known)
        is_array = isinstance(known[name], jax.Array) and isinstance(
            value, list | tuple | np.ndarray
        )
        params = _replace(params, {name: jnp.asarray(value) if is_array else value})
    if isinstance(params, cartpole.EnvParams):
        return _with_cartpoles_derived_fields(params, options)
    return params


def _with_cartpoles_derived_fields(params: Any, options: Mapping[str, Any]) -> Any:
    """gymnax stores two fields that follow from others, and never updates them."""
    given = {*options, *differences(params, cartpole.EnvParams())}
    if not given & {"masscart", "masspole", "length"}:
        return params
    derived = {
        "total_mass": params.masscart + params.masspole,
        "polemass_length": params.masspole * params.length,
    }
    has_both = {"masscart", "total_mass"} <= given and not eager.is_traced(params)
    if has_both and not is_same(params.total_mass, derived["total_mass"]):
        raise checks.InputError("total_mass is not masscart + masspole; leave it out")
    return params.replace(**{name: x for name, x in derived.items() if name not in given})


def differences(params: Any, others: Any) -> set[str]:
    """The fields that are not the same in both."""
    return {
        name for name, x in fields(params).items() if not is_same(x, getattr(others, name, None))
    }


def is_same(a: Any, b: Any) -> bool:
    """Whether two values of an option are known to be equal, but for rounding and letter case."""
    if a is None or b is None or eager.is_traced((a, b)):
        return a is b
    try:
        return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=0)
    except (TypeError, ValueError):  # not numbers
        return repr(a).lower() == repr(b).lower()


def check_sizes(env: Any, params: Any) -> None:
    """Refuse a table without one entry for each action. JAX would read or write past its end."""
    table = {Acrobot: "available_torque", DiscountingChain: "reward_timestep"}.get(type(env))
    if table and np.shape(getattr(params, table)) != (env.num_actions,):
        raise checks.InputError(f"{table} needs one entry for each of {env.num_actions} actions")
    if type(env) is DiscountingChain:
        checks.whole("mapping_seed", env.mapping_seed, -env.num_actions, env.num_actions - 1)

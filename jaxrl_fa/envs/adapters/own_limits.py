"""gymnax-style environments that keep their time limit to themselves, and not in their parameters."""

import copy
import importlib
from typing import Any

from jaxrl_fa.envs.adapters import parameters, wrappers
from jaxrl_fa.envs.adapters.parameters import LIMIT


def limit_in_params(env: Any, params: Any) -> tuple[Any, Any]:
    """An environment that reads its limit from the parameters, and parameters that hold it."""
    if not wrappers.is_environment(env) or LIMIT not in parameters.fields(params):
        return env, params
    *outer, core = wrappers.layers(env)
    if outer and type(outer[-1]).__module__ == "navix.environments.wrappers":
        navix = importlib.import_module("jaxrl_fa.envs.adapters.navix")
        return wrappers.replaced(env, outer[-1], navix.resetting_at_once(outer[-1])), params
    if LIMIT not in vars(core):
        return env, params
    # As in popgym-arcade, whose parameters have a limit that nothing reads.
    if LIMIT not in parameters.differences(params, getattr(core, "default_params", params)):
        params = parameters.with_limit(params, parameters.time_limit(core))

    def limited(params: Any) -> Any:
        twin = copy.copy(core)
        setattr(twin, LIMIT, getattr(params, LIMIT))
        return twin

    def step_env(_: Any, key: Any, state: Any, action: Any, params: Any) -> Any:
        return limited(params).step_env(key, state, action, params)

    def reset_env(_: Any, key: Any, params: Any) -> Any:
        return limited(params).reset_env(key, params)

    twin = wrappers.twin(core, lambda inner: inner, step_env, reset_env)
    return wrappers.replaced(env, core, twin), params

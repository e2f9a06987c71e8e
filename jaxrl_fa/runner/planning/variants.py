"""The environment of each setting, when a grid or a schedule changes its options."""

import json
from collections.abc import Sequence
from typing import Any

from jaxrl_fa._config import checks
from jaxrl_fa.envs import varying
from jaxrl_fa.envs.adapters import wrappers
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.base import Env
from jaxrl_fa.schedules import Schedule


class Variants:
    """Options that can be traced are numbers of a run, like a config's. The others need a program each.

    Args:
        options: for each setting, those that differ from `env`'s.
    """

    def __init__(self, env: Env, options: Sequence[dict[str, Any]]) -> None:
        self._env, self._options = env, options
        self._traced = {name for name in options[0] if self._is_traced(name)}
        self._built: dict[str, Env] = {}

    def traced(self, setting: int) -> dict[str, Any] | None:
        """The options that a run of this setting carries."""
        return {name: self._options[setting][name] for name in self._traced} or None

    def env(self, setting: int) -> Env:
        """The environment with the setting's other options. Settings that agree on those share it."""
        fixed = {name: x for name, x in self._options[setting].items() if name not in self._traced}
        if not fixed:
            return self._env
        if (key := json.dumps(fixed, default=id)) not in self._built:
            self._built[key] = varying.remade(self._env, fixed)
        return self._built[key]

    def _is_traced(self, name: str) -> bool:
        values = [options[name] for options in self._options]
        is_traced = all(isinstance(value, float | Schedule) for value in values)
        if is_traced:
            first = [x if isinstance(x, float) else float(x(0)) for x in values]
            is_traced = varying.can_trace(self._env, name, first[0])
            # Checks pass over a traced value. gymnax's own parameters have none, and are slow to probe.
            is_built_in = isinstance(self._env, GymnaxEnv) and wrappers.is_built_in(
                self._env.gymnax
            )
            if not (is_traced and is_built_in):
                for extreme in {min(first), max(first)}:
                    varying.remade(self._env, {name: extreme})
        if not is_traced and any(isinstance(value, Schedule) for value in values):
            raise checks.InputError(
                f"{name} cannot follow a schedule, since {self._env.name} needs its value before "
                "the run begins"
            )
        return is_traced

"""Building a gymnax environment from options, each of which must change something."""

import inspect
from collections.abc import Callable
from typing import Any

from gymnax.environments.classic_control import CartPole

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import bounds, parameters, probing, wrappers
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv, adapt


def from_options(
    build: Callable[..., Any], params: Any, max_steps: Any, options: dict[str, Any]
) -> GymnaxEnv:
    """Each option goes to `build` if that takes it, and otherwise to the parameters."""
    if max_steps is not ...:
        if parameters.LIMIT in options:
            raise checks.InputError(f"max_steps and {parameters.LIMIT} are one option; give one")
        limit = checks.optional(checks.count)("max_steps", max_steps)
        options = options | {parameters.LIMIT: limit}
    accepted = inspect.signature(build).parameters

    def built_with(options: dict[str, Any]) -> GymnaxEnv:
        arguments = {name: x for name, x in options.items() if name in accepted}
        fields = {name: x for name, x in options.items() if name not in accepted}
        env = build(**arguments)
        start = getattr(env, "default_params", None) if params is None else params
        return adapt(env, parameters.changed(start, fields), arguments)

    env = built_with(options)
    for name in _in_doubt(env, options):
        try:
            without = built_with({other: x for other, x in options.items() if other != name})
        except (TypeError, ValueError):  # the others need it
            continue
        usual = accepted[name].default if name in accepted else getattr(without.params, name)
        # A default of None stands for a value that the environment works out, perhaps this one.
        is_usual = usual is None or parameters.is_same(options[name], usual)
        if not is_usual and _act_alike(env, without):
            shown = "max_steps" if name == parameters.LIMIT else name
            raise checks.InputError(
                f"the option {shown} changes nothing that {env.name} shows, pays or ends on; "
                "leave it out"
            )
    return env


def _in_doubt(env: GymnaxEnv, options: dict[str, Any]) -> list[str]:
    """The options whose effect can be tested, and is not known already."""
    if probing.is_traced((options, env.params)):
        return []
    is_cartpole = isinstance(wrappers.layers(env.gymnax)[-1], CartPole)
    known = set(parameters.LINKED) if is_cartpole else set()
    if env.max_steps is None or wrappers.is_built_in(env.gymnax):
        known.add(parameters.LIMIT)
    return [name for name in options if name not in known]


def _act_alike(a: GymnaxEnv, b: GymnaxEnv) -> bool:
    """Whether two environments are known to have the same spaces and the same outcomes."""

    def program(env: GymnaxEnv) -> str:
        sample = env.action_space.sample
        return probing.program(lambda key: probing.random_play(env, sample, key, 2))

    text = program(a)
    return (
        "callback" not in text  # what the host computes is not in the text
        and text == program(b)
        and parameters.is_same(*(bounds.declared(x.gymnax, x.params) for x in (a, b)))
    )

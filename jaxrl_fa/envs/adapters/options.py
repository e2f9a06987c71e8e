"""Building a gymnax environment from options, each of which must change something."""

import inspect
from collections.abc import Callable
from typing import Any

from gymnax.environments.classic_control import CartPole

from jaxrl_fa._config import checks, eager
from jaxrl_fa.envs.adapters import bounds, five_values, own_limits, parameters, probing, wrappers
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv, SelfResettingEnv


def from_options(
    build: Callable[..., Any], params: Any, max_steps: Any, options: dict[str, Any]
) -> GymnaxEnv:
    """Each option goes to `build` if that takes it, and otherwise to the parameters."""
    if max_steps is not ...:
        if both := options.keys() & parameters.LIMITS:
            raise checks.InputError(f"max_steps and {min(both)} are one option; give one")
        limit = checks.optional(checks.count)("max_steps", max_steps)
        options = options | {parameters.LIMIT: limit}
    accepted = inspect.signature(build).parameters

    def built_with(options: dict[str, Any]) -> GymnaxEnv:
        arguments = {name: x for name, x in options.items() if name in accepted}
        fields = {name: x for name, x in options.items() if name not in accepted}
        env = build(**arguments)
        start = getattr(env, "default_params", None) if params is None else params
        env, start = own_limits.limit_in_params(env, start)
        return _adapt(env, parameters.changed(start, fields), arguments)

    env = built_with(options)
    for name in _in_doubt(env, options):
        try:
            without = built_with({other: x for other, x in options.items() if other != name})
        except (TypeError, ValueError):  # the others need it
            continue
        usual = accepted[name].default if name in accepted else getattr(without.params, name, None)
        # A default of None stands for a value that the environment works out, perhaps this one.
        is_usual = usual is None or parameters.is_same(options[name], usual)
        if not is_usual and _act_alike(env, without):
            shown = "max_steps" if name == parameters.LIMIT else name
            raise checks.InputError(
                f"the option {shown} changes nothing that {env.name} shows, pays or ends on; "
                "leave it out"
            )
    return env


def _adapt(env: Any, params: Any, options: dict[str, Any]) -> GymnaxEnv:
    """Wrap a gymnax environment, or a gymnax wrapper around one."""
    has_spaces = hasattr(env, "action_space") and hasattr(env, "observation_space")
    if not (wrappers.is_environment(env) and has_spaces):
        raise checks.InputError(f"env must be a name or a gymnax environment, not {env!r}")
    wrappers.check_layers(env)
    parameters.check_sizes(wrappers.layers(env)[-1], params)
    # A wrapper forwards step_env to what it wraps, so calling that would skip the wrapper.
    if wrappers.has_plain_step(env):
        return GymnaxEnv(env, params, options)
    if (count := five_values.values_of_step(env, params)) not in (5, 6):
        raise checks.InputError(
            f"{type(env).__name__}.step must return (obs, state, reward, terminated, truncated, "
            "info), as in gymnax 1.1, or (obs, state, reward, done, info)"
        )
    return (SelfResettingEnv if count == 6 else five_values.FiveValueEnv)(env, params, options)


def _in_doubt(env: GymnaxEnv, options: dict[str, Any]) -> list[str]:
    """The options whose effect can be tested, and is not known already."""
    if eager.is_traced((options, env.params)):
        return []
    is_cartpole = isinstance(wrappers.layers(env.gymnax)[-1], CartPole)
    known = set(parameters.LINKED) if is_cartpole else set()
    is_checked = wrappers.is_built_in(env.gymnax) or isinstance(env, five_values.FiveValueEnv)
    if env.max_steps is None or is_checked:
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

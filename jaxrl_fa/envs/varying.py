"""An environment built again with other options, which may be traced."""

import contextlib
import copy
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import probing
from jaxrl_fa.envs.adapters.subclass import plain_attributes
from jaxrl_fa.envs.base import Env, MadeFrom
from jaxrl_fa.envs.hosted.env import HostedEnv
from jaxrl_fa.envs.registry import make, make_to_play


def remade(env: Env, options: Mapping[str, Any]) -> Env:
    """`env` as `make` would have given it with these options too, so derived fields follow them."""
    if env.made_from is None:
        raise checks.InputError(f"{env.name} has no option {min(options)!r} to vary")
    source, given, _ = env.made_from
    if isinstance(source, Env):
        made = make(_with_attributes(source, {**given, **options}))
        made.made_from = MadeFrom(source, {**given, **options}, {})
        return made
    return make_to_play(make(source, **{**given, **options}))


def can_trace(env: Env, name: str, value: float) -> bool:
    """Whether one compiled program can serve any value of an option. It must have some effect."""
    if isinstance(env, HostedEnv):
        return False

    def play(value: jax.Array) -> Any:
        varied, key = remade(env, {name: value}), jax.random.key(0)
        state, obs = varied.reset(key)
        space = getattr(varied, "action_space", None)
        action = space.sample(key) if space else jnp.zeros((), int if env.num_actions else float)
        out = varied.step(key, state, action)
        return obs, out, varied.restart(key, out.state)

    try:
        has_no_effect = probing.is_constant(play, value)
    except (TypeError, ValueError):  # the environment needs its value, to check it or for a shape
        return False
    if has_no_effect:
        raise checks.InputError(
            f"the option {name} changes nothing that {env.name} shows, pays or ends on; leave it out"
        )
    return True


def _with_attributes(env: Env, options: Mapping[str, Any]) -> Env:
    """A user's instance. What its constructor takes goes through that, which may derive more from it."""
    taken = inspect.signature(type(env)).parameters
    for name in options.keys() - taken.keys():
        if not hasattr(env, name):
            raise checks.unknown("environment option", name, [*taken, *plain_attributes(env)])
    if options.keys() & taken.keys():
        arguments = {name: getattr(env, name) for name in taken if hasattr(env, name)}
        if not _builds_its_like(env, arguments):
            raise checks.InputError(
                f"this {env.name} cannot be built again from its attributes; to vary its options, "
                "give a function that takes them and builds it"
            )
        env = type(env)(**arguments | {name: x for name, x in options.items() if name in taken})
    env = copy.copy(env)
    vars(env).update({name: x for name, x in options.items() if name not in taken})
    return env


def _builds_its_like(env: Env, arguments: Mapping[str, Any]) -> bool:
    if arguments.keys() != inspect.signature(type(env)).parameters.keys():
        return False
    with contextlib.suppress(TypeError):
        return plain_attributes(type(env)(**arguments)) == plain_attributes(env)
    return False

"""Environments by name."""

import copy
import functools
import inspect
import pkgutil
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import gymnasium
import gymnax

from jaxrl_fa._config import checks, extras
from jaxrl_fa.envs.adapters import atari, minatar, wrappers
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.adapters.gym import env as gym
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.adapters.options import from_options
from jaxrl_fa.envs.adapters.subclass import SubclassEnv
from jaxrl_fa.envs.base import Env, EnvLike, MadeFrom
from jaxrl_fa.envs.games import game2048, tic_tac_toe
from jaxrl_fa.envs.hosted.env import HostedEnv
from jaxrl_fa.envs.tasks import continuous, streams, textbook
from jaxrl_fa.schedules import Schedule
from jaxrl_fa.transition import Transition

_OURS: dict[str, Callable[..., Any]] = {
    "RandomWalk19": textbook.random_walk_19,
    "RandomWalk1000": textbook.random_walk_1000,
    "BoyanChain": textbook.boyan_chain,
    "Baird": textbook.baird,
    "AccessControl": textbook.access_control,
    "PuddleWorld": continuous.PuddleWorld,
    "MountainCarExploringStarts": continuous.MountainCarExploringStarts,
    "TicTacToe": tic_tac_toe.TicTacToe,
    "2048": game2048.Game2048,
}

_STREAMS = {"Tracking": streams.Tracking, "TraceConditioning": streams.TraceConditioning}

PACKAGES = {
    "craftax": "craftax.environment_base.environment_bases",
    "jumanji": "jumanji.env",
    "navix": "navix.environments.environment",
    "pgx": "pgx.core",
}
"""Each is a prefix of names, an extra and a module of `adapters`. Its base class is in this module."""

_ADAPTED = GymnaxEnv, atari.Atari, HostedEnv, Log, SubclassEnv


def names() -> list[str]:
    """The names that `make` knows, besides those with a prefix, such as "ALE/Pong-v5".

    Returns:
        gymnax's names and the built-in ones, sorted.

    Examples:
        >>> import jaxrl_fa as fa
        >>> {"CartPole-v1", "RandomWalk19"} <= set(fa.envs.names())
        True
    """
    return sorted([*gymnax.registered_envs, *_OURS, *_STREAMS])


def make(
    env: EnvLike,
    *,
    max_steps: int | EllipsisType | None = ...,
    params: object = None,
    **options: object,
) -> Env:
    """An environment for `fa.sweep`.

    Args:
        env: one of these.

            - A name from `names()`, in any letter case; or one that starts with "ALE/",
              "gymnasium/", "craftax/", "jumanji/", "navix/" or "pgx/".
            - An environment of gymnax or of one of those packages, or the pair of an environment
              and its parameters that `gymnax.make` returns.
            - An instance of a subclass of `Env`.
            - A function that builds any of those, or its name, as in "my_package.tasks:Maze".
            - Logged data, as a `Transition` with a leading axis. Its one option is `num_actions`.
        max_steps: the time limit; None for no limit. By default it is the environment's own.
        params: gymnax parameters, if not the default ones.
        options: arguments for the constructor of a named environment or for a function, or fields
            of `params`. `masks=False` ignores Gymnasium's `info["action_mask"]`. One that is a
            `fa.schedules.Schedule` follows it in `fa.sweep` and `fa.train`, by the run's steps;
            anywhere else it keeps its first value.

    Returns:
        An `Env` whose `step` gives arrays and applies the time limit.

    Examples:
        >>> import jaxrl_fa as fa
        >>> car = fa.envs.make("MountainCar-v0", max_steps=500)
        >>> car.num_actions, car.max_steps
        (3, 500)
    """
    given = options | _given(max_steps, params)
    if isinstance(env, _ADAPTED) and not given:
        return env
    schedules = {name: x for name, x in options.items() if isinstance(x, Schedule)}
    first = {name: float(schedule(0)) for name, schedule in schedules.items()}
    made = _build(env, max_steps, params, options | first)
    if made.made_from is not None:  # a user's function called `make`, and may hold on to this
        if made.made_from.schedules:
            return made
        made = copy.copy(made)
    made.made_from = MadeFrom(env, given | first, schedules)
    made.protocol = {**made.protocol, **schedules}
    return made


def make_to_play(env: EnvLike) -> Env:
    """`make(env)`, in its fastest form for a caller that never goes back to an earlier state."""
    env = make(env)
    if not isinstance(env, atari.Atari):
        return env
    env.hosted.made_from = env.made_from
    return env.hosted


def _given(max_steps: Any, params: Any) -> dict[str, Any]:
    limit = {} if max_steps is ... else {"max_steps": max_steps}
    return limit | ({} if params is None else {"params": params})


def _build(env: Any, max_steps: Any, params: Any, options: dict[str, Any]) -> Env:
    if isinstance(env, type) and issubclass(env, Env):
        raise checks.InputError(f"env needs an instance: write {env.__name__}(...)")
    if isinstance(env, Env):
        if max_steps is not ... or params is not None or options:
            raise checks.InputError(
                f"{env} is already built; give the options when you first make it, or in a "
                "subclass of Env set them as attributes"
            )
        return env if isinstance(env, _ADAPTED) else SubclassEnv(env)
    if isinstance(env, tuple) and len(env) == 2:
        env, own_params = env
        params = own_params if params is None else params
    if (adapter := _adapter_of(env)) is not None:
        rules = options | _given(max_steps, params)
        _check_options(adapter, rules)
        return make(adapter(**rules))
    if not isinstance(env, str | int):
        return from_options(lambda: env, params, max_steps, options)
    name = _plain_name(str(env))
    return from_options(_OURS.get(name) or _constructor(name), params, max_steps, options)


def _adapter_of(env: Any) -> Callable[..., Env] | None:
    """What builds an `Env` from options, for anything but an environment in gymnax's style."""
    if isinstance(env, str):
        return _adapter_of_name(env.strip())
    if isinstance(env, Transition):
        return functools.partial(Log, env)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise checks.InputError("give one Gymnasium environment; num_envs makes a run's several")
    if isinstance(env, gymnasium.Env):
        return functools.partial(gym.from_instance, env)
    modules = [kind.__module__ for kind in type(env).__mro__]
    for package, base in PACKAGES.items():
        if base in modules:
            return functools.partial(_module_for(package).adapt, env)
    if callable(env) and not wrappers.is_environment(env):
        return functools.partial(_from_function, env)
    return None


def _adapter_of_name(name: str) -> Callable[..., Env] | None:
    prefix, _, task = name.partition("/")
    if task and prefix.lower() == "gymnasium":
        return functools.partial(gym.by_name, task)
    if task and (package := prefix.lower()) in PACKAGES:
        return functools.partial(_module_for(package).make, task)
    if task and prefix.upper() == "ALE":
        return functools.partial(atari.Atari, name)
    if ":" in name:
        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise checks.InputError(f"cannot find the environment {name!r}: {error}") from None
        return functools.partial(_from_function if callable(found) else make, found)
    name = _plain_name(name)
    if name in _STREAMS:
        return functools.partial(_STREAMS[name])
    return functools.partial(minatar.MinAtar, name) if name in minatar.NAMES else None


def _module_for(package: str) -> Any:
    return extras.load(f"jaxrl_fa.envs.adapters.{package}", package)


def _plain_name(name: str) -> str:
    try:
        return checks.one_of(*names())("environment", name)
    except checks.InputError as error:
        if name not in gymnasium.registry:
            raise
        raise checks.InputError(f"{error} For Gymnasium's, write 'gymnasium/{name}'") from None


def _from_function(build: Callable[..., Any], **options: Any) -> Env:
    ours: dict[str, Any] = {
        name: options.pop(name) for name in ("max_steps", "masks", "params") if name in options
    }
    _check_options(build, options)
    built = build(**options)
    if isinstance(built, gymnasium.Env):
        adapter = functools.partial(gym.from_function, functools.partial(build, **options), built)
        _check_options(adapter, ours)
        return adapter(**ours)
    return make(built, **ours)


def _check_options(function: Callable[..., Any], options: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(**options)
    except TypeError as error:
        raise checks.InputError(
            f"the environment cannot be built with these options: {error}"
        ) from None


def _constructor(name: str) -> Callable[..., Any]:
    def build(**arguments: Any) -> Any:
        return gymnax.make(name, **arguments)[0]

    build.__signature__ = inspect.signature(type(build()))  # type: ignore[attr-defined]
    return build

"""Environments by name."""

import inspect
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import gymnax
from gymnax.environments.classic_control import cartpole

from jaxrl_fa import checks
from jaxrl_fa.envs import atari, continuous, game2048, minatar, textbook, tic_tac_toe
from jaxrl_fa.envs.adapter import adapt
from jaxrl_fa.envs.base import Env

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


def names() -> list[str]:
    """The names that `make` knows, besides those of Atari games such as "ALE/Pong-v5"."""
    return sorted([*gymnax.registered_envs, *_OURS])


def make(
    env: Any, *, max_steps: int | EllipsisType | None = ..., params: Any = None, **options: Any
) -> Env:
    """An environment for `fa.sweep`.

    Args:
        env: a name from `names()` in any letter case, a gymnax environment, or the pair of an
            environment and its parameters that `gymnax.make` returns.
        max_steps: the time limit; None for no limit. By default it is the environment's own.
        params: gymnax parameters, if not the default ones.
        options: arguments for the constructor of a named environment, or fields of `params`.
    """
    if isinstance(env, Env):
        if max_steps is not ... or params is not None or options:
            raise checks.InputError(
                f"{env} is already built; give the options when you first make it"
            )
        return env
    arguments = {}
    if isinstance(env, str | int):
        env = str(env)
        is_atari = env.upper().startswith("ALE/")
        name = env if is_atari else checks.one_of(*names())("environment", env)
        if is_atari or name in minatar.NAMES:
            if params is not None:
                raise checks.InputError(f"{name} takes options such as protocol=, not params")
            options |= {} if max_steps is ... else {"max_steps": max_steps}
            return (atari.Atari if is_atari else minatar.MinAtar)(name, **options)
        build = _OURS.get(name) or (lambda **arguments: gymnax.make(name, **arguments)[0])
        accepted = inspect.signature(_OURS.get(name) or type(build())).parameters
        arguments = {key: options.pop(key) for key in list(options) if key in accepted}
        env = build(**arguments)
    elif isinstance(env, tuple) and len(env) == 2:
        env, params = env[0], env[1] if params is None else params

    params = getattr(env, "default_params", None) if params is None else params
    if max_steps is not ...:
        limit = checks.optional(checks.count)("max_steps", max_steps)
        options["max_steps_in_episode"] = limit or checks.MAX_COUNT
    for option in options:
        if not hasattr(params, option):
            raise checks.unknown("environment option", option, getattr(params, "__dict__", ()))
    return adapt(env, _changed(params, options) if options else params, arguments)


def _changed(params: Any, options: dict[str, Any]) -> Any:
    """gymnax's CartPole keeps two fields that follow from others, and never updates them."""
    params = params.replace(**options)
    if isinstance(params, cartpole.EnvParams) and options.keys() & {
        "masscart",
        "masspole",
        "length",
    }:
        derived = {
            "total_mass": params.masscart + params.masspole,
            "polemass_length": params.masspole * params.length,
        }
        return params.replace(**derived | options)
    return params

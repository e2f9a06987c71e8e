"""Environments by name."""

import inspect
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import gymnax

from jaxrl_fa._config import checks, extras
from jaxrl_fa.envs.adapters import atari, minatar
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.adapters.options import from_options
from jaxrl_fa.envs.adapters.subclass import SubclassEnv
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.games import game2048, tic_tac_toe
from jaxrl_fa.envs.tasks import continuous, textbook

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

PACKAGES = ("craftax", "jumanji", "navix", "pgx")
"""Each is a prefix of names, an extra, and a module of `adapters` with `make(name, **options)`."""


def names() -> list[str]:
    """The names that `make` knows, besides those of Atari games such as "ALE/Pong-v5".

    Returns:
        gymnax's names and the built-in ones, sorted.

    Examples:
        >>> import jaxrl_fa as fa
        >>> {"CartPole-v1", "RandomWalk19"} <= set(fa.envs.names())
        True
    """
    return sorted([*gymnax.registered_envs, *_OURS])


def make(
    env: EnvLike,
    *,
    max_steps: int | EllipsisType | None = ...,
    params: object = None,
    **options: object,
) -> Env:
    """An environment for `fa.sweep`.

    Args:
        env: a name from `names()` in any letter case, a gymnax environment, the pair of an
            environment and its parameters that `gymnax.make` returns, or an instance of a
            subclass of `Env`.
        max_steps: the time limit; None for no limit. By default it is the environment's own.
        params: gymnax parameters, if not the default ones.
        options: arguments for the constructor of a named environment, or fields of `params`.
            One that would change nothing is refused.

    Returns:
        An `Env` whose `step` gives arrays and applies the time limit.

    Examples:
        >>> import jaxrl_fa as fa
        >>> car = fa.envs.make("MountainCar-v0", max_steps=500)
        >>> car.num_actions, car.max_steps
        (3, 500)
    """
    if isinstance(env, type) and issubclass(env, Env):
        raise checks.InputError(f"env needs an instance: write {env.__name__}(...)")
    if isinstance(env, Env):
        if max_steps is not ... or params is not None or options:
            raise checks.InputError(
                f"{env} is already built; give the options when you first make it, or in a "
                "subclass of Env set them as attributes"
            )
        return env if isinstance(env, GymnaxEnv | atari.Atari | SubclassEnv) else SubclassEnv(env)
    if isinstance(env, tuple) and len(env) == 2:
        env, own_params = env
        params = own_params if params is None else params
    if not isinstance(env, str | int):
        return from_options(lambda: env, params, max_steps, options)

    rules: dict[str, Any] = options | ({} if max_steps is ... else {"max_steps": max_steps})
    package, _, task = str(env).strip().partition("/")
    if task and (package := package.lower()) in PACKAGES:
        if params is not None:
            raise checks.InputError(f"{env} takes options by name, not params")
        return make(extras.load(f"jaxrl_fa.envs.adapters.{package}", package).make(task, **rules))

    is_atari = str(env).upper().startswith("ALE/")
    name = str(env) if is_atari else checks.one_of(*names())("environment", str(env))
    if is_atari or name in minatar.NAMES:
        if params is not None:
            raise checks.InputError(f"{name} takes options such as protocol=, not params")
        return (atari.Atari if is_atari else minatar.MinAtar)(name, **rules)
    return from_options(_OURS.get(name) or _constructor(name), params, max_steps, options)


def _constructor(name: str) -> Callable[..., Any]:
    def build(**arguments: Any) -> Any:
        return gymnax.make(name, **arguments)[0]

    build.__signature__ = inspect.signature(type(build()))  # type: ignore[attr-defined]
    return build

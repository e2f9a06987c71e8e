"""The learners and environments of a study, as users give them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from jaxrl_fa import envs, presets, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.runner.planning.grid import ENV, GridLike, is_list_of_settings

PerEnv: TypeAlias = Callable[[Env], object]
"""A function that gives an argument's value for each environment."""

Entries: TypeAlias = Mapping[str, object] | Iterable[object]
"""Learners by label. Each is alone, or in a tuple with a config and perhaps a grid of its own."""


class Entry(NamedTuple):
    """A learner on one environment, and the grid that it is tuned over."""

    learner: Any
    config: Any
    grid: GridLike | None


def read_envs(given: Mapping[str, EnvLike] | Iterable[EnvLike]) -> dict[str, Env]:
    """Each environment by its label, which is its name unless a dict gives another."""
    if isinstance(given, Mapping):
        return _labelled("envs", [(label, envs.make(env)) for label, env in given.items()])
    several = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return _labelled("envs", [(env.name, env) for env in map(envs.make, several)])


def read_learners(given: Entries) -> dict[str, tuple[Any, ...]]:
    """For each label: a learner, its config or None, and its own grid or None."""

    def triple(entry: Any) -> tuple[Any, ...]:
        parts = tuple(entry) if type(entry) in (tuple, list) else (entry,)
        if not 1 <= len(parts) <= 3 or not hasattr(parts[0], "update"):
            raise checks.InputError(
                f"give a learner, (learner, config) or (learner, config, grid), not {entry!r}"
            )
        return (*parts, None, None)[:3]

    if isinstance(given, Mapping):
        return _labelled("learners", [(label, triple(entry)) for label, entry in given.items()])
    triples = map(triple, given if isinstance(given, Iterable) else [given])
    return _labelled("learners", [(protocols.name_of(x[0]).rpartition(".")[2], x) for x in triples])


def entry(given: tuple[Any, ...], env: Env, shared: GridLike | None, steps: float | None) -> Entry:
    """A learner's own grid adds to a shared product, whose fields it need not all have."""
    learner, config, own = given
    config = presets.config(learner, env, steps=steps) if config is None else on(env, config)
    own, known = on(env, own), set(fields.paths(config))

    def applicable(setting: Mapping[str, Any]) -> dict[str, Any]:
        return {k: x for k, x in setting.items() if k in known or str(k).startswith(ENV)}

    if isinstance(shared, Mapping) and isinstance(own, Mapping | None):
        return Entry(learner, config, applicable(shared) | dict(own or {}))
    if isinstance(shared, Mapping) and any(str(name).startswith(ENV) for name in shared):
        raise checks.InputError(
            "a learner with a list of settings must give the env. options in them"
        )
    if own is not None or not is_list_of_settings(shared):
        return Entry(learner, config, shared if own is None else own)
    distinct: dict[str, dict[str, Any]] = {}
    for setting in map(applicable, shared):
        distinct.setdefault(repr(setting), setting)
    return Entry(learner, config, list(distinct.values()) if any(distinct.values()) else None)


def on(env: Env, argument: Any) -> Any:
    """An argument that may be a function of the environment."""
    return argument(env) if callable(argument) else argument


def names_in(grid: GridLike | None) -> set[str]:
    """The fields that a grid varies."""
    return set().union(*grid) if is_list_of_settings(grid) else set(grid or ())  # type: ignore[arg-type]


def _labelled(argument: str, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    if not pairs:
        raise checks.InputError(f"{argument} is empty")
    seen = set()
    for label, _ in pairs:
        if not isinstance(label, str) or not label.strip():
            raise checks.InputError(f"the labels of {argument} must be text, not {label!r}")
        if label.casefold() in seen:  # some file systems ignore letter case
            raise checks.InputError(
                f"two of {argument} are called {label!r}; give a dict with distinct labels"
            )
        seen.add(label.casefold())
    return dict(pairs)

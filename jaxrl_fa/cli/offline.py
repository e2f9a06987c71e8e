"""What `jaxrl-fa train --data` adds."""

from typing import Any

import jax

import jaxrl_fa as fa
from jaxrl_fa._config import checks
from jaxrl_fa.cli import options as flags
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env
from jaxrl_fa.runner.loop.memory import in_env

GREEDY_EPISODES = 10

_MOST_STARTS = 200
_MOST_REPLAYED = 10**6


def read(options: flags.Options, settings: dict[str, Any], env: Env | None) -> Log | None:
    """The log, if there is one."""
    if options.data is None:
        for flag in "columns", "num_actions", "epochs":
            if getattr(options, flag) and flag not in settings:
                raise checks.InputError(f"--{flag.replace('_', '-')} goes with --data")
        return None
    data = fa.logged.read(options.data, columns=flags.columns(options.columns))
    return Log(data, options.num_actions or (env.num_actions if env else None))


def budget(options: flags.Options) -> dict[str, Any]:
    """The arguments of `fa.sweep` that say how long a run is."""
    if len(options.epochs) > 1:
        raise checks.InputError("with --data, --epochs is the one number of passes over it")
    epochs = checks.count("epochs", options.epochs[0]) if options.epochs else None
    return {
        "epochs": epochs or (None if options.steps else 1),
        "steps": options.steps,
        "episodes": options.episodes,
        "points": options.points,
    }


def with_room_for(log: Log, config: Any, settings: dict[str, Any]) -> Any:
    """The config with buffers that hold the log and its discounts, unless flags say otherwise."""
    room = {
        "replay_capacity": min(log.rows, _MOST_REPLAYED),
        "variable_discount": log.data.discount is not None,
    }
    return config.replace(
        **{name: x for name, x in room.items() if hasattr(config, name) and name not in settings}
    )


def measures(learner: Any, log: Log) -> dict[str, Any]:
    """`start_value`: what the learner expects an episode of its policy to bring."""
    starts = log.starts(_MOST_STARTS)

    def start_value(state: Any) -> jax.Array:
        return jax.vmap(lambda obs: learner.predict(in_env(state), obs).max())(starts).mean()

    return {"start_value": start_value}

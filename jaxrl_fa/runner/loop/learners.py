"""What the runner needs of a learner, a user's own included."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.transition import Obs


def needs_next_action(learner: Learner[C, S], config: C) -> bool:
    """Whether A′ must be chosen before `update`. The learner or its config can say so."""
    return getattr(learner, "needs_next_action", "next_action" in getattr(config, "needs", ()))


def check_learner(learner: Learner[C, S], config: C) -> None:
    """Refuse what is not a learner, and the config of another learner."""
    for name in ("init", "update", "predict"):
        if not callable(getattr(learner, name, None)):
            raise checks.InputError(
                f"a learner needs init, update and predict, but {learner!r} has no {name}"
            )
    expected = getattr(learner, "Config", None)
    is_ours = getattr(expected, "__module__", "").startswith("jaxrl_fa.")
    if expected and is_ours and not isinstance(config, expected):
        given = f"{type(config).__module__}.{type(config).__name__}"
        raise checks.InputError(f"this learner needs a {expected.__module__}.Config, not a {given}")


def first_state(learner: Learner[C, S], config: C, env: Env, key: jax.Array, obs: Obs) -> S:
    """The learner's `init` for this environment."""
    extra = {"num_actions": count_actions(config, env)} if protocols.is_controller(learner) else {}
    state = learner.init(config, key, obs, **extra)
    # A user's state may hold Python numbers, whose types would change at the first update.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


def count_actions(config: Any, env: Env) -> int:
    """How many actions a control learner chooses among."""
    candidates = getattr(getattr(config, "approximator", None), "candidates", None)
    if candidates is not None:
        if env.num_actions is not None and not np.isin(candidates, range(env.num_actions)).all():
            raise checks.InputError(
                f"the actions of {env.name} are 0 to {env.num_actions - 1}, not {candidates}"
            )
        return len(candidates)
    if env.num_actions is None:
        raise checks.InputError(
            f"{env.name} has a continuous action space, but this learner needs discrete actions; "
            "give it candidates with fa.ActionInput(approximator, actions=[...])"
        )
    return env.num_actions

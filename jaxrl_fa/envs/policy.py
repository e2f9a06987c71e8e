"""Policies that users give, in any of their forms."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_fa import policies
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.transition import MaskedObs, Obs, row_for

PolicyLike: TypeAlias = (
    str | ArrayLike | Callable[[Obs], ArrayLike] | Callable[[jax.Array, Obs], ArrayLike]
)
"""A policy that does not learn: "uniform", among the legal actions; the probabilities of the
actions, as a vector or a row for each state; a function from an observation to probabilities or to
an action; or a function from a key and an observation to an action."""


@dataclasses.dataclass(frozen=True)
class FixedPolicy:
    """A policy that does not learn. `probabilities` is None if it can only be sampled."""

    name: str
    sample: Callable[[jax.Array, Obs], jax.Array]
    probabilities: Callable[[Obs], jax.Array] | None = None
    num_actions: int | None = None

    def faults(self, obs: Obs, action: Any = 0) -> dict[str, jax.Array]:
        """What can be wrong with the policy at `obs`, or with its `action`, and whether it is."""
        if self.probabilities is None:
            if self.num_actions is None:
                return {}
            known = jnp.clip(jnp.floor(action), 0, self.num_actions - 1) == action
            return {f"{self.name} gave an unknown action": ~known.all()}
        p = self.probabilities(obs)
        fault = f"{self.name} gave an unknown action, or probabilities that are negative or do not sum to 1"
        return {fault: ~((abs(p.sum() - 1) < 1e-4) & (p >= 0).all())}


def fixed_policy(name: str, policy: Any, env: Env) -> FixedPolicy:
    """Read a policy in any of the forms of `PolicyLike`."""
    if policy is None and env.num_actions != 1:
        raise checks.InputError(f"{name}= is needed, because {env.name} has actions to choose from")
    if callable(policy) and checks.required_arguments(policy) == 2:
        return FixedPolicy(name, policy, num_actions=env.num_actions)
    if env.num_actions is None:
        if not callable(policy):
            raise checks.InputError(
                f"{env.name} has continuous actions, so {name} must be a function"
            )
        return FixedPolicy(name, lambda _, obs: policy(obs))
    num_actions = env.num_actions
    if policy is None or isinstance(policy, str):
        checks.one_of("uniform")(name, policy or "uniform")
        policy = functools.partial(_uniform, num_actions)
    function = policy if callable(policy) else _table(name, policy, env)

    def probabilities(obs: Obs) -> jax.Array:
        answer = jnp.asarray(function(obs))
        if answer.ndim == 0:
            return jax.nn.one_hot(answer, num_actions, dtype=float)
        if answer.shape != (num_actions,):
            raise checks.InputError(
                f"{name} must give an action or {num_actions} probabilities, not shape {answer.shape}"
            )
        return answer.astype(float)

    return FixedPolicy(
        name, lambda key, obs: policies.sample(key, probabilities(obs)), probabilities
    )


def _uniform(num_actions: int, obs: Obs) -> ArrayLike:
    if isinstance(obs, MaskedObs):
        return obs.legal / obs.legal.sum()
    return np.full(num_actions, 1 / num_actions)


def _table(name: str, policy: Any, env: Env) -> Callable[[Obs], Any]:
    table = checks.probabilities(name, policy)
    if table.ndim == 1:
        return lambda _: table
    return lambda obs: row_for(
        table, obs, f"{name} is a table, but {env.name} has no numbered states"
    )

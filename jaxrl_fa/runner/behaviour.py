"""How a run picks its actions: by the learner itself, or by the policies that the user gives."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import checks, policies
from jaxrl_fa.envs.base import Env
from jaxrl_fa.transition import Obs


@dataclasses.dataclass(frozen=True)
class FixedPolicy:
    """A policy that does not learn. `probabilities` is None if it can only be sampled."""

    name: str
    sample: Callable[[jax.Array, Obs], jax.Array]
    probabilities: Callable[[Obs], jax.Array] | None = None


def fixed_policy(name: str, policy: Any, env: Env) -> FixedPolicy:
    """Read a policy in any of the forms that `fa.sweep` documents."""
    if policy is None and env.num_actions != 1:
        raise checks.InputError(f"{name}= is needed, because {env.name} has actions to choose from")
    if callable(policy) and _required_arguments(policy) == 2:
        return FixedPolicy(name, policy)
    if env.num_actions is None:
        if not callable(policy):
            raise checks.InputError(f"{env.name} has continuous actions, so {name} must be a function")
        return FixedPolicy(name, lambda _, obs: policy(obs))
    if policy is None or isinstance(policy, str):
        checks.one_of("uniform")(name, policy or "uniform")
        policy = np.full(env.num_actions, 1 / env.num_actions)
    function, num_actions = policy if callable(policy) else _table(name, policy, env), env.num_actions

    def probabilities(obs: Obs) -> jax.Array:
        answer = jnp.asarray(function(obs))
        if answer.ndim == 0:
            return jax.nn.one_hot(answer, num_actions, dtype=float)
        if answer.shape != (num_actions,):
            raise checks.InputError(
                f"{name} must give an action or {num_actions} probabilities, not shape {answer.shape}"
            )
        return answer.astype(float)

    return FixedPolicy(name, lambda key, obs: policies.sample(key, probabilities(obs)), probabilities)


def _required_arguments(function: Callable[..., Any]) -> int:
    arguments = inspect.signature(function).parameters.values()
    return sum(argument.default is argument.empty for argument in arguments)


def _table(name: str, policy: Any, env: Env) -> Callable[[Obs], Any]:
    table = checks.probabilities(name, policy)
    if table.ndim == 1:
        return lambda _: table

    def row(obs: Obs) -> jax.Array:
        if obs.size != 1 or not jnp.issubdtype(obs.dtype, jnp.integer):
            raise checks.InputError(f"{name} is a table, but {env.name} has no numbered states")
        return jnp.asarray(table).at[obs.reshape(())].get(mode="fill", fill_value=0)

    return row


class Behaviour:
    """The source of a run's actions, and of the ratios that go with them."""

    def __init__(self, learner: Any, env: Env, policy: Any, behaviour: Any) -> None:
        self.learner, self.target, self.acting = learner, None, None
        if hasattr(learner, "act"):
            if policy is not None or behaviour is not None:
                raise checks.InputError(
                    "policy= and behaviour= are for prediction; a control learner picks its own actions"
                )
            return
        self.target = self.acting = fixed_policy("policy", policy, env)
        if behaviour is not None:
            self.acting = fixed_policy("behaviour", behaviour, env)
            if self.acting.probabilities is None or self.target.probabilities is None:
                raise checks.InputError(
                    "off-policy ratios need policy and behaviour to give the probabilities of "
                    "discrete actions, as functions of the observation alone"
                )

    def act(self, state: Any, key: jax.Array, obs: Obs) -> jax.Array:
        action = self.acting.sample(key, obs) if self.acting else self.learner.act(state, key, obs)
        action = jnp.asarray(action)
        return action.astype(float if jnp.issubdtype(action.dtype, jnp.floating) else jnp.int32)

    def ratio(self, obs: Obs, action: jax.Array) -> jax.Array | None:
        """ρ = π(A|S) / b(A|S); None for control."""
        if self.target is self.acting:
            return None if self.target is None else jnp.ones(())
        pi, b = self._probabilities(obs).values()
        return pi[action] / b[action]

    def faults(self, obs: Obs) -> dict[str, jax.Array]:
        """What can be wrong with the policies at `obs`, in words, and whether it is."""
        found = self._probabilities(obs)
        faults = {
            f"{name} gave an unknown action, or probabilities that are negative or do not sum to 1": ~(
                (abs(p.sum() - 1) < 1e-4) & (p >= 0).all()
            )
            for name, p in found.items()
        }
        if len(found) == 2:
            uncovered = (found["policy"] > 0) & (found["behaviour"] == 0)
            faults["behaviour never takes an action that policy takes"] = uncovered.any()
        return faults

    def _probabilities(self, obs: Obs) -> dict[str, jax.Array]:
        return {p.name: p.probabilities(obs) for p in (self.target, self.acting) if p and p.probabilities}

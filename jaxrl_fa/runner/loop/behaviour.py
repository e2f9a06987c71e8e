"""How a run picks its actions: by the learner itself, or by the policies that the user gives."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.policy import PolicyLike, fixed_policy
from jaxrl_fa.questions import Questions
from jaxrl_fa.runner.loop.memory import observer_of
from jaxrl_fa.transition import PROBABILITY, Obs, Transition


class Behaviour:
    """The source of a run's actions, and of the ratios that go with them."""

    def __init__(
        self, learner: Any, env: Env, policy: PolicyLike | None, behaviour: PolicyLike | None
    ) -> None:
        self.learner, self.target, self.acting = learner, None, None
        if protocols.is_controller(learner):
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

    def next_action(self, state: Any, key: jax.Array, transition: Transition) -> jax.Array:
        """A′, chosen before the state has learnt from the transition but after it has seen it."""
        if observe := observer_of(self.learner):
            # A′ belongs to this episode even if it is cut here, so the memory must not be cleared.
            state = observe(state, transition.replace(truncated=jnp.zeros((), bool)))
        return self.act(state, key, transition.next_obs)

    def ratio(self, obs: Obs, action: jax.Array) -> jax.Array | None:
        """ρ = π(A|S) / b(A|S); None for control."""
        if self.target is self.acting:
            return None if self.target is None else jnp.ones(())
        pi, b = self._probabilities(obs).values()
        return pi[action] / b[action]

    def faults(self, obs: Obs, action: jax.Array) -> dict[str, jax.Array]:
        """What can be wrong with the policies at `obs`, in words, and whether it is."""
        found = self._probabilities(obs)
        faults = {
            k: v for p in (self.target, self.acting) if p for k, v in p.faults(obs, action).items()
        }
        if len(found) == 2:
            uncovered = (found["policy"] > 0) & (found["behaviour"] == 0)
            faults["behaviour never takes an action that policy takes"] = uncovered.any()
        return faults

    def for_questions(self, config: Any, t: Transition) -> tuple[Transition, dict[str, jax.Array]]:
        """The transition with b(A|S) if a horde's questions need it, and what can be wrong there."""
        if (asked := off_policy_questions(config)) is None:
            return t, {}
        if self.acting is None or self.acting.probabilities is None:
            raise checks.InputError(
                f"a question has its own policy, so {self.acting and self.acting.name} must give the "
                "probabilities of discrete actions, as a function of the observation alone"
            )
        b = self.acting.probabilities(t.obs)
        extras = {**(t.extras or {}), PROBABILITY: b[t.action.astype(int)]}
        return t.replace(extras=extras), asked.policy_faults(t.obs, b > 0)

    def _probabilities(self, obs: Obs) -> dict[str, jax.Array]:
        return {
            p.name: p.probabilities(obs)
            for p in (self.target, self.acting)
            if p and p.probabilities
        }


def off_policy_questions(config: Any) -> Questions | None:
    """A horde's questions, if any has a policy of its own."""
    asked = getattr(config, "asked", None)
    return asked if isinstance(asked, Questions) and asked.have("policy").any() else None

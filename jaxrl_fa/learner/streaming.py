"""What deep learners without replay share: observations and rewards that are scaled as they come."""

from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxrl_fa import returns, traces
from jaxrl_fa._config import checks
from jaxrl_fa._numerics.sums import Moments
from jaxrl_fa.approximators import Afterstates, Neural, stages
from jaxrl_fa.approximators.amounts import only_amounts
from jaxrl_fa.learner.state import C, State
from jaxrl_fa.transition import MaskedObs, Obs, Transition, as_arrays, without_mask
from jaxrl_fa.vectors import Vector, zeros_like

NormalizeObservations = Annotated[
    bool, checks.flag, "Standardise a network's inputs, except labels such as state numbers."
]
ScaleRewards = Annotated[bool, checks.flag, "Divide rewards by the spread of their trace."]


class StreamState(State[C]):
    """Adds γλz, the discounted sum of past rewards, and running moments of that and of observations."""

    episodic: ClassVar[tuple[str, ...]] = ("trace", "reward_trace")

    trace: Vector
    reward_trace: jax.Array
    reward_moments: Moments
    obs_moments: Moments | None

    @classmethod
    def create(
        cls, config: Any, key: jax.Array, obs: Obs, /, num_actions: int | None = None, **fields: Any
    ) -> Self:
        obs_moments = None
        if config.normalize_observations and isinstance(config.approximator, Neural):
            num_actions = checks.count("num_actions", num_actions)
            seen = as_arrays(without_mask(obs))
            obs_moments = Moments.like(only_amounts(config.approximator, seen, num_actions))
        return super().create(
            config,
            key,
            obs,
            num_actions,
            trace=zeros_like,
            reward_trace=jnp.zeros(()),
            reward_moments=Moments.like(0.0),
            obs_moments=obs_moments,
            **fields,
        )

    def seen_as(self, obs: Obs) -> Obs:
        if self.obs_moments is None:
            return obs
        seen = self.obs_moments.standardize(without_mask(obs))
        return obs._replace(obs=seen) if isinstance(obs, MaskedObs) else seen

    def counted(self, t: Transition) -> Self:
        """The moments with R and S counted. Counting S′ would miss each episode's first observation."""
        total = self.reward_trace + t.reward
        return self.replace(
            reward_trace=traces.decay(total, self.config.gamma, t.done),
            reward_moments=self.reward_moments.add(total),
            obs_moments=self.obs_moments and self.obs_moments.add(without_mask(t.obs)),
        )


def td_error(state: StreamState[Any], transition: Transition) -> jax.Array:
    """δ = R/σ + γ maxₐ q̂(S′, a, w) − q̂(S, A, w), with σ brought up to date for R."""
    config, t = state.config, state.read(transition)
    # An afterstate's value includes the reward as it is, which a scaled one would contradict.
    if config.scale_rewards and not isinstance(stages.unmasked(config.approximator), Afterstates):
        t = t.replace(reward=t.reward / state.counted(t).reward_moments.spread)
    target = returns.one_step(t, config.gamma, state.values(t.next_obs).max())
    return target - state.value(t.obs, t.action)

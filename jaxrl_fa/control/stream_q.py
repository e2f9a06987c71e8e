"""Stream Q(λ) (Elsayed et al. 2024): deep Q(λ) from one transition at a time.

It relies on a sparsely initialised network with layer norm: `fa.networks.Streaming`.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax

from jaxrl_fa import learner, returns, schedules, traces, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa._numerics.sums import Moments
from jaxrl_fa.approximators import Neural
from jaxrl_fa.approximators.amounts import only_amounts
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Epsilon, Lambda, StepSize
from jaxrl_fa.transition import MaskedObs, Obs, Transition, as_arrays, without_mask

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig):
    """Settings of stream Q. Only a bare `fa.Neural` can have its observations normalised.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        epsilon: ε, the chance of a random action. Default: Linear(1, 0.01, 20000).
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        step_size: α, the learning rate. Default: 1.0.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.8.
        kappa: κ: larger values bound steps more tightly. Default: 2.0.
        normalize_observations: standardise a network's inputs, except labels such as state
            numbers. Default: True.
        scale_rewards: divide rewards by the spread of their trace. Default: True.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import stream_q
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = stream_q.Config(table, kappa=1)
        >>> state = stream_q.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> stream_q.predict(stream_q.update(state, step), 0).round(3).tolist()
        [1.0, 0.0]
    """

    step_size: StepSize = 1.0
    epsilon: Epsilon = schedules.Linear(1.0, 0.01, 20_000)
    lam: Lambda = 0.8
    kappa: Annotated[float, checks.positive, LEAF, "κ: larger values bound steps more tightly."] = (
        2.0
    )
    normalize_observations: Annotated[
        bool, checks.flag, "Standardise a network's inputs, except labels such as state numbers."
    ] = True
    scale_rewards: Annotated[bool, checks.flag, "Divide rewards by the spread of their trace."] = (
        True
    )


class State(learner.State[Config]):
    """Adds γλz, the discounted sum of past rewards, and running moments of that and of observations."""

    episodic = ("trace", "reward_trace")

    trace: vectors.Vector
    reward_trace: jax.Array
    reward_moments: Moments
    obs_moments: Moments | None

    def seen_as(self, obs: Obs) -> Obs:
        if self.obs_moments is None:
            return obs
        seen = self.obs_moments.standardize(without_mask(obs))
        return obs._replace(obs=seen) if isinstance(obs, MaskedObs) else seen


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    obs_moments = None
    if config.normalize_observations and isinstance(config.approximator, Neural):
        num_actions = checks.count("num_actions", num_actions)
        seen = as_arrays(without_mask(obs))
        obs_moments = Moments.like(only_amounts(config.approximator, seen, num_actions))
    return State.create(
        config,
        key,
        obs,
        num_actions,
        trace=vectors.zeros_like,
        reward_trace=jnp.zeros(()),
        reward_moments=Moments.like(0.0),
        obs_moments=obs_moments,
    )


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R/σ + γ maxₐ q̂(S′, a, w) − q̂(S, A, w), with σ brought up to date for R."""
    config, t = state.config, state.read(transition)
    if config.scale_rewards:
        t = t.replace(reward=t.reward / _observe(state, t).reward_moments.spread)
    target = returns.one_step(t, config.gamma, state.values(t.next_obs).max())
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← γλz + ∇q̂(S, A, w), then w ← w + α δ z / max(1, α κ max(|δ|, 1) ‖z‖₁).

    If A is not greedy the trace is cut after this step, as in the authors' code.
    """
    config, t = state.config, transition
    z = vectors.add(state.trace, state.gradient(t.obs, t.action))
    delta, cut = td_error(state, t), t.done | ~state.is_greedy(t.obs, t.action)
    overshoot = (
        state.step_size * config.kappa * jnp.maximum(abs(delta), 1) * optax.tree.norm(z, ord=1)
    )
    state = _observe(state, t).ascend(delta / jnp.maximum(overshoot, 1), z)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam, cut))


def _observe(state: State, t: Transition) -> State:
    """The moments with R and S counted. Counting S′ would miss each episode's first observation."""
    total = state.reward_trace + t.reward
    return state.replace(
        reward_trace=traces.decay(total, state.config.gamma, t.done),
        reward_moments=state.reward_moments.add(total),
        obs_moments=state.obs_moments and state.obs_moments.add(without_mask(t.obs)),
    )

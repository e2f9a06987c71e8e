"""QRC(λ) (Elelimy et al. 2025): Q-learning with regularised corrections, from one transition at a time.

Stream Q ignores that its target moves with the weights. Here a second network h learns the expected
TD error, and corrects the step toward the true gradient of the projected Bellman error.
"""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, schedules, traces, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa.approximators import Afterstates, stages
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Epsilon, Lambda, StepSize
from jaxrl_fa.learner.streaming import NormalizeObservations, ScaleRewards, StreamState, td_error
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig):
    """Settings of QRC(λ). The defaults are those of its authors' code for MinAtar.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`. h has a copy of it.
        gamma: γ, the discount. Default: 0.99.
        epsilon: ε, the chance of a random action. Default: Linear(1, 0.01, 20000).
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        step_size: α, the learning rate. Default: 0.0001.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.8.
        secondary_ratio: η: h learns at the rate ηα. Default: 0.1.
        regularization: β, which pulls h's weights toward 0. Default: 1.0.
        normalize_observations: standardise a network's inputs, except labels such as state
            numbers. Default: True.
        scale_rewards: divide rewards by the spread of their trace. Default: True.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import qrc
        >>> config = qrc.Config(fa.Linear(fa.features.OneHot(1)), step_size=0.5)
        >>> state = qrc.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> qrc.predict(qrc.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    step_size: StepSize = 1e-4
    epsilon: Epsilon = schedules.Linear(1.0, 0.01, 20_000)
    lam: Lambda = 0.8
    secondary_ratio: Annotated[float, checks.non_negative, LEAF, "η: h learns at the rate ηα."] = (
        0.1
    )
    regularization: Annotated[
        float, checks.non_negative, LEAF, "β, which pulls h's weights toward 0."
    ] = 1.0
    normalize_observations: NormalizeObservations = True
    scale_rewards: ScaleRewards = True

    def check(self) -> None:
        super().check()
        inner = stages.unmasked(self.approximator)
        if isinstance(inner, Afterstates) and not inner.is_linear:
            raise checks.InputError(
                "qrc takes Afterstates only if they are linear: their values include the reward, "
                "which its estimate of the TD error must not"
            )


class State(StreamState[Config]):
    """Adds h's weights θ, and traces of h and of its gradient, both already decayed."""

    episodic = (*StreamState.episodic, "h_trace", "secondary_trace")

    secondary: Vector
    h_trace: jax.Array
    secondary_trace: Vector

    def h(self, obs: Obs, action: jax.Array) -> tuple[jax.Array, Vector]:
        """h(obs, action, θ), and its gradient."""
        as_h = self.replace(params=self.secondary)
        gradient = as_h.gradient(obs, action)
        if self.config.approximator.is_linear:  # an afterstate's value would add the reward
            return vectors.dot(self.secondary, gradient), gradient
        return as_h.value(obs, action), gradient


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`. A linear h starts at 0."""

    def secondary(params: Vector) -> Vector:
        if config.approximator.is_linear:
            return vectors.zeros_like(params)
        return learner.State.create(config, jax.random.fold_in(key, 2), obs, num_actions).params

    first_traces = {"h_trace": jnp.zeros(()), "secondary_trace": vectors.zeros_like}
    return State.create(config, key, obs, num_actions, secondary=secondary, **first_traces)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z, z_θ and z_h are traces of ∇q̂, ∇h and h at (S, A). They are cut after an A that is not greedy.

    w ← w + α (δ z − h ∇q̂ − z_h ∇δ),  where ∇δ = γ ∇maxₐ q̂(S′, a) − ∇q̂
    θ ← θ + ηα (δ z_θ − h ∇h − βθ)
    """
    config, t, alpha = state.config, transition, state.step_size
    delta, cut = td_error(state, t), t.done | ~state.is_greedy(t.obs, t.action)
    best = config.approximator.action(state.values(t.next_obs).argmax())
    x = state.gradient(t.obs, t.action)
    next_x = vectors.keep_if(~t.terminated, state.gradient(t.next_obs, best))
    h, h_gradient = state.h(t.obs, t.action)

    z, z_h = vectors.add(state.trace, x), state.h_trace + h
    w = vectors.add(state.params, z, alpha * delta)
    w = vectors.accumulate(w, x, alpha * (z_h - h))
    w = vectors.accumulate(w, next_x, -alpha * config.gamma * z_h)

    z_theta, rate = vectors.add(state.secondary_trace, h_gradient), config.secondary_ratio * alpha
    theta = vectors.scale(1 - rate * config.regularization, state.secondary)
    theta = vectors.add(theta, z_theta, rate * delta)
    theta = vectors.accumulate(theta, h_gradient, -rate * h)

    z, z_theta, z_h = traces.decay((z, z_theta, z_h), config.gamma * config.lam, cut)
    return state.counted(t).replace(
        params=w, secondary=theta, trace=z, secondary_trace=z_theta, h_trace=z_h
    )

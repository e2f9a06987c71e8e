"""True online TD(λ) (Sutton and Barto, section 12.5)."""

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, returns, traces, vectors
from jaxrl_fa.learner import predict
from jaxrl_fa.learner.config import Lambda, StepSize
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.LinearConfig):
    """Settings of true online TD(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import true_online_td
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = true_online_td.Config(table, step_size=0.5)
        >>> state = true_online_td.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> true_online_td.predict(true_online_td.update(state, step), 0).round(3).tolist()
        2.0
    """

    step_size: StepSize = 0.01
    lam: Lambda = 0.9


class State(learner.State[Config]):
    """Adds `trace`, which holds γλz between steps, and V_old."""

    episodic = ("trace", "old_value")

    trace: vectors.Vector
    old_value: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int | None = None) -> State:
    """The first state, for observations like `obs`."""
    return State.create(
        config, key, obs, num_actions, trace=vectors.zeros_like, old_value=jnp.zeros(())
    )


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← γλz + α (1 − γλ zᵀx) x (12.11), then w ← w + (δ + V − V_old) z − α (V − V_old) x.

    α is inside the trace, which keeps the method exact when α changes. Off-policy, z and x take
    a factor ρ (van Hasselt et al. 2014).
    """
    config, t, alpha = state.config, transition, state.step_size
    x = state.gradient(t.obs, t.action)
    value, next_value = state.value(t.obs, t.action), state.value(t.next_obs, t.next_action)
    delta = returns.one_step(t, config.gamma, next_value) - value
    drift = value - state.old_value

    z = vectors.accumulate(state.trace, x, alpha * (1 - t.ratio * vectors.dot(state.trace, x)))
    w = vectors.add(state.params, z, t.ratio * (delta + drift))
    return state.replace(
        params=vectors.accumulate(w, x, -t.ratio * alpha * drift),
        trace=traces.decay(z, config.gamma * config.lam * t.ratio, t.done),
        old_value=jax.lax.stop_gradient(jnp.where(t.done, 0, next_value)),
    )

"""Watkins's Q(λ) (Sutton and Barto, section 12.10)."""

import jax

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa.control.q_learning import td_error
from jaxrl_fa.learner import act, predict
from jaxrl_fa.prediction.td_lambda import State
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.TraceConfig):
    """Settings of Q(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.
        trace: accumulating or replacing. Default: "accumulating".
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_lambda
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = q_lambda.Config(table, step_size=0.5)
        >>> state = q_lambda.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> q_lambda.predict(q_lambda.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions, trace=vectors.zeros_like)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← γλz + ∇q̂(S, A, w), then w ← w + α δ z, with Q-learning's δ.

    If A is not greedy the trace is cut first, so that its δ reaches no earlier state.
    """
    config, t, x = state.config, transition, state.gradient(transition.obs, transition.action)
    kept = vectors.keep_if(state.is_greedy(t.obs, t.action), state.trace)
    z = traces.visit(config.trace, kept, x)
    state = state.ascend(td_error(state, t), z, x)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam, t.done))

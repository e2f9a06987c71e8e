"""Semi-gradient TD(λ) (Sutton and Barto, sections 12.2 and 12.9)."""

import jax

from jaxrl_fa import learner, traces, vectors
from jaxrl_fa.learner import predict
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.TraceConfig):
    """Settings of TD(λ).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.9.
        trace: accumulating or replacing. Default: "accumulating".

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td_lambda
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = td_lambda.Config(table, step_size=0.5)
        >>> state = td_lambda.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> td_lambda.predict(td_lambda.update(state, step), 0).round(3).tolist()
        2.0
    """


class State(learner.State[Config]):
    """Adds `trace`, which holds γλz between steps."""

    trace: vectors.Vector


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, trace=vectors.zeros_like)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← ρ (γλz + ∇v̂(S, w)) (12.25), then w ← w + α δ z (12.7), with ρ = 1 on-policy."""
    config, t, x = state.config, transition, state.gradient(transition.obs, transition.action)
    z = traces.visit(config.trace, state.trace, x)
    state = state.ascend(t.ratio * td_error(state, t), z, x)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam * t.ratio, t.done))

"""Semi-gradient TD(0) (Sutton and Barto, sections 9.3 and 11.1)."""

import jax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.GradientConfig):
    """Settings of TD(0).

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = td0.Config(table, step_size=0.5)
        >>> state = td0.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> td0.predict(td0.update(state, step), 0).round(3).tolist()
        2.0
    """


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


def td_error(state: learner.BaseState[learner.Config], transition: Transition) -> jax.Array:
    """δ = R + γ v̂(S′, w) − v̂(S, w) (11.3), or the same on state-action pairs."""
    t = state.read(transition)
    target = returns.one_step(t, state.config.gamma, state.value(t.next_obs, t.next_action))
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α ρ δ ∇v̂(S, w) (11.2), with ρ = 1 on-policy."""
    delta = td_error(state, transition)
    return state.ascend(transition.ratio * delta, state.gradient(transition.obs, transition.action))

"""Semi-gradient Q-learning (Sutton and Barto, sections 6.5 and 16.5)."""

import jax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import act, predict
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.GradientConfig):
    """Settings of Q-learning.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        epsilon: ε, the chance of a random action. Default: 0.1.
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = q_learning.Config(table, step_size=0.5)
        >>> state = q_learning.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> q_learning.predict(q_learning.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """


State = learner.State[Config]


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def td_error(state: learner.BaseState[learner.Config], transition: Transition) -> jax.Array:
    """δ = R + γ maxₐ q̂(S′, a, w) − q̂(S, A, w)."""
    t = state.read(transition)
    target = returns.one_step(t, state.config.gamma, state.values(t.next_obs).max())
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """w ← w + α δ ∇q̂(S, A, w) (16.3)."""
    delta = td_error(state, transition)
    return state.ascend(delta, state.gradient(transition.obs, transition.action))

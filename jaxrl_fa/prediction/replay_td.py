"""TD(0) by minibatch SGD over stored experience, which tends to the LSTD solution (Lin 1992)."""

import jax
import optax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import predict
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.ReplayConfig):
    """Settings of TD with replay.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        step_size: α, the learning rate. Default: 0.01.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "sgd".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        replay_capacity: transitions that replay keeps. Default: 50000.
        batch_size: transitions in a minibatch. Default: 32.
        learning_starts: transitions to collect before training. Default: 0.
        train_period: transitions between trainings. Default: 1.
        frame_stack: store each frame once, given observations that are stacks of this many
            frames.
        gradient_steps: minibatches at each train_period. Default: 1.
        priorities: an `fa.replay.Priorities`; None is uniform.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import replay_td
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = replay_td.Config(table, step_size=0.5)
        >>> state = replay_td.init(config, jax.random.key(0), obs=0)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, **ends)
        >>> replay_td.predict(replay_td.update(state, step), 0).round(3).tolist()
        2.0
    """


State = learner.ReplayState[Config]


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store the transition; when due, w ← w + α mean[ρ δ ∇v̂(S, w)] over a minibatch."""
    return state.store_and_train(transition, _learn)


def _learn(state: State, minibatch: learner.Minibatch) -> tuple[Vector, jax.Array]:
    t, discounts, weights = minibatch
    targets = returns.one_step(t, discounts, state.batch_values(t.next_obs))
    gradient = state.config.approximator.loss_gradient(
        state.noisy(state.params),
        t.obs,
        None,
        lambda v: (weights * t.ratio * optax.l2_loss(v, targets)).mean(),
    )
    return gradient, abs(targets - state.batch_values(t.obs))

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
    """Settings of TD with replay."""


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

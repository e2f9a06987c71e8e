"""TD(0) by minibatch SGD over stored experience, which tends to the LSTD solution (Lin 1992)."""

import jax
import optax

from jaxrl_fa import learner, returns
from jaxrl_fa.learner import ReplayState as State
from jaxrl_fa.learner import predict
from jaxrl_fa.prediction.td0 import td_error
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "init", "predict", "td_error", "update"]


class Config(learner.ReplayConfig):
    """Settings of TD with replay."""


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store the transition; when due, w ← w + α mean[ρ δ ∇v̂(S, w)] over a minibatch."""
    return state.store_and_train(transition, _loss_gradient)


def _loss_gradient(state: State, key: jax.Array) -> Vector:
    config, approximator = state.config, state.config.approximator
    batch = state.replay.sample(key, config.batch_size)
    targets = returns.one_step(
        batch, config.gamma, approximator.batch_values(state.params, batch.next_obs)
    )
    return approximator.loss_gradient(
        state.params, batch.obs, None, lambda v: (batch.ratio * optax.l2_loss(v, targets)).mean()
    )

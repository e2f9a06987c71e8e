"""Deep Q-network (Mnih et al. 2015; Sutton and Barto, section 16.5)."""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner, returns, schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa.approximators.base import pick
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Epsilon, NumEnvs, Optimizer, StepSize
from jaxrl_fa.learner.replaying import LearningStarts, TrainPeriod
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]

_LOSSES = {"squared": optax.l2_loss, "huber": optax.huber_loss}


class Config(learner.ControlConfig, learner.ReplayConfig):
    """Settings of DQN. Starts and periods count transitions, however many environments give them."""

    step_size: StepSize = schedules.Linear(1e-3, 5e-5, 300_000)
    optimizer: Optimizer = "adam"
    epsilon: Epsilon = schedules.Linear(1.0, 0.05, 20_000)
    learning_starts: LearningStarts = 1_000
    train_period: TrainPeriod = 4
    target_period: Annotated[int, checks.count, LEAF, "Transitions between target updates."] = 500
    tau: Annotated[
        float, checks.positive_fraction, LEAF, "How far a target update moves: 1 is a copy."
    ] = 1.0
    loss: Annotated[str, checks.one_of(*_LOSSES), "squared or huber."] = "squared"
    double: Annotated[bool, checks.flag, "Let the online weights pick the target's action."] = False
    n: Annotated[int, checks.count, "Rewards in a target."] = 1
    clip_rewards: Annotated[bool, checks.flag, "Learn from rewards clipped to [-1, 1]."] = False
    num_envs: NumEnvs = 1


class State(learner.ReplayState):
    """Adds the target weights w⁻ and the time since they were updated."""

    target_params: Vector
    target_clock: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(
        config,
        key,
        obs,
        num_actions,
        target_params=lambda params: jax.tree.map(jnp.copy, params),  # distinct, to allow donation
        target_clock=jnp.zeros((), jnp.int32),
    )


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R + γ maxₐ q̂(S′, a, w⁻) − q̂(S, A, w), for one transition."""
    t = _clipped(state, state.read(transition))
    batch = jax.tree.map(lambda leaf: leaf[None], t)
    return _targets(state, batch, state.config.gamma)[0] - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store the transition; when due, take a step (16.3) on a minibatch, and move w⁻ toward w."""
    config = state.config
    state = state.store_and_train(_clipped(state, transition), _loss_gradient)

    due, clock = schedules.tick(state.target_clock, transition.reward.size, config.target_period)
    tau = 1 - (1 - config.tau) ** due
    target_params = xla.when(
        due > 0, lambda old: optax.incremental_update(state.params, old, tau), state.target_params
    )
    return state.replace(target_params=target_params, target_clock=clock)


def _targets(state: State, batch: Transition, discounts: jax.Array) -> jax.Array:
    values = state.config.approximator.batch_values
    q = values(state.target_params, batch.next_obs)
    if state.config.double:
        return returns.one_step(
            batch, discounts, pick(q, values(state.params, batch.next_obs).argmax(1))
        )
    return returns.one_step(batch, discounts, q.max(1))


def _loss_gradient(state: State, key: jax.Array) -> Vector:
    config = state.config
    batch, discounts = state.replay.sample_n_step(key, config.batch_size, config.n, config.gamma)
    targets = _targets(state, batch, discounts)
    return config.approximator.loss_gradient(
        state.params, batch.obs, batch.action, lambda q: _LOSSES[config.loss](q, targets).mean()
    )


def _clipped(state: State, t: Transition) -> Transition:
    return t.replace(reward=jnp.clip(t.reward, -1, 1)) if state.config.clip_rewards else t

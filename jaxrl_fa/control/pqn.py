"""Parallelised Q-network (Gallici et al. 2024): Q-learning with no replay and no target weights.

It relies on many environments and on a network with layer norm, such as
`fa.networks.MLP(layer_norm=True)`.
"""

from typing import Annotated, Self

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa import fitting, learner, returns, schedules, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa._numerics import randomness
from jaxrl_fa.control.q_learning import td_error
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Epsilon, Lambda, NumEnvs, Optimizer, StepSize
from jaxrl_fa.replay import Ring
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig, learner.GradientConfig, learner.BufferConfig):
    """Settings of PQN.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        step_size: α, the learning rate. Default: 0.0005.
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "adam".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        epsilon: ε, the chance of a random action. Default: Linear(1, 0.05, 100000).
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.65.
        num_envs: environments that each run steps side by side. Default: 32.
        rollout_steps: steps of each environment between trainings. Default: 32.
        minibatches: minibatches in each epoch. Default: 16.
        epochs: passes over each rollout. Default: 2.
        max_grad_norm: gradients are clipped to this norm. Default: 10.0.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import pqn
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> sizes = dict(num_envs=1, rollout_steps=1, minibatches=1, epochs=1)
        >>> config = pqn.Config(table, step_size=0.5, optimizer="sgd", **sizes)
        >>> state = pqn.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> pqn.predict(pqn.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    step_size: StepSize = 5e-4
    optimizer: Optimizer = "adam"
    epsilon: Epsilon = schedules.Linear(1.0, 0.05, 100_000)
    lam: Lambda = 0.65
    num_envs: NumEnvs = 32
    rollout_steps: Annotated[int, checks.count, "Steps of each environment between trainings."] = 32
    minibatches: Annotated[int, checks.count, "Minibatches in each epoch."] = 16
    epochs: Annotated[int, checks.count, "Passes over each rollout."] = 2
    max_grad_norm: Annotated[
        float, checks.positive, LEAF, "Gradients are clipped to this norm."
    ] = 10.0

    def check(self) -> None:
        super().check()
        if self.num_envs * self.rollout_steps % self.minibatches:
            raise checks.InputError("minibatches must divide num_envs × rollout_steps")


class State(learner.State[Config]):
    """Adds the rollout so far, and a key to shuffle it with."""

    rollout: Ring
    key: jax.Array

    def cut_episode(self) -> Self:
        return self.replace(rollout=self.rollout.truncated())


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    key, stream = randomness.split(key)
    step = jax.tree.map(
        lambda x: jnp.broadcast_to(x, config.batch_shape + x.shape), learner.example(config, obs)
    )
    return State.create(
        config,
        key,
        obs,
        num_actions,
        rollout=Ring.create(step, config.rollout_steps),
        key=stream,
    )


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store one step; after a whole rollout, fit q̂(S, A) to its λ-returns by minibatch SGD.

    Gλ = R + γ [(1 − λ) maxₐ q̂(S′, a, w) + λ Gλ′], which is Peng's Q(λ): no trace is cut.
    """
    rollout = state.rollout.add(transition)
    full = rollout.size == rollout.capacity
    state = xla.when(full, _train, state.replace(rollout=rollout), period=rollout.capacity)
    return state.replace(rollout=rollout.cleared(full))


def _train(state: State) -> State:
    config, rollout = state.config, state.rollout.records
    batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[rollout.reward.ndim :]), rollout)
    in_parts = jax.tree.map(
        lambda leaf: leaf.reshape(config.minibatches, -1, *leaf.shape[1:]), batch.next_obs
    )
    next_values = jax.lax.map(
        lambda obs: config.approximator.batch_values(state.params, obs).max(1), in_parts
    )
    targets = returns.lambda_returns(
        rollout.reward,
        next_values.reshape(rollout.reward.shape),
        config.gamma,
        config.lam,
        rollout.terminated,
        rollout.truncated,
        rollout.discount,
    ).reshape(-1)
    size = len(targets) // config.minibatches
    state = fitting.descend(
        state,
        state.key,
        batch.obs,
        batch.action,
        targets,
        batch_size=size,
        epochs=config.epochs,
        clip=_clip,
    )
    return state.replace(key=randomness.nth_key(state.key, 1))


def _clip(state: State, gradient: Vector) -> Vector:
    gradient = vectors.add(vectors.zeros_like(state.params), gradient)
    return xla.clip_by_norm(gradient, state.config.max_grad_norm)

"""Parallelised Q-network (Gallici et al. 2024): Q-learning with no replay and no target weights.

It relies on many environments and on a network with layer norm, such as
`fa.networks.MLP(layer_norm=True)`.
"""

from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa import fitting, learner, returns, schedules, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa._numerics import randomness
from jaxrl_fa.control import q_learning
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import ClipRewards, Epsilon, Lambda, NumEnvs, Optimizer, StepSize
from jaxrl_fa.learner.reading import with_clipped_reward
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
        clip_rewards: learn from rewards clipped to [-1, 1]. Default: False.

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

    uses_minibatches = True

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
    clip_rewards: ClipRewards = False

    def check(self) -> None:
        super().check()
        if self.num_envs * self.rollout_steps % self.minibatches:
            raise checks.InputError("minibatches must divide num_envs × rollout_steps")


class State(learner.State[Config]):
    """Adds the rollout so far, and a key to shuffle it with."""

    rollout: Ring
    key: jax.Array

    @classmethod
    def create(
        cls,
        config: learner.Config,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **fields: Any,
    ) -> Self:
        assert isinstance(config, Config)
        key, stream = randomness.split(key)
        step = jax.tree.map(
            lambda x: jnp.broadcast_to(x, config.batch_shape + x.shape),
            learner.example(config, obs),
        )
        rollout = Ring.create(step, config.rollout_steps)
        return super().create(config, key, obs, num_actions, rollout=rollout, key=stream, **fields)

    def cut_episode(self) -> Self:
        return super().cut_episode().replace(rollout=self.rollout.truncated())

    def store_and_train(self, transition: Transition) -> Self:
        """Add a step to the rollout. Once that is whole, train on it and start another."""

        def train(state: Self) -> Self:
            return state.trained().replace(key=randomness.nth_key(state.key, 1))

        rollout = self.rollout.add(with_clipped_reward(self.config, transition))
        full = rollout.size == rollout.capacity
        state = xla.when(full, train, self.replace(rollout=rollout), period=rollout.capacity)
        return state.replace(rollout=rollout.cleared(full))

    def trained(self) -> Self:
        """Some epochs of minibatch SGD toward the rollout's λ-returns."""
        config, rollout = self.config, self.rollout.records
        batch = jax.tree.map(
            lambda leaf: leaf.reshape(-1, *leaf.shape[rollout.reward.ndim :]), rollout
        )
        in_parts = jax.tree.map(
            lambda leaf: leaf.reshape(config.minibatches, -1, *leaf.shape[1:]), batch.next_obs
        )
        next_values = jax.lax.map(
            lambda obs: config.approximator.batch_values(self.params, obs).max(1), in_parts
        )
        targets = self.targets(rollout, next_values.reshape(rollout.reward.shape)).reshape(-1)
        return fitting.descend(
            self,
            self.key,
            batch.obs,
            batch.action,
            targets,
            batch_size=len(targets) // config.minibatches,
            epochs=config.epochs,
            clip=State.clipped,
        )

    def targets(self, steps: Transition, next_values: jax.Array) -> jax.Array:
        """The λ-return from each step, given maxₐ q̂(S′, a). Time is the first axis."""
        config, ends = self.config, (steps.terminated, steps.truncated)
        return returns.lambda_returns(
            steps.reward, next_values, config.gamma, config.lam, *ends, steps.discount
        )

    def clipped(self, gradient: Vector) -> Vector:
        """The gradient, cut to `max_grad_norm`."""
        gradient = vectors.add(vectors.zeros_like(self.params), gradient)
        return xla.clip_by_norm(gradient, self.config.max_grad_norm)


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R + γ maxₐ q̂(S′, a, w) − q̂(S, A, w), for one transition."""
    return q_learning.td_error(state, with_clipped_reward(state.config, state.read(transition)))


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store one step; after a whole rollout, fit q̂(S, A) to its λ-returns by minibatch SGD.

    Gλ = R + γ [(1 − λ) maxₐ q̂(S′, a, w) + λ Gλ′], which is Peng's Q(λ): no trace is cut.
    """
    return state.store_and_train(transition)

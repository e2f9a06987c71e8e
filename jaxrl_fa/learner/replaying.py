"""What the learners that train on replayed minibatches share."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp

from jaxrl_fa import schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa._numerics import randomness
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.config import GradientConfig
from jaxrl_fa.learner.state import State
from jaxrl_fa.replay import Replay
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector

LearningStarts = Annotated[int, checks.whole, LEAF, "Transitions to collect before training."]
TrainPeriod = Annotated[int, checks.count, LEAF, "Transitions for each gradient step."]


class ReplayConfig(GradientConfig):
    """For learners with a replay buffer."""

    replay_capacity: Annotated[int, checks.count, "Transitions that replay keeps."] = 50_000
    batch_size: Annotated[int, checks.count, "Transitions in a minibatch."] = 32
    learning_starts: LearningStarts = 0
    train_period: TrainPeriod = 1
    frame_stack: Annotated[
        int | None,
        checks.optional(checks.count),
        "Store each frame once, given observations that are stacks of this many frames.",
    ] = None


class ReplayState(State):
    """Adds the replay buffer, a key to sample it with, and the time since the last training."""

    replay: Replay
    key: jax.Array
    train_clock: jax.Array

    @classmethod
    def create(
        cls, config: Any, key: jax.Array, obs: Obs, /, num_actions: int | None = None, **extras: Any
    ) -> Self:
        params_key, sampling_key = randomness.split(key)
        example = reading.example(config, obs)
        example = example if num_actions is None else example.replace(ratio=None)
        num_envs = max(config.batch_shape, default=1)
        return super().create(
            config,
            params_key,
            obs,
            num_actions,
            replay=Replay.create(example, config.replay_capacity, num_envs, config.frame_stack),
            key=sampling_key,
            train_clock=jnp.zeros((), jnp.int32),
            **extras,
        )

    def store_and_train(
        self, transition: Transition, loss_gradient: Callable[[Self, jax.Array], Vector]
    ) -> Self:
        """Store the transition, then descend `loss_gradient(state, key)` as often as is due."""
        new = transition.reward.size
        due, clock = schedules.tick(self.train_clock, new, self.config.train_period)
        due = jnp.where(self.step >= self.config.learning_starts - new, due, 0)
        state = self.replace(
            replay=self.replay.add(transition),
            key=randomness.nth_key(self.key, new),
            train_clock=clock,
        )
        return state.ascend_repeatedly(
            due,
            lambda state, i: (-1.0, loss_gradient(state, randomness.nth_key(self.key, i))),
            between=schedules.ticks_between(new, self.config.train_period),
        )

    def cut_episode(self) -> Self:
        replay = self.replay.replace(ring=self.replay.ring.truncated())
        return super().cut_episode().replace(replay=replay)

    def faults(self, transition: Transition) -> dict[str, jax.Array]:
        faults, t = super().faults(transition), self.read(transition)
        if (self.config.frame_stack or 1) > 1:
            shifted = (t.next_obs[:-1] == t.obs[1:]).all()
            faults["with frame_stack, next_obs must be obs moved on by one frame"] = (
                ~shifted & ~t.terminated
            )
        return faults

"""What the learners that train on replayed minibatches share."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa import schedules, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import OPTIONAL, optional
from jaxrl_fa._config.settings import LEAF, part
from jaxrl_fa._numerics import randomness
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.config import BufferConfig, Config, GradientConfig
from jaxrl_fa.learner.state import State
from jaxrl_fa.replay import Priorities, Replay, Uniform
from jaxrl_fa.transition import Memory, Obs, Transition, as_arrays
from jaxrl_fa.vectors import Vector

LearningStarts = Annotated[int, checks.whole, LEAF, "Transitions to collect before training."]
TrainPeriod = Annotated[int, checks.count, LEAF, "Transitions between trainings."]


class ReplayConfig(GradientConfig, BufferConfig):
    """For learners with a replay buffer.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.ReplayConfig(table, replay_capacity=1e5).replay_capacity
        100000
    """

    uses_minibatches = True

    replay_capacity: Annotated[int, checks.count, "Transitions that replay keeps."] = 50_000
    batch_size: Annotated[int, checks.count, "Transitions in a minibatch."] = 32
    learning_starts: LearningStarts = 0
    train_period: TrainPeriod = 1
    frame_stack: Annotated[
        int | None,
        checks.optional(checks.count),
        "Store each frame once, given observations that are stacks of this many frames.",
    ] = None
    gradient_steps: Annotated[int, checks.count, "Minibatches at each train_period."] = (
        dataclasses.field(default=1, kw_only=True)
    )
    priorities: Annotated[Priorities | None, part(Priorities), LEAF] = optional()


R = TypeVar("R", bound=ReplayConfig, covariant=True)


class Minibatch(NamedTuple):
    """Transitions to learn from, with γᵐ for the m steps that each joins, and a weight for its loss.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=4, next_obs=1, terminated=True, truncated=False)
        >>> replay = fa.replay.Replay.create(step, capacity=10).add(step)
        >>> stretches = replay.sample_n_step(jax.random.key(0), count=2, n=3, gamma=0.5)
        >>> fa.learner.Minibatch(*stretches, weights=jax.numpy.ones(2)).discounts.tolist()
        [0.5, 0.5]
    """

    transitions: Transition
    discounts: jax.Array
    weights: jax.Array


class ReplayState(State[R]):
    """Adds the replay buffer, a key to sample it with, and the time since the last training.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> config = fa.learner.ReplayConfig(table, replay_capacity=10)
        >>> replay = fa.learner.ReplayState.create(config, jax.random.key(0), 0).replay
        >>> replay.slots, int(replay.size)
        (10, 0)
    """

    replay: Replay
    key: jax.Array
    train_clock: jax.Array
    priority_state: Memory = dataclasses.field(default=None, kw_only=True, metadata=OPTIONAL)

    @classmethod
    def create(
        cls,
        config: Config,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **extras: Any,
    ) -> Self:
        assert isinstance(config, ReplayConfig)
        params_key, sampling_key = randomness.split(key)
        example = reading.example(config, obs)
        example = example if num_actions is None else example.replace(ratio=None)
        num_envs = max(config.batch_shape, default=1)
        replay = Replay.create(example, config.replay_capacity, num_envs, config.frame_stack)
        return super().create(
            config,
            params_key,
            obs,
            num_actions,
            replay=replay,
            priority_state=as_arrays((config.priorities or Uniform()).init(replay.slots)),
            key=sampling_key,
            train_clock=jnp.zeros((), jnp.int32),
            **extras,
        )

    def store_and_train(
        self,
        transition: Transition,
        learn: Callable[[Self, Minibatch], tuple[Vector, jax.Array]],
        n: int = 1,
    ) -> Self:
        """Store the transition, then take the gradient steps that are due.

        Args:
            learn: gives the gradient of a minibatch's loss, and the error of each of its transitions.
            n: the most steps that a transition of a minibatch joins.
        """
        config, new = self.config, transition.reward.size
        priorities, replay = config.priorities or Uniform(), self.replay.add(transition)

        def train(i: jax.Array, learnt: tuple[Vector, Memory, Memory]) -> tuple[Any, ...]:
            key, memory = randomness.nth_key(self.key, i), learnt[2]
            state = self.replace(params=learnt[0], opt_state=learnt[1], replay=replay).redrawn(key)
            indices, weights = priorities.draw(memory, replay, key, config.batch_size, self.step)
            if config.priorities is not None:
                weights = jnp.where(replay.holds(indices), weights, 0)
            batch = Minibatch(*replay.stretches(indices, n, config.gamma), weights)
            with vectors.keeping_gradients_sparse():
                gradient, errors = learn(state, batch)
                state = state.descend(gradient)
            return state.params, state.opt_state, priorities.update(memory, indices, errors)

        due, clock = schedules.tick(self.train_clock, new, config.train_period)
        due = jnp.where(self.step >= config.learning_starts - new, due, 0)
        fewest, most = schedules.ticks_between(new, config.train_period)
        each = config.gradient_steps
        params, opt_state, priority_state = xla.repeat(
            each * due,
            train,
            (self.params, self.opt_state, priorities.add(self.priority_state, replay)),
            between=(each * fewest, each * most),
        )
        return self.replace(
            params=params,
            opt_state=opt_state,
            priority_state=priority_state,
            replay=replay,
            key=randomness.nth_key(self.key, each * new),
            train_clock=clock,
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

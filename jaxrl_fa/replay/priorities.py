"""Which of the stored transitions to replay, and how much each is to count."""

from abc import abstractmethod
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp

from jaxrl_fa._config.settings import Settings
from jaxrl_fa.replay.buffer import Replay
from jaxrl_fa.transition import Memory


@runtime_checkable
class Priorities(Protocol):
    """The part that draws minibatches: a config's `priorities`. Its memory is `state.priority_state`.

    An index is a place in the buffer, from 0 to `replay.slots` − 1. It stays with its transition
    until that is written over. Derive yours from `fa.Settings` too.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.control import dqn
        >>> class WithNewest(fa.Settings, fa.replay.Priorities):
        ...     def draw(self, memory, replay, key, count, step):
        ...         return replay.uniform(key, count).at[0].set(replay.newest[0]), jnp.ones(count)
        >>> dqn.Config(fa.Linear(fa.features.OneHot(2)), priorities=WithNewest()).priorities
        WithNewest()
    """

    def init(self, slots: int) -> Memory:
        """The first memory, for a buffer with so many places. By default there is none."""
        return None

    def add(self, memory: Memory, replay: Replay) -> Memory:
        """The memory once new transitions have been stored, at the indices `replay.newest`."""
        return memory

    @abstractmethod
    def draw(
        self, memory: Memory, replay: Replay, key: jax.Array, count: int, step: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """`count` indices and a weight for the loss of each. `step` is the learner's, for schedules.

        An index at which `replay.holds` nothing counts for nothing.
        """

    def update(self, memory: Memory, indices: jax.Array, errors: jax.Array) -> Memory:
        """The memory after a gradient step, given |δ| of each transition from before that step."""
        return memory


class Uniform(Settings, Priorities):
    """The default: every stored transition is as likely, and has a weight of 1.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=1, next_obs=1, terminated=False, truncated=False)
        >>> replay = fa.replay.Replay.create(step, capacity=10).add(step)
        >>> indices, weights = fa.replay.Uniform().draw(None, replay, jax.random.key(0), 2, step=1)
        >>> indices.tolist(), weights.tolist()
        ([0, 0], [1.0, 1.0])
    """

    def draw(
        self, memory: Memory, replay: Replay, key: jax.Array, count: int, step: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        return replay.uniform(key, count), jnp.ones(count)

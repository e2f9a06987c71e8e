"""A buffer of transitions to replay."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import returns
from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness
from jaxrl_fa.replay.frames import Frames
from jaxrl_fa.replay.ring import Ring
from jaxrl_fa.transition import Transition, as_arrays, batch_of_one


class Replay(struct.PyTreeNode):
    """The newest transitions of one or more environments, each environment's in order.

    Attributes:
        ring: a record for each call of `add`. With `frames`, its `obs` is a place on their tape.
        held: for each environment, how many of the newest records can be replayed.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=1.0, next_obs=0, terminated=False, truncated=False)
        >>> replay = fa.replay.Replay.create(step, capacity=10).add(step).add(step)
        >>> replay.sample(jax.random.key(0), 3).reward.tolist()
        [1.0, 1.0, 1.0]
    """

    ring: Ring
    frames: Frames | None
    held: jax.Array

    @classmethod
    def create(
        cls, example: Transition, capacity: int, num_envs: int = 1, frame_stack: int | None = None
    ) -> Self:
        """An empty buffer.

        Args:
            example: one transition, for the shapes and types. Its optional fields are stored too.
            capacity: how many transitions to keep, rounded up to a multiple of `num_envs`.
            num_envs: if above 1, `add` takes transitions with this leading axis.
            frame_stack: store each frame once, given observations that stack this many frames
                along their first axis, oldest first; 1 for observations that are single frames.
                Each episode then takes that many frames more, so very short episodes leave room
                for fewer transitions than `capacity`.
        """
        num_envs = checks.count("num_envs", num_envs)
        steps = -(-checks.count("capacity", capacity) // num_envs)
        example, frames = _cast(example), None
        if frame_stack is not None:
            frames = Frames.create(
                example.obs, checks.count("frame_stack", frame_stack), steps, num_envs
            )
            example = example.replace(obs=jnp.zeros((), jnp.int32), next_obs=None)
        record = jax.tree.map(lambda x: jnp.zeros((num_envs, *x.shape), x.dtype), example)
        return cls(Ring.create(record, steps), frames, jnp.zeros(num_envs, jnp.int32))

    @property
    def size(self) -> jax.Array:
        """How many transitions can be replayed."""
        return self.held.sum()

    @property
    def slots(self) -> int:
        """How many places it has. An index is the number of a place."""
        return self.ring.capacity * len(self.held)

    @property
    def newest(self) -> jax.Array:
        """The index of each environment's latest transition."""
        return self._index(self.ring.size - 1, jnp.arange(len(self.held), dtype=jnp.int32))

    @property
    def changed(self) -> jax.Array:
        """Indices that include all that the last `add` filled, or emptied to make room for frames.

        Those at which it still `holds` a transition are the newest.
        """
        if self.frames is None:
            return self.newest
        positions = self.ring.size - self.held - jnp.arange(1, self.frames.stack + 2)[:, None]
        emptied = self._index(positions, jnp.arange(len(self.held)))
        emptied = jnp.where(positions >= 0, emptied, self.newest).astype(jnp.int32)
        return jnp.append(self.newest, emptied)

    def holds(self, indices: jax.Array) -> jax.Array:
        """Whether there is a transition to replay at each index."""
        position, env = self._place(indices)
        is_kept = (position < self.ring.size) & (position >= self.ring.size - self.held[env])
        return is_kept & (indices >= 0) & (indices < self.slots)

    def add(self, transition: Transition) -> Self:
        """The buffer with one more transition from each environment."""
        unused = {name: None for name in _OPTIONAL if getattr(self.ring.records, name) is None}
        t = _cast(transition.replace(**unused))
        if t.reward.ndim == 0:
            t = batch_of_one(t)
        held = jnp.minimum(self.held + 1, self.ring.capacity)
        if self.frames is None:
            return self.replace(ring=self.ring.add(t), held=held)

        frames, start = self.frames.add(t.obs, t.next_obs)
        ring = self.ring.add(t.replace(obs=start, next_obs=None))
        # Forget the oldest transitions if the frames that they start at were just written over.
        oldest = jnp.arange(frames.stack + 1)[:, None]
        starts = ring.get(ring.size - held + oldest, jnp.arange(len(held))).obs
        written = (frames.end - self.frames.end) % frames.length
        lost = ((starts - self.frames.end) % frames.length < written) & (oldest < held - 1)
        return self.replace(ring=ring, frames=frames, held=held - lost.sum(0, dtype=jnp.int32))

    def uniform(self, key: jax.Array, count: int) -> jax.Array:
        """The indices of `count` transitions, drawn uniformly with replacement."""
        if not isinstance(self.size, jax.core.Tracer) and not self.size:
            raise checks.InputError("cannot sample from an empty replay buffer")
        bits = randomness.bits(key, 2 * count)
        env = randomness.to_index(bits[count:], len(self.held))
        age = randomness.to_index(bits[:count], self.held[env])
        return self._index(self.ring.size - 1 - age, env)

    def sample(self, key: jax.Array, count: int) -> Transition:
        """`count` transitions, drawn uniformly with replacement."""
        batch, discounts = self.sample_n_step(key, count, 1, 1.0)
        return batch if self.ring.records.discount is None else batch.replace(discount=discounts)

    def sample_n_step(
        self, key: jax.Array, count: int, n: int, gamma: ArrayLike
    ) -> tuple[Transition, jax.Array]:
        """`stretches` from `count` transitions, drawn uniformly with replacement."""
        return self.stretches(self.uniform(key, count), n, gamma)

    def stretches(
        self, indices: jax.Array, n: int, gamma: ArrayLike
    ) -> tuple[Transition, jax.Array]:
        """Up to `n` steps from each index, joined into one transition, and their discounts.

        A stretch stops early at the end of its episode or of the buffer. One of m steps has the
        reward R₁ + γR₂ + … + γᵐ⁻¹Rₘ, the discount γᵐ, and the extras of its first step. Each γ
        includes that step's own `discount`, so the joined transition has none.
        """
        last, env = self._place(indices)
        t = end = self.ring.get(last, env)
        reward, discount = t.reward, jnp.full(len(indices), returns.discount(t, gamma), float)
        for _ in range(n - 1):
            goes_on = ~end.done & (last + 1 < self.ring.size)
            last += goes_on
            end = self.ring.get(last, env)
            reward, discount = returns.one_more_reward(
                reward,
                discount,
                jnp.where(goes_on, end.reward, 0),
                jnp.where(goes_on, returns.discount(end, gamma), 1),
            )

        joined = end.replace(
            obs=t.obs, action=t.action, ratio=t.ratio, extras=t.extras, reward=reward, discount=None
        )
        if self.frames is not None:
            obs, next_obs = self.frames.window(t.obs, env), self.frames.window(end.obs + 1, env)
            joined = joined.replace(obs=obs, next_obs=next_obs)
        return joined, discount

    def _index(self, position: jax.Array, env: jax.Array) -> jax.Array:
        return self.ring.slot(position) * len(self.held) + env

    def _place(self, indices: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The position in the ring, from 0 for the oldest, and the environment."""
        slot, env = jnp.divmod(indices, len(self.held))
        return (slot - self.ring.slot(0)) % self.ring.capacity, env


_OPTIONAL = ("action", "next_action", "ratio")


def _cast(transition: Transition) -> Any:
    t = as_arrays(transition)
    return t.replace(
        reward=t.reward.astype(float),
        terminated=t.terminated.astype(bool),
        truncated=t.truncated.astype(bool),
        discount=None if t.discount is None else t.discount.astype(float),
    )

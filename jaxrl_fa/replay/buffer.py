"""Uniform replay of transitions."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness
from jaxrl_fa.replay.frames import Frames
from jaxrl_fa.replay.ring import Ring
from jaxrl_fa.transition import Transition, as_arrays


class Replay(struct.PyTreeNode):
    """The newest transitions of one or more environments, each environment's in order.

    Attributes:
        ring: a record for each call of `add`. With `frames`, its `obs` is a place on their tape.
        held: for each environment, how many of the newest records can be replayed.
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

    def add(self, transition: Transition) -> Self:
        """The buffer with one more transition from each environment."""
        unused = {name: None for name in _OPTIONAL if getattr(self.ring.records, name) is None}
        t = _cast(transition.replace(**unused))
        if t.reward.ndim == 0:
            t = jax.tree.map(lambda x: x[None], t)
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

    def sample(self, key: jax.Array, count: int) -> Transition:
        """`count` transitions, drawn uniformly with replacement."""
        return self.sample_n_step(key, count, 1, 1.0)[0]

    def sample_n_step(
        self, key: jax.Array, count: int, n: int, gamma: ArrayLike
    ) -> tuple[Transition, jax.Array]:
        """`count` stretches of up to `n` steps, each joined into one transition, and their discounts.

        A stretch stops early at the end of its episode or of the buffer. One of m steps has the
        reward R₁ + γR₂ + … + γᵐ⁻¹Rₘ and the discount γᵐ.
        """
        if not isinstance(self.size, jax.core.Tracer) and not self.size:
            raise checks.InputError("cannot sample from an empty replay buffer")
        bits = randomness.bits(key, 2 * count)
        env = randomness.to_index(bits[count:], len(self.held))
        first = self.ring.size - 1 - randomness.to_index(bits[:count], self.held[env])
        t = end = self.ring.get(first, env)
        last, reward, discount = first, t.reward, jnp.full(count, gamma, float)
        for _ in range(n - 1):
            goes_on = ~end.done & (last + 1 < self.ring.size)
            last += goes_on
            end = self.ring.get(last, env)
            reward += jnp.where(goes_on, discount * end.reward, 0)
            discount *= jnp.where(goes_on, gamma, 1)

        joined = end.replace(obs=t.obs, action=t.action, ratio=t.ratio, reward=reward)
        if self.frames is not None:
            obs, next_obs = self.frames.window(t.obs, env), self.frames.window(end.obs + 1, env)
            joined = joined.replace(obs=obs, next_obs=next_obs)
        return joined, discount


_OPTIONAL = ("action", "next_action", "ratio")


def _cast(transition: Transition) -> Any:
    t = as_arrays(transition)
    return t.replace(
        reward=t.reward.astype(float),
        terminated=t.terminated.astype(bool),
        truncated=t.truncated.astype(bool),
    )

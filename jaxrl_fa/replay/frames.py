"""Storage that keeps each frame once, though it shows in many stacked observations."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.replay.ring import storable


class Frames(struct.PyTreeNode):
    """A circular tape of frames for each environment. An observation is a window on the tape.

    A step adds one frame if its observation is already the end of the tape. Otherwise, as at
    the start of an episode, the observation is written whole, so any padding comes back as it was.
    """

    tape: jax.Array
    end: jax.Array
    stack: int = struct.field(pytree_node=False)
    obs_shape: tuple[int, ...] = struct.field(pytree_node=False)

    @classmethod
    def create(cls, obs: jax.Array, stack: int, steps: int, num_envs: int) -> Self:
        """Room for `steps` steps in each environment, with 3% more for the starts of episodes."""
        if not isinstance(obs, jax.Array) or (stack > 1 and obs.shape[:1] != (stack,)):
            raise checks.InputError(
                f"frame_stack={stack} needs an array with that many frames along its first axis, "
                f"not an observation of shape {jax.tree.map(jnp.shape, obs)}"
            )
        length = steps + steps // 32 + 8 * (stack + 1)
        tape = jnp.zeros((num_envs, length, obs.size // stack), obs.dtype)
        return cls(tape, jnp.zeros(num_envs, jnp.int32), stack, obs.shape)

    @property
    def length(self) -> int:
        return self.tape.shape[1]

    def add(self, obs: jax.Array, next_obs: jax.Array) -> tuple[Self, jax.Array]:
        """Record one step of each environment, and say where each `obs` starts on its tape."""
        envs = jnp.arange(len(self.tape))
        obs, next_obs = (
            storable(x, (len(envs), *self.obs_shape), self.tape.dtype) for x in (obs, next_obs)
        )
        last = (self.end - self.stack) % self.length
        continues = (self.window(last, envs) == obs).reshape(len(envs), -1).all(1)
        start = jnp.where(continues, last, self.end)

        obs, next_obs = (x.reshape(len(envs), self.stack, -1) for x in (obs, next_obs))
        slots = (start[:, None] + jnp.arange(self.stack + 1)) % self.length
        frames = jnp.concatenate([obs, next_obs[:, -1:]], axis=1)
        tape = xla.put(self.tape, (envs[:, None], slots), frames)
        return self.replace(tape=tape, end=(start + self.stack + 1) % self.length), start

    def window(self, start: jax.Array, env: jax.Array) -> jax.Array:
        """The observations that begin at `start` on the tapes of `env`."""
        slots = (start[:, None] + jnp.arange(self.stack)) % self.length
        return xla.get(self.tape, (env[:, None], slots)).reshape(-1, *self.obs_shape)

"""Action values from a recurrent cell, between a user's torso and a head."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa.approximators import cells, noise, stages
from jaxrl_fa.approximators.wrappers import check_mask
from jaxrl_fa.transition import Memory, Obs, Transition, as_arrays, batch_of_one
from jaxrl_fa.vectors import Vector


class Recollection(NamedTuple):
    """What is remembered of an episode: the cell's carry, and the last action as a one-hot."""

    carry: Memory
    action: jax.Array


class Recurrent(stages.OverActions):
    """h′, y = cell(h, [ψ(S), the last action]), and q̂(S, ·) = head([y, ψ(S)]).

    Without ψ(S) in the head, large values saturate the cell, which then hides the observation.

    `values` takes an observation and a `Recollection` as a pair. The other methods take batches.
    """

    cell: cells.CellLike

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        assert num_actions is not None
        check_mask(self, obs, num_actions)
        keys, x = jax.random.split(key, 3), self._blank_input(obs, num_actions)
        cell = cells.pure(self.cell)
        weights = as_arrays(cell.init(keys[1], x))
        y = jax.eval_shape(cell.step, weights, cell.first_carry(x), x)[1]
        return {
            "torso": self._torso.init(keys[0], obs),
            "cell": weights,
            "top": self._top.init(keys[2], jnp.zeros(y.size + self._torso.width(obs)), num_actions),
        }

    def blank(self, obs: Obs, num_actions: int) -> Recollection:
        """The memory at the start of an episode."""
        carry = cells.pure(self.cell).first_carry(self._blank_input(obs, num_actions))
        return Recollection(
            jax.tree.map(lambda x: x[0].astype(float), carry), jnp.zeros(num_actions)
        )

    def values(self, params: Vector, obs: tuple[Obs, Recollection]) -> jax.Array:
        seen, memory = batch_of_one(obs)
        return self._values(params, memory, seen)[0]

    def batch_values(self, params: Vector, obs: tuple[Obs, Recollection]) -> jax.Array:
        return jax.vmap(lambda seen: self.values(params, (seen, obs[1])))(obs[0])

    def after(self, params: Vector, memory: Recollection, t: Transition) -> Recollection:
        """The memory with a step taken in, even if that ended the episode."""
        carry, _ = self._step(params, memory, self._features(params, t.obs))
        return _with_action(memory, carry, t.action)

    def unrolled(
        self, params: Vector, memory: Recollection, blank: Recollection, steps: Transition
    ) -> tuple[jax.Array, jax.Array]:
        """q̂(S, A) and maxₐ q̂(S′, a), for steps with axes of time and of environments."""

        def step(memory: Recollection, now: tuple[jax.Array, ...]) -> tuple[Recollection, Any]:
            features, action, done = now
            carry, y = self._step(params, memory, features)
            memory = _with_action(memory, carry, action)
            return forgetting(done, memory, blank), (y, memory)

        def joined(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), tree)

        shape = steps.reward.shape
        features = self._features(params, joined(steps.obs)).reshape(*shape, -1)
        y, later = joined(jax.lax.scan(step, memory, (features, steps.action, steps.done))[1])
        q = xla.pick(self._head(params, y), joined(steps.action))
        # S′ is not the next row's S at a time limit, or at the end, so it has a pass of its own.
        next_q = self._values(*jax.lax.stop_gradient((params, later)), joined(steps.next_obs))
        return q.reshape(shape), next_q.max(1).reshape(shape)

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return noise.Noisy(noise.plain(params), key)

    def _values(self, params: Vector, memory: Recollection, obs: Obs) -> jax.Array:
        _, y = self._step(params, memory, self._features(params, obs))
        return self.masked(self._head(params, y), obs)

    def _features(self, params: Vector, obs: Obs) -> jax.Array:
        return self._torso.batch_values(noise.part(self._torso, params, "torso"), obs)

    def _step(
        self, params: Vector, memory: Recollection, features: jax.Array
    ) -> tuple[Memory, jax.Array]:
        x = jnp.concatenate([features, memory.action], axis=1)
        carry, y = cells.pure(self.cell).step(noise.plain(params)["cell"], memory.carry, x)
        return carry, jnp.concatenate([y, features], axis=1)

    def _head(self, params: Vector, y: jax.Array) -> jax.Array:
        return self._top.batch_values(noise.part(self._top, params, "top"), y)

    def _blank_input(self, obs: Obs, num_actions: int) -> jax.Array:
        return jnp.zeros((1, self._torso.width(obs) + num_actions))

    @property
    def _top(self) -> stages.Neural:
        return stages.top(self.approximator)


def forgetting(done: jax.Array, memory: Recollection, blank: Recollection) -> Recollection:
    """A batch of memories, with `blank` for those whose episode is done."""
    return jax.vmap(xla.select, (0, None, 0))(done, blank, memory)


def _with_action(memory: Recollection, carry: Memory, action: jax.Array) -> Recollection:
    return Recollection(carry, jax.nn.one_hot(action, memory.action.shape[1], dtype=float))

"""The state that learners share, with the book's notation as its methods."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import checks, loops, optimizers, policies, schedules, vectors
from jaxrl_fa.approximators.base import Action
from jaxrl_fa.transition import Obs, Transition, as_arrays
from jaxrl_fa.vectors import Vector


class State(struct.PyTreeNode):
    """Everything that a learner remembers. Its structure, shapes and dtypes never change.

    Attributes:
        config: the learner's settings.
        params: the weights w.
        opt_state: the optimiser's state; empty for plain SGD.
        step: how many transitions `update` has been given. It stops at 2³¹ − 1.
        num_actions: None if the values are those of states.
    """

    config: Any
    params: Vector
    opt_state: optax.OptState
    step: jax.Array
    num_actions: int | None = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls,
        config: Any,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **extras: Callable[[Vector], Any],
    ) -> Self:
        """The first state. Each of a subclass's own fields is given as a function of the weights."""
        config, obs = as_arrays(config), as_arrays(obs)
        for path, leaf in jax.tree.leaves_with_path(config):
            if leaf.ndim:
                name = jax.tree_util.keystr(path, simple=True, separator=".")
                raise checks.InputError(f"{name} holds several values; use a grid, or vmap over init")
        if num_actions is not None or "action" in config.needs:
            num_actions = checks.count("num_actions", num_actions)
        config.check_observation(obs)
        params = config.approximator.init(key, obs, num_actions)
        fields = {name: build(params) for name, build in extras.items()}
        state = cls(config, params, (), jnp.zeros((), jnp.int32), num_actions, **fields)
        if not hasattr(config, "optimizer"):
            return state
        return state.replace(opt_state=optimizers.init(config.optimizer, state.step_size, params))

    @property
    def step_size(self) -> jax.Array:
        """α at this step."""
        return schedules.value_at(self.config.step_size, self.step)

    @property
    def epsilon(self) -> jax.Array:
        """ε at this step."""
        return schedules.value_at(self.config.epsilon, self.step)

    def values(self, obs: Obs) -> jax.Array:
        """The vector q̂(obs, ·, w), or the scalar v̂(obs, w)."""
        return self.config.approximator.values(self.params, obs)

    def value(self, obs: Obs, action: Action = None) -> jax.Array:
        """q̂(obs, action, w), or v̂(obs, w)."""
        return self.config.approximator.value(self.params, obs, action)

    def gradient(self, obs: Obs, action: Action = None) -> Vector:
        """∇q̂(obs, action, w), or ∇v̂(obs, w)."""
        return self.config.approximator.gradient(self.params, obs, action)

    def choose(self, key: jax.Array, obs: Obs, epsilon: ArrayLike) -> jax.Array:
        """An ε-greedy action, with ties broken at random."""
        return policies.epsilon_greedy(key, self.values(obs), epsilon)

    def ascend(self, error: ArrayLike, direction: Vector, only_if: jax.Array | None = None) -> Self:
        """w ← w + α · error · direction, through the optimiser if there is one."""
        optimizer = self.config.optimizer
        if only_if is not None and optimizer == "sgd":  # a step of 0 keeps sparse updates sparse
            return self.ascend(jnp.where(only_if, error, 0), vectors.keep_if(only_if, direction))
        old = self.params, self.opt_state
        new = optimizers.ascend(optimizer, self.step_size, *old, jnp.asarray(error), direction)
        params, opt_state = new if only_if is None else loops.select(only_if, new, old)
        return self.replace(params=params, opt_state=opt_state)

    def ascend_repeatedly(
        self, count: jax.Array, step: Callable[[Self, jax.Array], tuple[ArrayLike, Vector]]
    ) -> Self:
        """`count` steps in a row; `step(state, i)` gives the error and direction of the i-th.

        A count of 0 costs nothing, and under `vmap` the largest count sets the cost.
        """

        def turn(carry: tuple[jax.Array, Vector, Any]) -> tuple[jax.Array, Vector, Any]:
            i, params, opt_state = carry
            state = self.replace(params=params, opt_state=opt_state)
            state = state.ascend(*step(state, i), only_if=i < count)
            return i + 1, state.params, state.opt_state

        first = jnp.zeros((), jnp.int32), self.params, self.opt_state
        _, params, opt_state = jax.lax.while_loop(lambda c: loops.in_any_run(c[0] < count), turn, first)
        return self.replace(params=params, opt_state=opt_state)

    def read(self, transition: Transition) -> Transition:
        """The transition as arrays, less the fields that this learner does not use."""
        needs = self.config.needs
        for name in needs:
            if getattr(transition, name) is None:
                raise checks.InputError(f"this learner needs Transition.{name}, which is missing")
        reward = jnp.asarray(transition.reward, float)
        has_ratio = transition.ratio is not None and self.num_actions is None
        return Transition(
            obs=as_arrays(transition.obs),
            reward=reward,
            next_obs=as_arrays(transition.next_obs),
            terminated=jnp.asarray(transition.terminated, bool),
            truncated=jnp.asarray(transition.truncated, bool),
            ratio=jnp.asarray(transition.ratio, float) if has_ratio else jnp.ones_like(reward),
            **{
                name: jnp.asarray(getattr(transition, name), jnp.int32)
                for name in ("action", "next_action")
                if name in needs
            },
        )

    def faults(self, transition: Transition) -> dict[str, jax.Array]:
        """What can make one transition unusable, in words, and whether it does."""
        t = self.read(transition)
        now, after = map(self.config.approximator.faults, (t.obs, t.next_obs))
        faults = {fault: now[fault] | (after[fault] & ~t.terminated) for fault in now}
        if self.num_actions is not None:
            last = self.num_actions - 1
            bad = jnp.clip(t.action, 0, last) != transition.action
            if t.next_action is not None:
                bad |= (jnp.clip(t.next_action, 0, last) != transition.next_action) & ~t.terminated
            faults[f"an action is out of range: it must be a whole number from 0 to {last}"] = bad
        return faults

"""The state that learners share, with the book's notation as its methods."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import optimizers, policies, schedules, vectors
from jaxrl_fa._config import checks, eager
from jaxrl_fa.approximators.base import Action
from jaxrl_fa.learner import reading
from jaxrl_fa.transition import Obs, Transition, as_arrays
from jaxrl_fa.vectors import Vector


class BaseState(struct.PyTreeNode):
    """Everything that a learner remembers. Its structure, shapes and dtypes never change.

    Subclasses have the weights w as `params`.

    Attributes:
        config: the learner's settings.
        step: how many transitions `update` has been given. It stops at 2³¹ − 1.
        num_actions: None if the values are those of states.
        obs_shapes: those of the leaves of one observation.
    """

    episodic: ClassVar[tuple[str, ...]] = ("trace",)
    """Which fields, if the state has them, are 0 at the start of each episode."""

    config: Any
    step: jax.Array
    num_actions: int | None = struct.field(pytree_node=False)
    obs_shapes: tuple[tuple[int, ...], ...] | None = struct.field(
        pytree_node=False, default=None, kw_only=True
    )

    @classmethod
    def create(
        cls,
        config: Any,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **fields: Any,
    ) -> Self:
        """The first state. A subclass's fields are given as values, or as functions of the weights."""
        eager.trace_again()
        config, obs = as_arrays(config), as_arrays(obs)
        for path, leaf in jax.tree.leaves_with_path(config):
            if leaf.ndim:
                name = jax.tree_util.keystr(path, simple=True, separator=".")
                raise checks.InputError(
                    f"{name} holds several values; use a grid, or vmap over init"
                )
        if num_actions is not None or "action" in config.needs:
            num_actions = checks.count("num_actions", num_actions)
        config.check_observation(obs)
        params = config.approximator.init(key, obs, num_actions)
        built = {
            name: first(params) if callable(first) else first for name, first in fields.items()
        }
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(obs))
        return cls(config, jnp.zeros((), jnp.int32), num_actions, **built, obs_shapes=shapes)

    @property
    def step_size(self) -> jax.Array:
        """α at this step."""
        return schedules.value_at(self.config.step_size, self.step)

    @property
    def epsilon(self) -> jax.Array:
        """ε at this step."""
        return schedules.value_at(self.config.epsilon, self.step)

    def counting(self, transitions: int) -> Self:
        """The state with `step` advanced."""
        return self.replace(
            step=jnp.minimum(self.step, checks.MAX_COUNT - transitions) + transitions
        )

    def seen_as(self, obs: Obs) -> Obs:
        """What the approximator is given for an observation."""
        return obs

    def values(self: Any, obs: Obs) -> jax.Array:
        """The vector q̂(obs, ·, w), or the scalar v̂(obs, w)."""
        return self.config.approximator.values(self.params, self.seen_as(obs))

    def value(self: Any, obs: Obs, action: Action = None) -> jax.Array:
        """q̂(obs, action, w), or v̂(obs, w)."""
        self._check_given(action)
        return self.config.approximator.value(self.params, self.seen_as(obs), action)

    def gradient(self: Any, obs: Obs, action: Action = None) -> Vector:
        """∇q̂(obs, action, w), or ∇v̂(obs, w). With sparse features it is a `SparseGradient`."""
        self._check_given(action)
        x = self.config.approximator.gradient(self.params, self.seen_as(obs), action)
        if isinstance(x, vectors.Sparse):
            return vectors.SparseGradient.of(x, self.params.shape)
        return x

    def _check_given(self, action: Action) -> None:
        if action is None and self.num_actions is not None:
            raise checks.InputError(
                "an action value needs an action, but got None; a rule that reads next_action "
                'must set needs = ("action", "next_action") on its Config'
            )

    def choose(self, key: jax.Array, obs: Obs, epsilon: ArrayLike) -> jax.Array:
        """An ε-greedy action, with ties broken at random."""
        return self.config.approximator.action(
            policies.epsilon_greedy(key, self.values(obs), epsilon)
        )

    def is_greedy(self, obs: Obs, action: Action) -> jax.Array:
        """Whether no action has a higher value than `action`."""
        which = self.config.approximator.matches(action, self.num_actions)
        return (which & policies.is_greedy(self.values(obs))).any()

    def read(self, transition: Transition) -> Transition:
        """The transition as arrays, less the fields that this learner does not use."""
        return reading.read(self.config, transition)

    def faults(self, transition: Transition) -> dict[str, jax.Array]:
        """What can make one transition unusable, in words, and whether it does."""
        return reading.faults(self.config, self.num_actions, transition)

    def own_faults(self) -> dict[str, jax.Array]:
        """What can keep this state from taking any transition, in words, and whether it does."""
        return {}

    def cut_episode(self) -> Self:
        """The state with nothing left that would join the steps so far to the next one."""
        fields = {name: getattr(self, name) for name in self.episodic if hasattr(self, name)}
        return self.replace(**vectors.zeros_like(fields))


class State(BaseState):
    """Adds the weights `params`, and `opt_state`, which is empty for plain SGD."""

    params: Vector
    opt_state: Any

    @classmethod
    def create(
        cls, config: Any, key: jax.Array, obs: Obs, /, num_actions: int | None = None, **fields: Any
    ) -> Self:
        def opt_state(params: Vector) -> optax.OptState:
            step_size = schedules.value_at(getattr(config, "step_size", 0), 0)
            return optimizers.init(getattr(config, "optimizer", "sgd"), step_size, params)

        return super().create(
            config, key, obs, num_actions, params=lambda w: w, opt_state=opt_state, **fields
        )

    def ascend(self, error: ArrayLike, direction: Vector) -> Self:
        """w ← w + α · error · direction, through the optimiser if there is one."""
        optimizer = getattr(self.config, "optimizer", "sgd")
        params, opt_state = optimizers.ascend(
            optimizer, self.step_size, self.params, self.opt_state, jnp.asarray(error), direction
        )
        return self.replace(params=params, opt_state=opt_state)

    def ascend_repeatedly(
        self,
        count: ArrayLike,
        step: Callable[[Self, jax.Array], tuple[ArrayLike, Vector]],
        *,
        between: tuple[int, int] | None = None,
        usually: int = 0,
    ) -> Self:
        """`count` steps in a row; `step(state, i)` gives the error and direction of the i-th.

        What is known of `count` beforehand spares an accelerator its waits.

        Args:
            between: the lowest `count` that is common, and the highest that is possible.
            usually: if nothing bounds it closely, a number that `count` seldom passes.
        """

        def turn(i: jax.Array, learnt: tuple[Vector, Any]) -> tuple[Vector, Any]:
            state = self.replace(params=learnt[0], opt_state=learnt[1])
            with vectors.keeping_gradients_sparse():
                state = state.ascend(*step(state, i))
            return state.params, state.opt_state

        params, opt_state = xla.repeat(
            count, turn, (self.params, self.opt_state), between=between, usually=usually
        )
        return self.replace(params=params, opt_state=opt_state)

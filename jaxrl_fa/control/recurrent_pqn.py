"""PQN with a recurrent network (Gallici et al. 2024), for tasks that need memory."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner, returns
from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.pytrees import optional
from jaxrl_fa._numerics import randomness
from jaxrl_fa.approximators import cells, noise, stages
from jaxrl_fa.approximators.recurrent import Recollection, Recurrent, forgetting
from jaxrl_fa.control import pqn
from jaxrl_fa.learner import reading
from jaxrl_fa.transition import Obs, Transition, as_arrays

__all__ = ["Config", "State", "act", "init", "observe", "predict", "td_error", "update"]


class Config(pqn.Config):
    """Settings of recurrent PQN. The cell goes between the approximator's torso and its head.

    A gradient reaches back to the start of its rollout at most, so `rollout_steps` should be well
    above the time for which something must be remembered. A minibatch has whole rollouts.

    Attributes:
        cell: a linen cell, or `(inputs, rngs) -> an NNX cell`. By default, a GRU of 64 units.

    The other fields are those of `pqn.Config`.

    Examples:
        >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.control import recurrent_pqn
        >>> config = recurrent_pqn.Config(fa.Neural(fa.networks.MLP((8,))), cell=nn.LSTMCell(4))
        >>> state = recurrent_pqn.init(config, jax.random.key(0), jnp.ones(3), num_actions=2)
        >>> recurrent_pqn.predict(state.in_env(0), jnp.ones(3)).shape
        (2,)
    """

    cell: Annotated[cells.CellLike | None, checks.optional(cells.check)] = optional()

    def check(self) -> None:
        if self.num_envs % self.minibatches:
            raise checks.InputError("minibatches must divide num_envs, since rollouts stay whole")
        super().check()
        stages.check_has_outputs("a recurrent cell", self.approximator)

    @property
    def value_function(self) -> Recurrent:
        return Recurrent(self.approximator, self.cell or nn.GRUCell(64))


class State(pqn.State):
    """Adds each environment's memory: now, at the start of the rollout, and at that of an episode."""

    config: Config
    memory: Recollection
    rollout_memory: Recollection
    blank_memory: Recollection

    @property
    def env_shape(self) -> tuple[int, ...]:
        """The axis of environments that `memory` has, if any."""
        return self.memory.action.shape[:-1]

    def in_env(self, index: ArrayLike) -> Self:
        """The state with the memory of one of its environments, to act and observe there."""
        if not self.env_shape:
            return self
        return self.replace(memory=jax.tree.map(lambda leaf: leaf[index], self.memory))

    def seen_as(self, obs: Obs) -> tuple[Obs, Recollection]:
        if self.env_shape:
            raise checks.InputError(
                f"this state has the memories of {self.env_shape[0]} environments; give an "
                "observation for each, or take one with state.in_env(0)"
            )
        return obs, self.memory

    def cut_episode(self) -> Self:
        return super().cut_episode().replace(memory=_repeated(self.blank_memory, self.env_shape))

    def trained(self) -> Self:
        """Some epochs over the rollout. Each minibatch has its λ-returns from the newest weights."""
        config, leading = self.config, len(self.config.batch_shape)
        rollout = _with_one_axis(self.rollout.records, 1, leading)
        memory = _with_one_axis(self.rollout_memory, 0, leading)

        def step(state: Self, envs: jax.Array) -> Self:
            steps = jax.tree.map(lambda leaf: leaf[:, envs], rollout)
            first = jax.tree.map(lambda leaf: leaf[envs], memory)

            def loss(params: Any) -> jax.Array:
                q, next_values = config.value_function.unrolled(
                    params, first, state.blank_memory, steps
                )
                return optax.l2_loss(q, state.targets(steps, next_values)).mean()

            gradient = noise.gradient(loss, state.noisy(state.params, draw=envs[0]))
            return state.descend(state.clipped(gradient))

        orders = jax.vmap(lambda key: jax.random.permutation(key, config.num_envs))(
            jax.random.split(self.key, config.epochs)
        )
        return xla.fold(step, self, orders.reshape(config.epochs * config.minibatches, -1))


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    blank = config.value_function.blank(as_arrays(obs), checks.count("num_actions", num_actions))
    return State.create(
        config,
        key,
        obs,
        num_actions,
        memory=_repeated(blank, config.batch_shape),
        rollout_memory=_repeated(blank, config.batch_shape),
        blank_memory=_repeated(blank, ()),
    )


def predict(state: State, obs: Obs) -> jax.Array:
    """q̂(obs, ·), given the memory. A state of several environments takes an observation for each."""
    if not _is_one_each(state, obs):
        return learner.predict(state, obs)
    return _in_each_env(state, as_arrays(obs), function=learner.predict)


def act(state: State, key: jax.Array, obs: Obs) -> jax.Array:
    """An action, given the memory. A state of several environments takes an observation for each."""
    if not _is_one_each(state, obs):
        return learner.act(state, key, obs)
    keys = randomness.key_for_each(key, state.env_shape)
    return _in_each_env(state, keys, as_arrays(obs), function=learner.act)


def observe(state: State, transition: Transition) -> State:
    """Take a step into the memory, which is cleared if the episode ends. Nothing is learnt."""
    t = state.read(transition)
    reading.check_shapes(state.config, t, state.env_shape)
    memory, t = _with_one_axis((state.memory, t), 0, len(state.env_shape))
    memory = state.config.value_function.after(state.params, memory, t)
    memory = forgetting(t.done, memory, state.blank_memory)
    return state.replace(
        memory=jax.tree.map(lambda new, old: new.reshape(old.shape), memory, state.memory)
    )


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R + γ maxₐ q̂(S′, a) − q̂(S, A), for one transition in one environment."""
    t = reading.with_clipped_reward(state.config, state.read(transition))
    later = observe(state, t.replace(terminated=False, truncated=False))
    target = returns.one_step(t, state.config.gamma, later.values(t.next_obs).max())
    return target - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Observe and store one step; after a whole rollout, fit q̂ to its λ-returns through time."""
    first = xla.select(state.rollout.size == 0, state.memory, state.rollout_memory)
    return observe(state.replace(rollout_memory=first), transition).store_and_train(transition)


def _is_one_each(state: State, obs: Obs) -> bool:
    shape = state.env_shape
    return bool(shape) and reading.batch_of(state.obs_shapes, as_arrays(obs)) == shape


@eager.compiled
def _in_each_env(state: State, *inputs: Any, function: Callable[..., jax.Array]) -> jax.Array:
    envs = jnp.arange(state.env_shape[0])
    return jax.vmap(lambda env, *own: function(state.in_env(env), *own))(envs, *inputs)


def _repeated(memory: Recollection, shape: tuple[int, ...]) -> Recollection:
    return jax.tree.map(lambda leaf: jnp.zeros(shape + leaf.shape) + leaf, memory)


def _with_one_axis(tree: Any, axis: int, present: int) -> Any:
    """The tree with an axis of environments, which a single environment lacks."""
    return tree if present else jax.tree.map(lambda leaf: jnp.expand_dims(leaf, axis), tree)

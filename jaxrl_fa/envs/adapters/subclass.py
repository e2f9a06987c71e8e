"""A user's subclass of `Env`, made as strict as the built-in ones, and held to its time limit."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.hosted.env import Handle
from jaxrl_fa.transition import Obs, as_arrays


class SubclassEnv(Env):
    """Gives arrays of fixed types. Under a time limit, its state is the user's and a clock."""

    def __init__(self, env: Env) -> None:
        self._env, self.name = env, env.name
        if not hasattr(env, "num_actions"):
            raise checks.InputError(
                f"{env.name} must set num_actions: a count, or None for continuous actions"
            )
        self.num_actions = checks.optional(checks.count)(f"{env.name}.num_actions", env.num_actions)
        self.max_steps = checks.optional(checks.count)(f"{env.name}.max_steps", env.max_steps)
        self.protocol = plain_attributes(env) if env.protocol is Env.protocol else env.protocol
        if self.max_steps is not None:
            self.protocol = {**self.protocol, "max_steps": self.max_steps}
        self.bounds, self.num_states = env.bounds, env.num_states
        self.is_continuing, self.resets_itself = env.is_continuing, env.resets_itself

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` asks for such names before there is an `_env`
            raise AttributeError(name)
        return getattr(self._env, name)

    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        return self._at_time_zero(*self._read_start("reset", self._env.reset(key)))

    def restart(self, key: jax.Array, state: Any) -> tuple[Any, Obs]:
        start = self._env.restart(key, state if self.max_steps is None else state[0])
        return self._at_time_zero(*self._like_reset("restart", *self._read_start("restart", start)))

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        if self.max_steps is None:
            return self._read_outcome(self._env.step(key, state, action))
        out, time = self._read_outcome(self._env.step(key, state[0], action)), state[1] + 1
        is_late, state = time >= self.max_steps, out.state
        if self.resets_itself:  # its `restart` counts on `step` to have begun the next episode
            is_cut = is_late & ~jnp.logical_or(out.terminated, out.truncated)
            state = xla.select(is_cut, self.reset(jax.random.fold_in(key, 1))[0][0], state)
        return out._replace(state=(state, time), truncated=out.truncated | is_late)

    def past_time_limit(self) -> Env:
        if (unlimited := self._env.past_time_limit()) is self._env:
            return self
        env = SubclassEnv(unlimited)
        # It keeps the clock, which is part of this one's states.
        env.max_steps = self.max_steps and checks.MAX_COUNT
        return env

    def _at_time_zero(self, state: Any, obs: Obs) -> tuple[Any, Obs]:
        return state if self.max_steps is None else (state, jnp.zeros((), jnp.int32)), obs

    def _read_start(self, method: str, start: Any) -> tuple[Any, Obs]:
        if not isinstance(start, tuple) or len(start) != 2:
            raise checks.InputError(f"{self.name}.{method} must return a pair: (state, obs)")
        if any(map(_is_handle, jax.tree.leaves(start[0], is_leaf=_is_handle))):
            raise checks.InputError(
                f"{self.name} steps a Gymnasium environment, whose state JAX cannot hold; change "
                "that with a gymnasium.Wrapper instead"
            )
        # Naming the type keeps a Python number from taking that of whatever it meets.
        state = jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), start[0])
        return state, as_arrays(start[1])

    def _read_outcome(self, out: Any) -> Outcome:
        if not isinstance(out, Outcome):
            raise checks.InputError(
                f"{self.name}.step must return a fa.envs.Outcome, not a {type(out).__name__}"
            )
        if out.extras is not None and not isinstance(out.extras, Mapping):
            raise checks.InputError(f"the extras of {self.name}.step must be a dict of arrays")

        def scalar(field: str, kind: type) -> jax.Array:
            value = getattr(out, field)
            if value is None or jnp.asarray(value).size != 1:
                raise checks.InputError(f"the {field} of {self.name}.step must be one value")
            return jnp.asarray(value, kind).reshape(())

        return Outcome(
            *self._like_reset("step", out.state, as_arrays(out.obs)),
            reward=scalar("reward", float),
            terminated=scalar("terminated", bool),
            truncated=scalar("truncated", bool),
            lost_life=scalar("lost_life", bool),
            discount=None if out.discount is None else scalar("discount", float),
            extras=None if out.extras is None else as_arrays(dict(out.extras)),
        )

    def _like_reset(self, method: str, state: Any, obs: Obs) -> tuple[Any, Obs]:
        """A state and an observation with the types that `reset` gives, as a compiled loop needs."""
        first = jax.eval_shape(
            lambda: self._read_start("reset", self._env.reset(jax.random.key(0)))
        )
        source = f"{self.name}.{method}"
        return _cast(source, "state", state, first[0]), _cast(source, "obs", obs, first[1])


def _cast(source: str, name: str, tree: Any, like: Any) -> Any:
    def cast(path: Any, leaf: Any, wanted: Any) -> jax.Array:
        leaf = jnp.asarray(leaf)
        loses_nothing = (
            leaf.dtype == wanted.dtype
            or jnp.issubdtype(wanted.dtype, jnp.floating)
            or jnp.result_type(leaf, wanted.dtype) == wanted.dtype
        )
        if leaf.shape != wanted.shape or not loses_nothing:
            raise checks.InputError(
                f"{source} gives {name}{jax.tree_util.keystr(path)} as {leaf.dtype}{list(leaf.shape)}, "
                f"but reset gives {wanted.dtype}{list(wanted.shape)}; they must agree"
            )
        return jnp.asarray(leaf, wanted.dtype)

    given, wanted = jax.tree.structure(tree), jax.tree.structure(like)
    if len({given, wanted}) > 1:
        raise checks.InputError(f"{source} gives {name} as {given}, but reset gives {wanted}")
    return jax.tree.map_with_path(cast, tree, like)


def _is_handle(node: Any) -> bool:
    return isinstance(node, Handle)


def plain_attributes(env: Env) -> dict[str, Any]:
    """Those of an instance that are numbers or text."""
    return {
        name: value
        for name, value in vars(env).items()
        if isinstance(value, int | float | str | np.number)
        and not name.startswith("_")
        and name not in ("name", "num_actions")
    }

"""gymnax-style environments whose `step` gives (obs, state, reward, done, info).

`done` is either kind of end, and at an end `obs` is usually the next episode's first. So the step is
taken again: with no end, for the true successor, and with a later limit, to tell if the end is real.
"""

import contextlib
import functools
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks, eager
from jaxrl_fa.envs.adapters import parameters, probing, wrappers
from jaxrl_fa.envs.adapters.adapter import LIFT, GymnaxEnv, narrowed
from jaxrl_fa.envs.base import Outcome
from jaxrl_fa.transition import Obs, as_arrays


def values_of_step(env: Any, params: Any) -> int:
    """How many values the outermost `step` returns."""

    def count(env: Any, params: Any) -> int:
        return len(jax.eval_shape(lambda: _first_step(env, env, params, params)))

    params = parameters.with_usable_limit(params)
    with contextlib.suppress(TypeError):
        return count(env, params)
    with jax.enable_x64(False):  # which an environment that mixes types needs
        return count(wrappers.with_arrays(env, narrowed), jax.tree.map(narrowed, params))


class FiveValueEnv(GymnaxEnv):
    """Its state is the environment's, and the observation that goes with that."""

    _terminates_at_limit = True

    def __init__(self, env: Any, params: Any, options: dict[str, Any]) -> None:
        super().__init__(env, params, options)
        self._check_limit()
        self.resets_itself = self._check_successors()

    def restart(self, key: jax.Array, state: Any) -> tuple[Any, Obs]:
        return (state, as_arrays(state[1])) if self.resets_itself else self.reset(key)

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        obs, state = self.gymnax.reset(key, self.params)
        return (state, obs), obs

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        args = key, state[0], action
        shown, after, reward, done, _ = self.gymnax.step(*args, self.params)
        done = jnp.asarray(done, bool).reshape(())

        def at_end(usual: tuple[Obs, jax.Array]) -> tuple[Obs, jax.Array]:
            obs, is_real = _unending(self.gymnax, []).step(*args, self.params)[0], done
            if self.max_steps is not None:
                is_real = self.gymnax.step(*args, self._limit_moved(LIFT))[3]
            return jax.tree.map(
                lambda x, like: jnp.asarray(x, like.dtype).reshape(like.shape),
                (obs, is_real),
                usual,
            )

        obs, terminated = xla.when(done, at_end, (jax.tree.map(jnp.asarray, shown), done))
        return Outcome((after, shown), obs, reward, terminated, truncated=done & ~terminated)

    def _check_limit(self) -> None:
        """Refuse unless `done` moves with a limit in the parameters."""

        def done(params: Any) -> str:
            return probing.program(
                lambda _: _first_step(self.gymnax, self.gymnax, self.params, params)[3]
            )

        if parameters.limit_field(self.params) and (
            eager.is_traced(self.params) or done(self.params) != done(self._limit_moved(LIFT))
        ):
            return
        raise self._refusal(
            f"its done does not depend on a parameter named {' or '.join(parameters.LIMITS)}, so a "
            "time limit cannot be told from a real end"
        )

    def _check_successors(self) -> bool:
        """Refuse unless the step can be taken with no end. Tell whether it resets at one."""
        resets: list[None] = []
        step = functools.partial(
            _first_step, self.gymnax, _unending(self.gymnax, resets), self.params, self.params
        )
        steps = wrappers.steps_inside(jax.make_jaxpr(step)().jaxpr)
        if steps > 1:
            raise self._refusal("a wrapper repeats actions, which hides the last observation")
        if not steps or not probing.is_constant(lambda key: step(key)[3], jax.random.key(0)):
            raise self._refusal(
                "its episodes do not end only by the step_env of the innermost environment, so the "
                "observation from before a reset cannot be found"
            )
        return bool(resets)

    def _refusal(self, cause: str) -> checks.InputError:
        return checks.InputError(
            f"{type(self.gymnax).__name__}.step returns five values, and {cause}; give it the "
            "six-value step of gymnax 1.1, or step it from a subclass of fa.envs.Env"
        )


def _first_step(env: Any, twin: Any, params: Any, later: Any, key: Any = None) -> Any:
    """A step of `twin` under the `later` parameters, from a start of `env`."""
    key = jax.random.key(0) if key is None else key
    state = jax.tree.map(jnp.asarray, env.reset(key, params)[1])
    return twin.step(key, state, env.action_space(params).sample(key), later)


def _unending(env: Any, resets: list[None]) -> Any:
    """A twin whose innermost environment reports no end, and adds to `resets` if a reset is traced."""
    core = wrappers.layers(env)[-1]

    def step_env(_: Any, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
        @jax.jit  # which leaves its name in the traced program, for `steps_inside`
        def wrapped_step(*args: Any) -> Any:
            return core.step_env(*args, params)

        obs, state, reward, done, info = wrapped_step(key, state, action)
        return obs, state, reward, jnp.zeros_like(done), info

    def is_truncated(*_: Any) -> jax.Array:
        return jnp.zeros((), bool)

    def reset_env(_: Any, *args: Any) -> Any:
        resets.append(None)
        return core.reset_env(*args)

    methods = step_env, reset_env, *([is_truncated] if isinstance(core, Environment) else [])
    return wrappers.replaced(env, core, wrappers.twin(core, lambda inner: inner, *methods))

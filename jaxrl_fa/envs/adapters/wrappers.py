"""Seeing through gymnax wrappers, to the observation that an episode really ends on.

At an end, `step` returns the next episode's first observation. It leaves the last one in
`info["final_observation"]`, but few wrappers change that as they change the others. So each
wrapper takes the step again around an environment that carries on, and shows what it makes of it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment
from jax.extend import core

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import probing
from jaxrl_fa.transition import Obs


class Step(NamedTuple):
    """What a gymnax `step` returns."""

    obs: Obs
    state: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the environment that they wrap."""
    inner = [] if has_plain_step(env) else list(_wrapped(env).values())
    return [env, *(layers(inner[0]) if inner else ())]


def is_environment(value: Any) -> bool:
    """Whether it can be reset and stepped."""
    return not isinstance(value, type) and hasattr(value, "step") and hasattr(value, "reset")


def check_layers(env: Any) -> None:
    """Refuse a wrapper whose changes gymnax would skip."""
    for layer in layers(env):
        for name in "step", "reset":
            if hasattr(type(layer), f"{name}_env") and not hasattr(type(layer), name):
                raise checks.InputError(
                    f"{type(layer).__name__} forwards {name} to what it wraps, which never calls "
                    f"its {name}_env; a wrapper must define {name}"
                )


def has_plain_step(env: Any) -> bool:
    """Whether `step` and `reset` are gymnax's, which add nothing to `step_env` and `reset_env`."""
    return all(
        getattr(type(env), name, None) is getattr(Environment, name) and name not in vars(env)
        for name in ("step", "reset")
    )


def is_built_in(env: Any) -> bool:
    """Whether every layer is gymnax's or ours. The tests vouch for those, so they are not probed."""
    return all(type(x).__module__.startswith(("gymnax.", "jaxrl_fa.")) for x in layers(env))


def unknown_successor(env: Any) -> checks.InputError:
    """The error for an environment that resets itself and does not say what it saw before."""
    return checks.InputError(
        f"{type(env).__name__}.step ends episodes by a rule of its own or of a wrapper's, so at "
        "every step info['final_observation'] must hold the observation from before any reset, "
        "changed by each wrapper as the other observations are"
    )


def step_without_reset(env: Any, key: jax.Array, state: Any, action: Any, *rest: Any) -> Any:
    """`env.step`, but with the observation and the state from before any reset."""
    real = env.step(key, state, action, *rest)
    if len(real) != len(Step._fields):  # of another convention, which the next layer translates
        return real

    def step(copy: Any) -> Callable[..., Step]:
        return lambda *args: Step(*copy.step(*args, *rest))

    args, unending = (key, state, action), step(_unending(env))
    again = carried_on = unending(*args)
    obs = again.obs
    if steps_inside(jax.make_jaxpr(unending)(*args).jaxpr) > 1:
        # A wrapper that repeats actions must hear of the end, or it would step past it.
        again = step(twin(env, lambda inner: _NotResetting(inner, hides_ends=False)))(*args)
        obs = _final_if_kept_up(again, carried_on)
    if not probing.is_constant(lambda *args: unending(*args)[3:5], *args):
        if not _has_final(again):
            raise unknown_successor(env)
        obs = again.info["final_observation"]
    info = _updated(real[-1], {"final_observation": obs})
    return Step(*real)._replace(obs=obs, state=again.state, info=info)


def shown_for(env: Any, params: Any, key: jax.Array, obs: Obs) -> Obs:
    """What the wrappers make of one observation of the environment inside them."""
    state, action = env.reset(key, params)[1], env.action_space(params).sample(key)
    return _showing(env, obs).step(key, state, action, params)[0]


def with_arrays(env: Any, change: Callable[[jax.Array], jax.Array]) -> Any:
    """A copy with a change to each array that any layer holds."""
    changed = twin(env, lambda inner: with_arrays(inner, change))
    vars(changed).update(
        {name: change(x) for name, x in vars(env).items() if isinstance(x, jax.Array)}
    )
    return changed


def replaced(env: Any, layer: Any, other: Any) -> Any:
    """A copy with another environment in place of one of its layers."""
    return other if env is layer else twin(env, lambda inner: replaced(inner, layer, other))


class _StandIn:
    """An environment with another `step`."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


class _NotResetting(_StandIn):
    def __init__(self, env: Any, hides_ends: bool) -> None:
        super().__init__(env)
        self._hides_ends = hides_ends

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> Any:
        @jax.jit  # which leaves its name in the traced program, for `steps_inside`
        def wrapped_step(*args: Any) -> Any:
            return step_without_reset(self._env, *args, params)

        result = wrapped_step(key, state, action)
        if self._hides_ends and isinstance(result, Step):
            flags = dict.fromkeys(("terminated", "truncated"), jnp.zeros((), bool))
            result = result._replace(**flags, info=_updated(result.info, flags))
        return tuple(result)


class _Showing(_StandIn):
    def __init__(self, env: Any, obs: Obs) -> None:
        super().__init__(env)
        self._obs = obs

    def step(self, *args: Any, **named: Any) -> Any:
        obs, *others = self._env.step(*args, **named)
        return jnp.asarray(self._obs, obs.dtype).reshape(obs.shape), *others


def _showing(env: Any, obs: Obs) -> Any:
    if len(layers(env)) == 1:
        return _Showing(env, obs)
    return twin(env, lambda inner: _showing(inner, obs))


def _unending(env: Any) -> Any:
    """A twin to which neither `step_env` nor an environment that it wraps reports an end."""

    def step_env(_: Any, *args: Any, **named: Any) -> Any:
        obs, state, reward, _, info = env.step_env(*args, **named)
        return obs, state, reward, jnp.zeros((), bool), info

    def is_truncated(*_: Any, **__: Any) -> jax.Array:
        return jnp.zeros((), bool)

    methods = (step_env, is_truncated) if isinstance(env, Environment) else ()
    return twin(env, lambda inner: _NotResetting(inner, hides_ends=True), *methods)


def twin(env: Any, change: Callable[[Any], Any], *methods: Callable[..., Any]) -> Any:
    """A copy with what it wraps changed. Its class is new, so `jit` cannot take it for `env`."""
    members = {"__module__": type(env).__module__} | {x.__name__: x for x in methods}
    kind = type(type(env).__name__, (type(env),), members)
    copy: Any = object.__new__(kind)
    vars(copy).update(vars(env) | {name: change(x) for name, x in _wrapped(env).items()})
    return copy


def _wrapped(env: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(env).items()
        if is_environment(value) and value is not env
    }


def steps_inside(jaxpr: core.Jaxpr) -> int:
    """How often a wrapper steps what it wraps, where a loop counts as twice."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.params.get("name") == "wrapped_step":
            total += 1
        else:
            steps = max(map(steps_inside, core.jaxprs_in_params(equation.params)), default=0)
            total += 2 * steps if equation.primitive.name in ("scan", "while") else steps
    return total


def _updated(info: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """With no new entries, as a wrapper may carry `info` through a loop."""
    return {name: changes.get(name, value) for name, value in info.items()}


def _has_final(step: Step) -> bool:
    final = step.info.get("final_observation")
    return bool(jax.tree.map(jnp.shape, final) == jax.tree.map(jnp.shape, step.obs))


def _final_if_kept_up(ended: Step, carried_on: Step) -> Obs:
    """The final observation, if on a step that ends nothing it equals the ordinary one."""
    if not _has_final(ended):
        return ended.obs
    equal = jax.tree.map(jnp.array_equal, carried_on.obs, carried_on.info["final_observation"])
    kept_up = jnp.array(jax.tree.leaves(equal)).all()
    return jax.tree.map(
        lambda final, obs: jnp.where(kept_up, final, obs),
        ended.info["final_observation"],
        ended.obs,
    )

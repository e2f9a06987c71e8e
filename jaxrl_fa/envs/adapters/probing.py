"""Finding out what an environment does, by playing it and by reading its traced program."""

from collections.abc import Callable
from typing import Any

import jax
from jax.interpreters import partial_eval

from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.stepping import Position, has_ended, restart_if
from jaxrl_fa.transition import Obs

Sample = Callable[[jax.Array], jax.Array]


def random_play(env: Env, sample: Sample, key: jax.Array, steps: int) -> tuple[Obs, Outcome]:
    """The observation before each of some random actions, and each outcome less its state."""

    def turn(now: Position, key: jax.Array) -> tuple[Position, tuple[Obs, Outcome]]:
        act_key, step_key, restart_key = jax.random.split(key, 3)
        out = env.step(step_key, now.env_state, sample(act_key))
        after = restart_if(has_ended(out), env, lambda: restart_key, Position(out.state, out.obs))
        return after, (now.obs, out._replace(state=None))

    keys = jax.random.split(key, 1 + steps)
    return jax.lax.scan(turn, Position(*env.reset(keys[0])), keys[1:])[1]


def run_now(function: Callable[[jax.Array], Any]) -> Any:
    """`function` of a fixed key, as NumPy arrays even while the caller is being traced."""
    return jax.device_get(_lowered(function).compile()())


def program(function: Callable[[jax.Array], Any]) -> str:
    """The text of what a function of a key computes, without what no result depends on."""
    return _lowered(function).as_text()


def _lowered(function: Callable[[jax.Array], Any]) -> jax.stages.Lowered:
    return jax.jit(lambda: function(jax.random.key(0))).lower()


def is_constant(function: Callable[..., Any], *args: Any) -> bool:
    """Whether a function's results ignore all of its arguments."""
    jaxpr = jax.make_jaxpr(function)(*args).jaxpr
    return not any(partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1])

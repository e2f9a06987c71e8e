"""Telling whether an approximator still computes what it did, though its code is not saved.

A probe is its values for made-up weights at a few made-up observations. Unlike a hash of the traced
program, it is the same in other versions of JAX and on other devices, to within rounding.
"""

import collections
import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._xla import jaxprs
from jaxrl_fa.envs.base import Env
from jaxrl_fa.learner import BaseState
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.questions import Questions
from jaxrl_fa.runner.loop.learners import first_state
from jaxrl_fa.runner.planning.plan import Plan
from jaxrl_fa.transition import Transition, as_arrays

_SCALES = np.geomspace(0.03, 10, 16)
"""For each made-up observation, the size of its numbers."""

_TOLERANCE = 1e-3


def probes_of(plan: Plan, settings: Iterable[int]) -> list[dict[str, Any]]:
    """For each distinct approximator among some of a plan's settings, its probe and its settings."""
    alike: dict[Any, list[int]] = {}
    for index in settings:
        config = plan.grid.configs[index]
        numbers, structure = jax.tree.flatten(getattr(config, "approximator", None))
        structure = structure, getattr(config, "asked", None)
        alike.setdefault((structure, plan.variants.env(index), *map(id, numbers)), []).append(index)
    return [
        {"settings": indices, "values": probe(plan.learner, plan.grid.configs[indices[0]], env)}
        for (_, env, *_), indices in alike.items()
    ]


def matching(record: dict[str, Any], numbers: list[int], now: list[float]) -> list[int]:
    """Those of some settings in a record that have this probe. Format 1 saved none to compare."""
    unlike = {
        number
        for saved in record.get("probes", ())
        if not _agree(np.array(saved["values"]), np.array(now))
        for number in saved["settings"]
    }
    return [number for number in numbers if number not in unlike]


def probe(learner: Learner[C, S], config: C, env: Env) -> list[float]:
    """Numbers for each made-up observation; none unless an approximator is given them as they are."""
    key = jax.random.key(0)
    obs = jax.eval_shape(lambda: as_arrays(env.reset(key)[1]))
    state = jax.eval_shape(lambda obs: first_state(learner, config, env, key, obs), obs)
    shapes = tuple(leaf.shape for leaf in jax.tree.leaves(obs))
    if not isinstance(state, BaseState) or state.obs_shapes != shapes:
        return []
    approximator = state.config.approximator
    params = jax.eval_shape(lambda obs: approximator.init(key, obs, state.num_actions), obs)

    def probe_at(obs: Any, number: jax.Array) -> jax.Array:
        values = approximator.values(jax.tree.map(_made_up_weights, params), obs)
        parts = [values, *_signals(getattr(state.config, "asked", None), obs, number)]
        return jnp.stack(
            [(jnp.where(jnp.isfinite(x), x, 0) * _made_up_weights(x)).sum() for x in parts]
        )

    # NumPy never changes the stream of a RandomState.
    observations = jax.tree.map(functools.partial(_made_up_inputs, np.random.RandomState(0)), obs)
    numbers = np.arange(len(_SCALES))
    with jax.default_matmul_precision("highest"):
        traced = jax.jit(jax.vmap(probe_at)).trace(observations, numbers)
        if jaxprs.callbacks(traced.jaxpr.jaxpr):  # it might raise at such observations
            return []
        return np.nan_to_num(traced.lower().compile()(observations, numbers)).ravel().tolist()


def _signals(asked: Questions | None, obs: Any, number: jax.Array) -> list[jax.Array]:
    """What a horde's questions make of a made-up step from `obs`, which differs with its number."""
    if asked is None:
        return []
    amount = 3 * jnp.cos(number)
    t = Transition(
        obs=obs,
        action=number % 3,
        reward=amount,
        next_obs=jax.tree.map(lambda x: jnp.flip(x + x), obs),
        terminated=number % 4 == 0,
        truncated=number % 5 == 0,
        ratio=abs(amount),
        extras=collections.defaultdict(lambda: amount),
    )
    try:
        return [asked.cumulants(t), asked.discounts(t, 1), asked.chances(obs, t.action)]
    except (TypeError, ValueError, IndexError):  # they read an action or extras of another shape
        return []


def _agree(old: np.ndarray, new: np.ndarray) -> bool:
    if old.shape != new.shape or not old.size:
        return old.shape == new.shape
    return np.allclose(new, old, rtol=_TOLERANCE, atol=_TOLERANCE * np.median(abs(old)))


def _made_up_weights(like: Any) -> jax.Array:
    # A prime period keeps the cosine's argument small, and lines up with no table's rows.
    places = jnp.arange(math.prod(like.shape)).reshape(like.shape) % 251
    return jnp.cos(places).astype(like.dtype)


def _made_up_inputs(generator: np.random.RandomState, like: Any) -> np.ndarray:
    numbers = np.stack([generator.uniform(-scale, scale, like.shape) for scale in _SCALES])
    if like.dtype == bool:
        return numbers > 0
    return (numbers if jnp.issubdtype(like.dtype, jnp.floating) else abs(numbers)).astype(
        like.dtype
    )

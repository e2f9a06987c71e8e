"""Step sizes that suit an approximator."""

import jax
import jax.numpy as jnp

from jaxrl_fa import protocols, vectors
from jaxrl_fa.approximators import Approximator
from jaxrl_fa.envs import playing
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.presets import environments, learners, prediction
from jaxrl_fa.presets.environments import Fields
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.transition import Obs, as_arrays, without_mask

_SAMPLE_STEPS = 1_000


def suited_to(learner: Learner[C, S], env: Env, approximator: Approximator) -> Fields:
    """α = share / xᵀx (9.19), and the fields that follow from it."""
    known, is_control = learners.preset_of(learner), protocols.is_controller(learner)
    if known.error_share is None:
        return {}
    if approximator.is_linear:
        # Steps are smaller where the aim is to settle, not to track a changing policy.
        noise = 1 if is_control and not env.is_continuing else 0.1
        length = max(_squared_length(env, approximator, is_control), 1)
        step_size, optimizer = float(f"{noise * known.error_share / length:.3g}"), {}
    else:
        step_size, optimizer = known.error_share / 300, {"optimizer": "adam"}
    ratios = {"step_size": 1.0, **environments.look_up(known.step_ratios, env.name, {})}
    return {**optimizer, **{name: step_size * ratio for name, ratio in ratios.items()}}


def _squared_length(env: Env, approximator: Approximator, is_control: bool) -> float:
    """xᵀx at a first observation. Dense features may grow from there, so their mean counts too."""
    count = env.num_actions if approximator.candidates is None else len(approximator.candidates)

    @jax.jit
    def measure(key: jax.Array) -> jax.Array:
        first = without_mask(env.reset(key)[1])
        params = approximator.init(key, first, count if is_control else None)

        def features(obs: Obs) -> vectors.Vector:
            return approximator.gradient(
                params, obs, approximator.action(0) if is_control else None
            )

        if isinstance(x := features(first), vectors.Sparse):
            return jnp.square(x.values).sum()
        if isinstance(env, Log):
            seen = as_arrays(env.take(0, _SAMPLE_STEPS).obs)
        else:
            seen = playing.collect(env, key, _SAMPLE_STEPS, prediction.random_policy(env)).obs
        mean = jax.lax.map(lambda obs: jnp.square(features(obs)).sum(), without_mask(seen)).mean()
        return jnp.fmax(jnp.square(x).sum(), mean)

    with POOL.in_use():
        return float(measure(jax.random.key(0)))

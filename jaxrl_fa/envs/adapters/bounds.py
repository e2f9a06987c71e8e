"""Bounds that features can be built on. Those that environments declare are often not."""

from typing import Any

import jax
import numpy as np
from gymnax.environments import bsuite, classic_control, misc, spaces

from jaxrl_fa._config import eager
from jaxrl_fa.envs.adapters import parameters, probing, wrappers
from jaxrl_fa.envs.base import Env

Bounds = tuple[np.ndarray, np.ndarray]

_SLACK = 0.1  # of a dimension's width: noise may stray this far, and features count it as the edge
_UNBOUNDED = 1e30
_STEPS_PLAYED = 1000
_MOST_NUMBERS_PLAYED = 10**7


def usable(adapted: Env, env: Any, params: Any) -> Bounds | None:
    """The box that observations lie in, or None if there is none or they are seen to leave it."""
    *outer, base = wrappers.layers(env)
    usual, is_traced = getattr(env, "default_params", None), eager.is_traced(params)
    bounds = declared(env, params) if outer else _of_base(env, params)
    if outer and _is_same_box(bounds, declared(base, params)):
        inside = _of_base(base, params)
        if inside is not None and _passes_through(env, usual if is_traced else params, inside):
            bounds = inside
        elif not any(hasattr(type(wrapper), "observation_space") for wrapper in outer):
            return None  # the space was only forwarded, and describes other observations
    is_usual = parameters.differences(params, usual) <= {parameters.LIMIT}
    if bounds is None or is_traced or (is_usual and wrappers.is_built_in(env)):
        return bounds
    return bounds if _hold(adapted, env, params, bounds) else None


def declared(env: Any, params: Any) -> Bounds | None:
    """The box of `observation_space`, with infinity where it has the largest float."""
    try:
        with jax.ensure_compile_time_eval():
            space = env.observation_space(params)
    except NotImplementedError:
        return None
    if not isinstance(space, spaces.Box):
        return None
    return of_box(space)


def of_box(space: Any) -> Bounds:
    """Those of a Box of gymnax or Gymnasium."""
    low, high = (np.broadcast_to(x, space.shape).astype(float) for x in (space.low, space.high))
    return np.where(low > -_UNBOUNDED, low, -np.inf), np.where(high < _UNBOUNDED, high, np.inf)


def _of_base(env: Any, params: Any) -> Bounds | None:
    """The declared bounds, or better ones where the declaration is one of gymnax's poor ones."""
    if (box := declared(env, params)) is None:
        return None
    low, high = box
    match next((x for x in type(env).__mro__ if "observation_space" in vars(x)), None):
        case classic_control.CartPole:
            high = np.array([params.x_threshold, 3.0, params.theta_threshold_radians, 3.5])
            low = -high
        case classic_control.MountainCar | classic_control.ContinuousMountainCar:
            low = np.array([params.min_position, -params.max_speed])
            high = np.array([params.goal_position, params.max_speed])
        case misc.BernoulliBandit:
            low[-1], high[-1] = _clock(params, params.min_lim, params.max_lim, params.t_max)
        case misc.GaussianBandit:
            spread = 5 * np.hypot(params.sigma_p, params.sigma_l)
            low[0], high[0] = min(params.mean_mu - spread, 0), max(params.mean_mu + spread, 0)
            low[-1], high[-1] = _clock(params)
        case misc.MetaMaze:
            rewards = 0, params.reward, params.punishment, params.reward + params.punishment
            low[-2], high[-2] = min(rewards), max(rewards)
            low[-1], high[-1] = _clock(params)
        case bsuite.MemoryChain:  # the time left, the number of the bit to recall, and the bits
            low[2:], high[:] = -1, 1
            high[1] = max(env.num_bits - 1, 1)
    return low, high


def _clock(params: Any, first: float = -1, last: float = 1, span: int = 100) -> tuple[float, float]:
    """The range of an observed time. gymnax scales it by a `span` that ignores the time limit."""
    limit = parameters.time_limit(params) or np.inf
    return (first, first + (last - first) * limit / span) if params.normalize_time else (0, limit)


def _is_same_box(a: Bounds | None, b: Bounds | None) -> bool:
    return a is not None and b is not None and np.array_equal(np.ravel(a), np.ravel(b))


def _passes_through(env: Any, params: Any, bounds: Bounds) -> bool:
    """Whether the wrappers leave the corners of a box about where they are."""
    corners = np.reshape(bounds, (2, -1)).clip(-1e6, 1e6)
    shown = probing.run_now(
        lambda key: [wrappers.shown_for(env, params, key, corner) for corner in corners]
    )
    if not all(isinstance(obs, np.ndarray) and obs.size == corners[0].size for obs in shown):
        return False
    moved = abs(np.reshape(shown, corners.shape) - corners)
    return bool((moved <= _SLACK * (corners[1] - corners[0])).all())


def _hold(adapted: Env, env: Any, params: Any, bounds: Bounds) -> bool:
    """Whether random play stays inside a box."""
    low, high = map(np.ravel, bounds)
    steps = min(_STEPS_PLAYED, 1 + _MOST_NUMBERS_PLAYED // low.size)
    sample = env.action_space(params).sample
    seen = probing.run_now(lambda key: probing.random_play(adapted, sample, key, steps)[0])
    if not isinstance(seen, np.ndarray) or seen[0].size != low.size:
        return False
    seen = seen.reshape(steps, -1)
    slack = _SLACK * np.nan_to_num(high - low, posinf=0)
    return not ((seen < low - slack) | (seen > high + slack)).any()

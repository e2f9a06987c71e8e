"""A trained agent's episode as an animation."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib import colormaps
from PIL import Image

from jaxrl_fa import envs
from jaxrl_fa._config import checks
from jaxrl_fa.runner.evaluation import greedy_policy

_SIDE = 336


def save_gif(
    learner: Any,
    state: Any,
    env: Any,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    epsilon: float = 0.0,
    max_steps: int = 2000,
) -> float:
    """Play one episode of Atari or MinAtar, save what the agent saw, and return its score."""
    env = envs.make(env)
    choose = greedy_policy(learner, state, env, epsilon)

    @jax.jit
    def step(key: jax.Array, env_state: Any, obs: jax.Array) -> Any:
        act_key, step_key = jax.random.split(key)
        return env.step(step_key, env_state, choose(act_key, obs))

    keys = jax.random.split(jax.random.key(seed), 1 + checks.count("max_steps", max_steps))
    env_state, obs = env.reset(keys[0])
    frames, score = [_picture(obs)], 0.0
    for key in keys[1:]:
        out = step(key, env_state, obs)
        env_state, obs, score = out.state, out.obs, score + float(out.reward)
        frames.append(_picture(obs))
        if out.terminated or out.truncated:
            break
    frames[0].save(
        Path(path), format="GIF", save_all=True, append_images=frames[1:], duration=70, loop=0
    )
    return score


def _picture(obs: Any) -> Image.Image:
    obs = np.asarray(obs)
    if obs.ndim != 3:
        raise checks.InputError(
            f"a GIF needs observations that are images, not of shape {obs.shape}"
        )
    if obs.dtype == np.uint8:  # a stack of grey frames
        pixels = obs[-1]
    else:  # a channel for each kind of object; the last one present is drawn
        top = ((obs > 0) * np.arange(1, obs.shape[-1] + 1)).max(-1)
        pixels = colormaps["tab10"]((top - 1) % 10, bytes=True)[..., :3] * (top > 0)[..., None]
    zoom = max(_SIDE // len(pixels), 1)
    return Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1))

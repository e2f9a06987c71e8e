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
from jaxrl_fa.envs.base import EnvLike, Outcome
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.protocols import C, Controller, S
from jaxrl_fa.runner.evaluation import Greedy
from jaxrl_fa.runner.loop.memory import in_env

_SIDE = 336


def save_gif(
    learner: Controller[C, S],
    state: S,
    env: EnvLike,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    epsilon: float = 0.0,
    max_steps: int = 2000,
) -> float:
    """Play one greedy episode of Atari or MinAtar, and save what the agent saw.

    Args:
        learner: a control learner. If it has `observe`, it starts with its memory cleared.
        state: the learner's state.
        env: an environment whose observations are images.
        path: the file to write.
        seed: the source of all randomness.
        epsilon: the chance of a random action.
        max_steps: the recording stops here if the episode has not ended.

    Returns:
        The sum of the rewards in the recording.

    Examples:
        >>> import tempfile, jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> class Lamp(fa.envs.Env):
        ...     num_actions, max_steps = 1, 3
        ...     def reset(self, key):
        ...         return (), jax.numpy.ones((2, 2, 1))
        ...     def step(self, key, state, action):
        ...         return fa.envs.Outcome(*self.reset(key), reward=1, terminated=False)
        >>> config, key = q_learning.Config(fa.Linear(fa.features.Identity())), jax.random.key(0)
        >>> state = q_learning.init(config, key, Lamp().reset(key)[1], num_actions=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fa.analysis.save_gif(q_learning, state, Lamp(), f"{folder}/lamp.gif")
        3.0
    """
    env = envs.make(env)
    state = in_env(state)
    greedy = Greedy(learner, state, env, epsilon)

    @jax.jit  # the state is an argument, or its weights would be copied into the program
    def step(
        state: S, memory: Any, key: jax.Array, env_state: Any, obs: jax.Array
    ) -> tuple[Outcome, Any]:
        player, (act_key, step_key) = greedy.player(state), jax.random.split(key)
        action = player.choose(memory, act_key, obs)
        out = env.step(step_key, env_state, action)
        return out, player.remember(memory, obs, action, out)

    keys = jax.random.split(jax.random.key(seed), 1 + checks.count("max_steps", max_steps))
    with POOL.in_use():
        env_state, obs = env.reset(keys[0])
        frames, score, memory = [_picture(obs)], 0.0, greedy.first_memory(state, obs)
        for key in keys[1:]:
            out, memory = step(state, memory, key, env_state, obs)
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
    if obs.dtype == np.uint8:  # a colour picture, or a stack of grey frames
        pixels = obs if obs.shape[-1] == 3 else obs[-1]
    else:  # a channel for each kind of object; the last one present is drawn
        top = ((obs > 0) * np.arange(1, obs.shape[-1] + 1)).max(-1)
        pixels = colormaps["tab10"]((top - 1) % 10, bytes=True)[..., :3] * (top > 0)[..., None]
    zoom = max(_SIDE // len(pixels), 1)
    return Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1))

"""A trained agent's episode as an animation."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jaxrl_fa import _files, envs
from jaxrl_fa._config import checks
from jaxrl_fa.analysis.cameras import Draw, camera_for
from jaxrl_fa.envs.base import EnvLike, Outcome
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.protocols import C, Controller, S
from jaxrl_fa.runner.evaluation import Greedy
from jaxrl_fa.runner.loop.memory import in_env

_SIDE = 336
_TICK = 10  # GIF counts time in hundredths of a second, and viewers slow down a frame of only one


def save_gif(
    learner: Controller[C, S],
    state: S,
    env: EnvLike,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    epsilon: float = 0.0,
    max_steps: int = 2000,
    draw: Draw | None = None,
) -> float:
    """Play one greedy episode and save it as an animation.

    The classic control tasks and PuddleWorld are drawn, and a Gymnasium environment renders itself.
    Where observations are images, as in Atari and MinAtar, the frames are what the agent saw.

    Args:
        learner: a control learner. If it has `observe`, it starts with its memory cleared.
        state: the learner's state.
        env: what `fa.envs.make` returns or accepts.
        path: the file to write. Its folder is made if need be.
        seed: the source of all randomness.
        epsilon: the chance of a random action.
        max_steps: the recording stops here if the episode has not ended.
        draw: your own pictures: a function from an observation, as NumPy arrays, to an array of
            shape (height, width, 3), of integers up to 255 or floats up to 1.

    Returns:
        The sum of the rewards in the recording.

    Raises:
        InputError: the environment cannot be drawn without `draw`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> config = q_learning.Config(fa.Linear(fa.features.Identity()))
        >>> state = q_learning.init(config, jax.random.key(0), jax.numpy.zeros(2), num_actions=3)
        >>> fa.analysis.save_gif(q_learning, state, "MountainCar-v0", "car.gif", max_steps=5)
        -5.0
    """
    env, path = envs.make(env), Path(path)
    if path.is_dir():
        raise checks.InputError(f"{path} is a folder; give the name of the file to write")
    state = in_env(state)
    greedy = Greedy(learner, state, env, epsilon)

    @jax.jit  # the state is an argument, or its weights would be copied into the program
    def step(
        state: S, memory: Any, key: jax.Array, env_state: Any, obs: jax.Array
    ) -> tuple[jax.Array, Outcome, Any]:
        player, (act_key, step_key) = greedy.player(state), jax.random.split(key)
        action = player.choose(memory, act_key, obs)
        out = env.step(step_key, env_state, action)
        return action, out, player.remember(memory, obs, action, out)

    keys = jax.random.split(jax.random.key(seed), 1 + checks.count("max_steps", max_steps))
    with POOL.in_use(), camera_for(env, draw) as camera:
        env_state, obs = env.reset(keys[0])
        frames = [_frame(camera.start(env_state, jax.device_get(obs)))]
        path.parent.mkdir(parents=True, exist_ok=True)
        score, memory = 0.0, greedy.first_memory(state, obs)
        for key in keys[1:]:
            action, out, memory = step(state, memory, key, env_state, obs)
            env_state, obs, score = out.state, out.obs, score + float(out.reward)
            frames.append(_frame(camera.step(*jax.device_get((action, obs)))))
            if frames[-1].size != frames[0].size:
                raise checks.InputError("the pictures of a GIF must all have the same size")
            if out.terminated or out.truncated:
                break
    duration = _TICK * max(round(1000 / camera.rate / _TICK), 2)
    with _files.replacing(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
    return score


def _frame(picture: ArrayLike) -> Image.Image:
    """A picture, enlarged if it is small, with the 256 colours that a GIF allows."""
    pixels = np.asarray(picture)
    if pixels.ndim != 3 or pixels.shape[-1] != 3 or not pixels.size:
        found = None if picture is None else f"one of shape {pixels.shape}"
        raise checks.InputError(
            f"a picture must be an array of shape (height, width, 3), not {found}"
        )
    if pixels.dtype.kind not in "iu":
        pixels = np.round(255 * pixels.astype(float))
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise checks.InputError("a picture must hold integers from 0 to 255 or floats from 0 to 1")
    zoom = max(_SIDE // max(pixels.shape[:2]), 1)
    return Image.fromarray(pixels.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)).quantize()

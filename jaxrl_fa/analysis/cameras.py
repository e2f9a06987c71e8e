"""Where the frames of a recording come from, for each kind of environment."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import gymnasium
import jax
import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.analysis.drawing import DRAWINGS
from jaxrl_fa.envs.adapters import wrappers
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.adapters.gym.env import GymEnv
from jaxrl_fa.envs.adapters.gym.simulator import GymSimulator
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.hosted.messages import SEED
from jaxrl_fa.transition import Obs, without_mask

Draw = Callable[[Obs], ArrayLike]

_USUAL_RATE = 15.0
_ADVICE = "give draw=, a function from an observation to an RGB array"


class Camera(Protocol):
    """Follows one episode, and gives a picture of its start and of each step, `rate` to a second."""

    rate: float

    def start(self, env_state: Any, obs: Obs) -> ArrayLike: ...

    def step(self, action: np.ndarray, obs: Obs) -> ArrayLike: ...


@contextlib.contextmanager
def camera_for(env: Env, draw: Draw | None) -> Iterator[Camera]:
    """The user's drawing, or else Gymnasium's, or else one of ours."""
    if draw is not None:
        if not callable(draw):
            raise checks.InputError(f"draw must be a function of an observation, not {draw!r}")
        yield _Drawn(draw)
    elif isinstance(env, GymEnv):
        with contextlib.closing(_local_copy(env)) as simulator:
            can_render = "rgb_array" in simulator._env.metadata.get("render_modes", ())
            yield (
                _Rendered(env.name, simulator)
                if can_render
                else _of_images(env, "it has no render mode 'rgb_array'")
            )
    else:
        yield _of_task(env)


class _Drawn:
    """Pictures that depend on the observation alone."""

    def __init__(self, draw: Draw, rate: float = _USUAL_RATE) -> None:
        self._draw, self.rate = draw, rate

    def start(self, env_state: Any, obs: Obs) -> ArrayLike:
        return self._draw(obs)

    def step(self, action: np.ndarray, obs: Obs) -> ArrayLike:
        return self._draw(obs)


class _Rendered:
    """Gymnasium's pictures. The episode is played in a worker, so a copy here repeats it."""

    def __init__(self, name: str, simulator: GymSimulator) -> None:
        self._name, self._simulator, self._env = name, simulator, simulator._env
        self._env.unwrapped.render_mode = "rgb_array"
        self.rate: float = self._env.metadata.get("render_fps") or _USUAL_RATE

    def start(self, env_state: Any, obs: Obs) -> ArrayLike:
        return self._render(self._simulator.reset(int(env_state.address[SEED])), obs)

    def step(self, action: np.ndarray, obs: Obs) -> ArrayLike:
        is_numbered = isinstance(self._env.action_space, gymnasium.spaces.Discrete)
        return self._render(self._simulator.step(action.item() if is_numbered else action)[0], obs)

    def _render(self, repeated: list[Any], obs: Obs) -> Any:
        pairs = zip(repeated, jax.tree.leaves(without_mask(obs)), strict=False)
        if not all(np.allclose(*pair, equal_nan=True) for pair in pairs):
            raise _refusal(self._name, "the same seed and actions do not repeat its episode")
        try:
            picture = self._env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise checks.InputError(f"drawing {self._name} needs a package: {error}") from None
        if picture is None:
            raise _refusal(self._name, "render() gave no picture in the mode 'rgb_array'")
        return picture


def _local_copy(env: GymEnv) -> GymSimulator:
    return pickle.loads(env._client.subject.blueprint).build()


def _of_task(env: Env) -> Camera:
    if isinstance(env, GymnaxEnv):
        *outer, task = wrappers.layers(env.gymnax)
        for kind, (draw, rate) in DRAWINGS.items():
            if not isinstance(task, kind):
                continue
            if outer or type(task).get_obs is not kind.get_obs:  # type: ignore[attr-defined]
                return _of_images(env, "a wrapper or a subclass may have changed what it shows")
            return _Drawn(functools.partial(draw, params=env.params), rate)
    return _of_images(env, "it is not one of the classic control tasks")


def _of_images(env: Env, why_no_other: str) -> Camera:
    obs = without_mask(jax.eval_shape(lambda: env.reset(jax.random.key(0))[1]))
    if getattr(obs, "ndim", None) != 3:
        shapes = jax.tree.map(lambda x: x.shape, obs)
        raise _refusal(
            env.name, f"{why_no_other}, and its observations, of shape {shapes}, are not images"
        )
    return _Drawn(_image)


def _image(obs: Obs) -> np.ndarray:
    obs = without_mask(obs)
    if obs.dtype == np.uint8:  # a colour picture, or a stack of grey frames
        return obs if obs.shape[-1] == 3 else np.dstack([obs[-1]] * 3)
    # A channel for each kind of object; the last one present is drawn.
    top = ((obs > 0) * np.arange(1, obs.shape[-1] + 1)).max(-1)
    return colormaps["tab10"]((top - 1) % 10, bytes=True)[..., :3] * (top > 0)[..., None]


def _refusal(name: str, cause: str) -> checks.InputError:
    return checks.InputError(f"cannot draw {name}: {cause}; {_ADVICE}")

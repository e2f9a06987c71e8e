"""Pictures of the classic control tasks, each drawn from an observation and the task's parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnax.environments import classic_control
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from jaxrl_fa.envs.tasks import continuous

_LONGER_SIDE = 480
_OVERSAMPLING = 2  # Pillow does not smooth edges, so pictures are drawn large and then shrunk
_INK, _GROUND, _WATER = "#333333", "#dddddd", "#a6d4f2"
_BODY, _LIMB, _GOAL = "#0072b2", "#e69f00", "#009e73"


class _Canvas:
    """A white picture of a rectangle of the world. Places and sizes are in its units, with y up."""

    def __init__(self, left: float, right: float, bottom: float, top: float) -> None:
        size = np.array([right - left, top - bottom], float)
        self._corner = np.array([left, top], float)
        self._scale = _OVERSAMPLING * _LONGER_SIDE / size.max()
        width, height = (size * self._scale).round().astype(int).tolist()
        self._image = Image.new("RGB", (width, height), "white")
        self._pen = ImageDraw.Draw(self._image)

    def polygon(self, corners: ArrayLike, colour: str) -> None:
        self._pen.polygon(self._on_image(corners), colour)

    def disc(self, centre: ArrayLike, radius: float, colour: str) -> None:
        self._pen.circle(self._on_image(centre), radius * self._scale, colour)

    def rod(self, start: ArrayLike, end: ArrayLike, width: float, colour: str) -> None:
        """A line with round ends."""
        self._pen.line(self._on_image(np.array([start, end])), colour, round(width * self._scale))
        for centre in start, end:
            self.disc(centre, width / 2, colour)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._image.reduce(_OVERSAMPLING))

    def _on_image(self, points: ArrayLike) -> list[float]:
        return ((np.asarray(points) - self._corner) * [self._scale, -self._scale]).ravel().tolist()


def _box(left: float, right: float, bottom: float, top: float) -> np.ndarray:
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])


def _cart_pole(obs: np.ndarray, params: Any) -> np.ndarray:
    x, _, angle, _ = obs
    edge, pole = params.x_threshold, 2 * params.length  # gymnax's length is half the pole's
    canvas = _Canvas(-edge - 0.5, edge + 0.5, -0.5, pole + 0.7)
    canvas.polygon(_box(-edge, edge, -0.1, 0), _GROUND)
    canvas.polygon(_box(x - 0.3, x + 0.3, 0, 0.3), _BODY)
    hinge = np.array([x, 0.25])
    canvas.rod(hinge, hinge + pole * np.array([np.sin(angle), np.cos(angle)]), 0.09, _LIMB)
    canvas.disc(hinge, 0.035, _INK)
    return canvas.pixels()


def _mountain_car(obs: np.ndarray, params: Any) -> np.ndarray:
    def road(x: Any) -> np.ndarray:
        return np.stack([x, 0.45 * np.sin(3 * x)], axis=-1)

    left, right, bottom = params.min_position - 0.15, params.max_position + 0.15, -0.55
    canvas = _Canvas(left, right, bottom, 0.75)
    canvas.polygon([*road(np.linspace(left, right, 100)), [right, bottom], [left, bottom]], _GROUND)
    flag = road(params.goal_position)
    canvas.rod(flag, flag + np.array([0, 0.22]), 0.01, _INK)
    canvas.polygon(flag + np.array([[0, 0.22], [0.11, 0.18], [0, 0.14]]), _GOAL)

    slope = np.arctan(0.45 * 3 * np.cos(3 * obs[0]))
    tilt = np.array([[np.cos(slope), np.sin(slope)], [-np.sin(slope), np.cos(slope)]])
    canvas.polygon(road(obs[0]) + _box(-0.08, 0.08, 0.03, 0.1) @ tilt, _BODY)
    for axle in -0.045, 0.045:
        canvas.disc(road(obs[0]) + np.array([axle, 0.025]) @ tilt, 0.025, _INK)
    return canvas.pixels()


def _acrobot(obs: np.ndarray, params: Any) -> np.ndarray:
    # The first angle is from straight down, and the second from the first link.
    angles = np.arctan2(obs[[1, 3]], obs[[0, 2]]).cumsum()
    lengths = np.array([params.link_length_1, params.link_length_2])
    elbow, tip = (lengths * [np.sin(angles), -np.cos(angles)]).T.cumsum(axis=0)
    reach = 1.1 * lengths.sum()
    canvas = _Canvas(-reach, reach, -reach, reach)
    if lengths[0] == lengths[1]:  # the goal is a rule on the angles, and only then a height
        canvas.rod([-reach, lengths[0]], [reach, lengths[0]], 0.01 * reach, _GOAL)
    for start, end, colour in (np.zeros(2), elbow, _BODY), (elbow, tip, _LIMB):
        canvas.rod(start, end, 0.08 * reach, colour)
        canvas.disc(start, 0.025 * reach, _INK)
    return canvas.pixels()


def _pendulum(obs: np.ndarray, params: Any) -> np.ndarray:
    cos, sin, _ = obs  # of the angle from straight up
    reach = 1.2 * max(params.l, 1)
    canvas = _Canvas(-reach, reach, -reach, reach)
    canvas.rod([0, 0], [0, params.l], 0.01 * reach, _GOAL)
    canvas.rod([0, 0], [-params.l * sin, params.l * cos], 0.1 * reach, _LIMB)
    canvas.disc([0, 0], 0.03 * reach, _INK)
    return canvas.pixels()


def _puddle_world(obs: np.ndarray, params: Any) -> np.ndarray:
    canvas = _Canvas(-0.03, 1.03, -0.03, 1.03)
    canvas.polygon(_box(0, 1, 0, 1), _GROUND)
    for start, end in continuous._PUDDLES:
        canvas.rod(start, end, 0.2, _WATER)
    canvas.polygon([[0.9, 1.0], [1.0, 1.0], [1.0, 0.9]], _GOAL)
    canvas.disc(obs, 0.02, _INK)
    return canvas.pixels()


DRAWINGS: dict[type, tuple[Callable[..., np.ndarray], float]] = {
    classic_control.CartPole: (_cart_pole, 50),
    classic_control.MountainCar: (_mountain_car, 30),
    classic_control.ContinuousMountainCar: (_mountain_car, 30),
    classic_control.Acrobot: (_acrobot, 10),
    classic_control.Pendulum: (_pendulum, 20),
    continuous.PuddleWorld: (_puddle_world, 10),
}
"""For each class of task, how to draw it and how many steps to show in a second."""

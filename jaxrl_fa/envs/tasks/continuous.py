"""Two-dimensional tasks with continuous states."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.environments.classic_control import mountain_car

from jaxrl_fa._numerics import randomness

_MOVES = 0.05 * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
# Each puddle is all that lies within 0.1 of a line, here given by its two ends.
_PUDDLES = np.array([[[0.1, 0.75], [0.45, 0.75]], [[0.45, 0.4], [0.45, 0.8]]])


@struct.dataclass
class PuddleState(environment.EnvState):
    position: jax.Array


@struct.dataclass
class PuddleParams(environment.EnvParams):
    noise: float = 0.01
    max_steps_in_episode: int = 1000


class PuddleWorld(environment.Environment):
    """Boyan and Moore's (1995) puddle world, as in Sutton (1996).

    From a random point of the unit square, move 0.05 left, right, down or up, with Gaussian noise,
    until x + y ≥ 1.9. A step costs 1, and 400 times the distance that it ends inside each puddle.
    """

    @property
    def default_params(self) -> PuddleParams:
        return PuddleParams()

    @property
    def num_actions(self) -> int:
        return 4

    def action_space(self, params: PuddleParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(4)

    def observation_space(self, params: PuddleParams | None = None) -> spaces.Box:
        return spaces.Box(0.0, 1.0, (2,))

    def reset_env(self, key: jax.Array, params: PuddleParams) -> tuple[jax.Array, PuddleState]:
        # One draw in 200 lands in the goal, so all five do once in 3 × 10¹¹ episodes.
        draws = randomness.to_uniform(randomness.bits(key, 10)).reshape(5, 2)
        position = functools.reduce(lambda a, b: jnp.where(a.sum() < 1.9, a, b), draws)
        return position, PuddleState(time=jnp.int32(0), position=position)

    def step_env(
        self, key: jax.Array, state: PuddleState, action: jax.Array, params: PuddleParams
    ) -> tuple[Any, ...]:
        uniform = randomness.to_uniform(randomness.bits(key, 2)) + 2.0**-25
        noise = (
            params.noise
            * jnp.sqrt(2.0)
            * jax.lax.erf_inv(jnp.minimum(2 * uniform - 1, 1 - 2.0**-24))
        )
        position = jnp.clip(state.position + jnp.asarray(_MOVES)[action] + noise, 0, 1)
        nearest = jnp.clip(position, _PUDDLES[:, 0], _PUDDLES[:, 1])  # the lines run along the axes
        depth = jnp.maximum(0, 0.1 - jnp.linalg.norm(position - nearest, axis=1))
        state = PuddleState(time=state.time + 1, position=position)
        return position, state, -1 - 400 * depth.sum(), self.is_terminated(state, params), {}

    def is_terminated(self, state: PuddleState, params: PuddleParams) -> jax.Array:
        return state.position.sum() >= 1.9

    def get_obs(
        self, state: PuddleState, params: PuddleParams | None = None, key: jax.Array | None = None
    ) -> jax.Array:
        return state.position


class MountainCarExploringStarts(mountain_car.MountainCar):
    """Mountain car from any position and velocity: with a short time limit, a source of random data."""

    @property
    def name(self) -> str:
        return "MountainCarExploringStarts"

    def reset_env(
        self, key: jax.Array, params: mountain_car.EnvParams
    ) -> tuple[jax.Array, mountain_car.EnvState]:
        low = jnp.array([params.min_position, -params.max_speed])
        high = jnp.array([params.goal_position, params.max_speed])
        obs = jax.random.uniform(key, (2,), minval=low, maxval=high)
        return obs, mountain_car.EnvState(position=obs[0], velocity=obs[1], time=0)

"""What the runner needs of an environment."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.transition import Obs


class Outcome(NamedTuple):
    """What an action led to. `obs` is the true successor, also at the end of an episode.

    `lost_life` is a terminal state for the learner in a game that goes on, and is scored, whole.
    """

    state: Any
    obs: Obs
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    lost_life: jax.Array | bool = False


class Env(abc.ABC):
    """An environment together with its parameters, as pure functions. `fa.envs.make` builds one.

    Attributes:
        name: what results call it.
        num_actions: None if actions are continuous.
        max_steps: the time limit, or None.
        is_continuing: whether it is known never to terminate.
        resets_itself: whether `step` has already begun the next episode when it reports an end.
        protocol: every choice that changes what a score means. Results record it.
    """

    name: str
    num_actions: int | None
    max_steps: int | None
    protocol: dict[str, Any]
    is_continuing: bool = False
    resets_itself: bool = False
    bounds: tuple[np.ndarray, np.ndarray] | None = None

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        """The state and observation that a run starts from."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        """Take one action. After an episode's end, call `restart`."""

    def restart(self, key: jax.Array, state: Any) -> tuple[Any, Obs]:
        """The state and observation that the next episode starts from."""
        return self.reset(key)

    def past_time_limit(self) -> "Env":
        """An environment with the same states, in which `step` can go on after the time limit."""
        return self

    @property
    def low(self) -> tuple[float, ...]:
        """The lowest value of each dimension of the observation, for building features."""
        return self._bound(0)

    @property
    def high(self) -> tuple[float, ...]:
        """The highest value of each dimension of the observation, for building features."""
        return self._bound(1)

    def _bound(self, side: int) -> tuple[float, ...]:
        if self.bounds is None:
            raise checks.InputError(
                f"the observations of {self.name} do not lie in a box that its observation_space "
                "declares; declare the true one there, or give the features bounds of your own"
            )
        return tuple(np.ravel(self.bounds[side]).astype(float).tolist())

    def __repr__(self) -> str:
        return f"<Env {self.name}, max_steps={self.max_steps}>"


class GymnaxLike(Protocol):
    """A gymnax environment, or a wrapper around one."""

    @property
    def step(self) -> Callable[..., tuple[Any, ...]]: ...


EnvLike: TypeAlias = Env | GymnaxLike | str
"""What `fa.envs.make` returns or accepts."""

"""What the runner needs of an environment."""

import abc
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.transition import Obs, Transition

State = TypeVar("State")

MOST_ACTIONS = 2**16
"""The most combinations that an action of several parts may have, since each is numbered."""


class Outcome(NamedTuple, Generic[State]):
    """What an action led to. Python numbers will do for any field.

    Attributes:
        state: the environment's next state.
        obs: S′, the true successor, also at the end of an episode.
        reward: R.
        terminated: S′ is terminal, so its value is 0.
        truncated: the episode is cut short at S′, whose value still counts. `Env.max_steps` sets
            this for you.
        lost_life: S′ is terminal for the learner, in a game that goes on and is scored whole.
        discount: from 0 to 1, a factor on γ for this step. It becomes `Transition.discount`.
        extras: arrays by name, which become `Transition.extras`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> outcome = fa.envs.Outcome(state=3, obs=3, reward=-1.0, terminated=False, discount=0.5)
        >>> outcome.truncated, outcome.discount
        (False, 0.5)
    """

    state: State
    obs: Obs
    reward: jax.Array | float
    terminated: jax.Array | bool
    truncated: jax.Array | bool = False
    lost_life: jax.Array | bool = False
    discount: jax.Array | float | None = None
    extras: Mapping[str, jax.Array | float] | None = None


class MadeFrom(NamedTuple):
    """What `make` was given. An option that follows a schedule is in `options` at its first value."""

    source: Any
    options: Mapping[str, Any]
    schedules: Mapping[str, Any]


class Env(abc.ABC, Generic[State]):
    """An environment together with its parameters, as pure functions that JAX can trace.

    `fa.envs.make` builds one. For a simulator of your own, subclass this with `num_actions`,
    `reset` and `step`, and give an instance wherever an environment is asked for.

    Attributes:
        num_actions: actions are 0 to `num_actions` − 1; None if they are continuous.
        max_steps: episodes are truncated after this many steps; by default, never.
        protocol: every choice that changes what a score means, which results record. By default,
            `max_steps` and the attributes of the instance that are numbers or text.
        bounds: the lowest and the highest observation, if they are known.
        num_states: if observations are the numbers 0 to `num_states` − 1, that count.
        is_continuing: whether it is known never to terminate.
        resets_itself: whether `step` has already begun the next episode when it reports an end.
        made_from: `fa.envs.make` sets this, so that a sweep can build it again with other options.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> class Count(fa.envs.Env):
        ...     num_actions, max_steps = 1, 3
        ...     def reset(self, key):
        ...         return 0, 0
        ...     def step(self, key, n, action):
        ...         return fa.envs.Outcome(n + 1, n + 1, reward=1.0, terminated=False)
        >>> fa.collect(Count(), jax.random.key(0), 5).obs.tolist()
        [0, 1, 2, 0, 1]
    """

    num_actions: int | None
    max_steps: int | None = None
    protocol: Mapping[str, Any] = types.MappingProxyType({})
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    num_states: int | None = None
    is_continuing: bool = False
    resets_itself: bool = False
    made_from: MadeFrom | None = None

    @functools.cached_property
    def name(self) -> str:
        """What results call it; by default, the name of its class."""
        return type(self).__name__

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> tuple[State, Obs]:
        """The state and observation that a run starts from."""

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, action: jax.Array) -> Outcome[State]:
        """Take one action. After an episode's end, call `restart`."""

    def restart(self, key: jax.Array, state: State) -> tuple[State, Obs]:
        """The state and observation that the next episode starts from; by default, a reset."""
        return self.reset(key)

    def past_time_limit(self) -> "Env[State]":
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
                "declares; declare the true one there (in a subclass of Env, as `bounds`), or give "
                "the features bounds of your own"
            )
        return tuple(np.ravel(self.bounds[side]).astype(float).tolist())

    def __repr__(self) -> str:
        return f"<Env {self.name}, max_steps={self.max_steps}>"


class GymnaxLike(Protocol):
    """An environment of gymnax, Gymnasium or another package, or a wrapper around one."""

    @property
    def step(self) -> Callable[..., object]: ...


EnvLike: TypeAlias = (
    Env | GymnaxLike | tuple[GymnaxLike, object] | Callable[..., object] | Transition | str
)
"""What `fa.envs.make` returns or accepts."""

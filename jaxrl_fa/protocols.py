"""What a learner is."""

from collections.abc import Callable
from typing import Concatenate, Protocol, TypeGuard, TypeVar

import jax

from jaxrl_fa.transition import Obs, Transition

C = TypeVar("C")
C_contra = TypeVar("C_contra", contravariant=True)
S = TypeVar("S")


class Learner(Protocol[C_contra, S]):
    """Pure functions over a config and a state. A module with these functions is one.

    The state is one immutable pytree whose structure, shapes and types never change. These members
    are optional:

    - `observe(state, transition) -> state` advances an agent's memory without learning. Evaluation
      calls it in place of `update`. It must clear the memory when `transition.done`.
    - `name` is what results call the learner; by default, the name of its module or class.
    - `is_batch` says that `update` takes a whole data set.
    - `is_continuing` says that it learns the average reward, which sweeps then report.

    The config's `needs` lists the optional fields of `Transition` that `update` reads.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> def first_value(learner: fa.Learner, config) -> float:
        ...     return float(learner.predict(learner.init(config, jax.random.key(0), 0), 0))
        >>> first_value(td0, td0.Config(fa.Linear(fa.features.OneHot(2), initial=5)))
        5.0
    """

    @property
    def init(self) -> Callable[Concatenate[C_contra, jax.Array, Obs, ...], S]:
        """`init(config, key, obs)` gives the first state. A controller's also takes `num_actions`."""

    @property
    def update(self) -> Callable[[S, Transition], S]:
        """`update(state, transition)` gives the state after learning from the transition."""

    @property
    def predict(self) -> Callable[[S, Obs], jax.Array]:
        """`predict(state, obs)` gives v̂(obs), or for a controller the vector q̂(obs, ·)."""


class Controller(Learner[C_contra, S], Protocol[C_contra, S]):
    """A learner that chooses its own actions.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> learner: fa.Controller = sarsa
        >>> config = sarsa.Config(fa.Linear(fa.features.Identity()))
        >>> learner.predict(fa.train(learner, config, "CartPole-v1", steps=10), [0, 0, 0, 0.0]).shape
        (2,)
    """

    @property
    def act(self) -> Callable[[S, jax.Array, Obs], jax.Array]:
        """`act(state, key, obs)` gives the action to take, exploration included."""


def is_controller(learner: Learner[C, S]) -> TypeGuard[Controller[C, S]]:
    """Whether a learner chooses its own actions."""
    return hasattr(learner, "act")


def is_batch(learner: Learner[C, S]) -> bool:
    """Whether a learner's `update` takes a whole data set."""
    return getattr(learner, "is_batch", False)


def is_continuing(learner: Learner[C, S]) -> bool:
    """Whether a learner is for tasks without episodes."""
    return getattr(learner, "is_continuing", False)


def name_of(learner: Learner[C, S]) -> str:
    """What results call a learner."""
    name = getattr(learner, "name", None) or getattr(learner, "__name__", type(learner).__name__)
    return str(name).removeprefix("jaxrl_fa.")

"""Making a learner from an update rule."""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeVar

import jax

from jaxrl_fa._config import checks
from jaxrl_fa.learner import interface
from jaxrl_fa.learner.state import State
from jaxrl_fa.transition import Obs, Transition

S = TypeVar("S")


@dataclasses.dataclass(frozen=True)
class ForPrediction(Generic[S]):
    """A learner of state values, made from its rule.

    Attributes:
        name: what results call it.
        update: the rule, under `update_rule`.
        init: gives the first state; by default a `State`, which holds only the weights.
        predict: by default, the approximator's values.
        Config: the class of its config, which presets, study files and the command line need.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> @fa.learner.update_rule
        ... def update(state, t):
        ...     return state.ascend(t.reward - state.value(t.obs), state.gradient(t.obs))
        >>> rewards = fa.learner.ForPrediction("mean reward", update)
        >>> config = fa.learner.GradientConfig(fa.Linear(fa.features.OneHot(2)), step_size=0.5)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=1, terminated=False, truncated=False)
        >>> float(rewards.predict(rewards.update(rewards.init(config, jax.random.key(0), 0), step), 0))
        2.0
    """

    name: str
    update: Callable[[S, Transition], S]
    init: Callable[..., S] = State.create  # type: ignore[assignment]
    predict: Callable[[S, Obs], jax.Array] = interface.predict  # type: ignore[assignment]
    Config: type | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise checks.InputError(f"a learner's name comes first, and is text, not {self.name!r}")


@dataclasses.dataclass(frozen=True)
class ForControl(ForPrediction[S]):
    """A controller, made from its rule. It has the fields of `ForPrediction`, and two more.

    Attributes:
        act: by default, the config's exploration.
        observe: for an agent with memory, advances it without learning.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> mine = fa.learner.ForControl("mine", q_learning.update)
        >>> config = q_learning.Config(fa.Linear(fa.features.OneHot(2)))
        >>> mine.predict(mine.init(config, jax.random.key(0), 0, num_actions=2), 0).tolist()
        [0.0, 0.0]
    """

    act: Callable[[S, jax.Array, Obs], jax.Array] = interface.act  # type: ignore[assignment]
    observe: Callable[[S, Transition], S] | None = None

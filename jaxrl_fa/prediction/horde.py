"""Horde (Sutton et al. 2011): many predictions, each with its own learner, from one stream."""

import sys
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner, protocols
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa.approximators import Approximator
from jaxrl_fa.learner import interface, reading
from jaxrl_fa.learner.config import Config as EachConfig
from jaxrl_fa.questions import Question, Questions
from jaxrl_fa.questions import check as check_questions
from jaxrl_fa.transition import PROBABILITY, Obs, Transition, as_arrays

__all__ = ["Config", "Question", "State", "init", "predict", "update"]


def _check_each(name: str, value: Any) -> learner.Config:
    if not isinstance(value, learner.Config) or "action" in value.needs:
        raise checks.InputError(
            f"{name} must be the config of a prediction learner, such as "
            f"td_lambda.Config(approximator), not a {type(value).__module__}.{type(value).__name__}"
        )
    return value


class Config(Settings):
    """Settings of a horde.

    Attributes:
        each: the config of the prediction learner that answers each question. A grid reaches its
            fields as in "each.step_size".
        questions: an `fa.Question`, or a list of them.
        learner: the learner that takes `each`. By default, the module that defines its class.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import horde, td0
        >>> each = td0.Config(fa.Linear(fa.features.OneHot(1), initial=10), step_size=1)
        >>> config = horde.Config(each, [fa.Question(discount=[0, 0.5]), fa.Question(lambda t: -1, 0)])
        >>> state = horde.init(config, jax.random.key(0), obs=0)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=0, terminated=False, truncated=False)
        >>> horde.predict(horde.update(state, step), 0).tolist()
        [4.0, 9.0, -1.0]
    """

    refuses: ClassVar[tuple[str, ...]] = ()
    batch_shape: ClassVar[tuple[int, ...]] = ()

    each: Annotated[EachConfig, _check_each, LEAF]
    questions: Annotated[Question | list[Question] | tuple[Question, ...], check_questions]
    learner: Any = None

    def check(self) -> None:
        if self.each.batch_shape or protocols.is_controller(self.demon):
            raise checks.InputError("a horde needs a prediction learner with one environment")

    @property
    def demon(self) -> Any:
        """The learner of each question."""
        module = sys.modules[type(self.each).__module__]
        if self.learner is None and not (
            getattr(module, "Config", None) is type(self.each) and hasattr(module, "update")
        ):
            raise checks.InputError(
                f"say which learner takes a {type(self.each).__name__}: learner="
            )
        return self.learner or module

    @property
    def needs(self) -> tuple[str, ...]:
        """What the learner needs, but for a ratio that every question's own policy gives."""
        return () if self.asked.have("policy").all() else self.each.needs

    @property
    def asked(self) -> Questions:
        """The questions, one after another."""
        return Questions.of(self.questions)

    @property
    def approximator(self) -> Approximator:
        return self.each.approximator

    @property
    def gamma(self) -> float:
        return self.each.gamma


class State(learner.BaseState[Any]):
    """Adds `demons`: the learners' states, whose arrays have a last axis for the questions."""

    demons: Any

    @property
    def params(self) -> Any:
        """The weights, with a last axis for the questions."""
        return jax.vmap(lambda demon: self.whole(demon).params, -1, -1)(self.demons)

    @property
    def takes_discount(self) -> bool:
        return True

    def values(self, obs: Obs) -> jax.Array:
        return predict(self, obs)

    def step_sizes(self) -> Any:
        """Those of each weight and question, for a learner that learns them."""
        return jax.vmap(lambda demon: self.whole(demon).step_sizes(), -1, -1)(self.demons)

    def whole(self, demon: Any) -> Any:
        """One demon's state, with the config and the clock that they all share."""
        return demon.replace(config=_for_demons(self.config.each), step=self.step)

    def read(self, transition: Transition) -> Transition:
        """The transition as arrays. It keeps the action, which questions may read."""
        has_probability = PROBABILITY in (transition.extras or ())
        if self.config.asked.have("policy").any() and (
            transition.action is None or not has_probability
        ):
            raise checks.InputError(
                "a question with its own policy needs Transition.action, and the chance that the "
                f"behaviour gave that action as extras[{PROBABILITY!r}]"
            )
        action = None if transition.action is None else jnp.asarray(transition.action)
        return super().read(transition).replace(action=action)

    def faults(self, transition: Transition) -> dict[str, jax.Array]:
        t, asked = self.read(transition), self.config.asked
        found = super().faults(transition) | asked.faults(t, self.config.gamma)
        if asked.have("policy").any():
            found[reading.BAD_PROBABILITY] = reading.is_bad_probability(_probability(t))
        return found

    def own_faults(self) -> dict[str, jax.Array]:
        found = jax.vmap(lambda demon: self.whole(demon).own_faults(), -1)(self.demons)
        return {fault: x.any() for fault, x in found.items()}

    def cut_episode(self) -> Self:
        def cut(demon: Any) -> Any:
            return _own_part(self.whole(demon).cut_episode())

        return self.replace(demons=xla.map_in_place(cut, self.demons))


def init(config: Config, key: jax.Array, obs: Obs) -> State:
    """The first state. Each demon starts as its learner would from this key."""
    first = config.demon.init(_for_demons(config.each), key, obs)
    if not isinstance(first, learner.BaseState):
        raise checks.InputError("a horde needs a learner whose state extends fa.learner.BaseState")
    demons = jax.vmap(lambda: _own_part(first), out_axes=-1, axis_size=config.asked.count)()
    config = as_arrays(
        config.replace(each=config.each.replace(approximator=first.config.approximator))
    )
    return State(config, first.step, None, demons, obs_shapes=first.obs_shapes)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Each demon learns from the transition with its own C for R, its own γ, and ρ = π(A|S) / b(A|S)."""
    config, t, asked = state.config, transition, state.config.asked
    ratios = jnp.full(asked.count, t.ratio)
    if (has_policy := asked.have("policy")).any():
        ratios = jnp.where(has_policy, asked.chances(t.obs, t.action) / _probability(t), ratios)
    shared = reading.with_kept_extras(config.each, t)

    def learn(demon: Any, cumulant: jax.Array, discount: jax.Array, ratio: jax.Array) -> Any:
        demon, own = (
            state.whole(demon),
            shared.replace(reward=cumulant, discount=discount, ratio=ratio),
        )
        with interface.checked_by_caller(demon, own):
            return _own_part(config.demon.update(demon, own))

    signals = asked.cumulants(t), asked.discounts(t, config.gamma), ratios
    return state.replace(demons=xla.map_in_place(learn, state.demons, *signals))


@interface.raising
def _predict(state: State, obs: Obs) -> tuple[jax.Array, dict[str, jax.Array]]:
    def answer(demon: Any) -> jax.Array:
        return state.config.demon.predict(state.whole(demon), obs)

    obs = as_arrays(obs)
    faults = interface.over(
        reading.batch_of(state.obs_shapes, obs), state.config.approximator.faults
    )
    return xla.map_last(answer, state.demons), faults(obs)


def predict(state: State, obs: Obs) -> jax.Array:
    """The answer to each question, along a last axis."""
    return _predict(state, obs)


def _for_demons(each: Any) -> Any:
    """The config with γ = 1, since each question's γ comes as the transition's discount."""
    keeps = {"variable_discount": True} if isinstance(each, learner.BufferConfig) else {}
    return each.replace(gamma=jnp.ones(()), **keeps)


def _own_part(demon: Any) -> Any:
    return demon.replace(config=None, step=None)


def _probability(t: Transition) -> jax.Array:
    return (t.extras or {})[PROBABILITY]

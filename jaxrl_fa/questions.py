"""General value functions: what to sum, how to discount it, and under which policy."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Constant, Settings
from jaxrl_fa.transition import Obs, Transition, row_for

Signal = Callable[[Transition], ArrayLike]
Numbers = ArrayLike | list[Any] | tuple[Any, ...] | Constant


def _function_or(check: checks.Check) -> checks.Check:
    def check_either(name: str, value: Any) -> Any:
        if value is None or isinstance(value, Constant):
            return value
        return checks.function(name, value) if callable(value) else Constant(check(name, value))

    return check_either


def _discounts(name: str, value: Any) -> np.ndarray:
    return np.array(checks.each(checks.fraction)(name, value))


def _policy(name: str, value: Any) -> np.ndarray:
    if isinstance(value, str) or np.ndim(value) > 2:
        raise checks.InputError(
            f"a question's {name} must be an action, probabilities or a function, not {value!r}"
        )
    return (
        checks.probabilities(name, value) if np.ndim(value) else np.array(checks.whole(name, value))
    )


class Question(Settings):
    """From this state on, under `policy`, what will the discounted sum of `cumulant` be?

        v(s) = E[C₁ + γ₁ C₂ + γ₁ γ₂ C₃ + … | S₀ = s]

    The sum stops where an episode terminates, and the environment's own discount multiplies γ.
    One `Question` can stand for many, which is how thousands stay quick to compile.

    Attributes:
        cumulant: C, a function of the `Transition`. By default it is the reward.
        discount: γ: a number, a list of them, or a function of the `Transition`. By default it is
            the learner's `gamma`.
        policy: an action; probabilities, as a vector or a row for each state; or a function from an
            observation to an action or to probabilities. By default it is the sweep's `policy`.
        count: how many questions this is. The cumulant and the discount may then give a vector of
            that length, and a policy function a row for each. By default, one for each discount.

    Examples:
        >>> import jaxrl_fa as fa
        >>> steps_left = fa.Question(cumulant=lambda t: 1, discount=1)
        >>> sensors = fa.Question(cumulant=lambda t: t.next_obs, discount=0.9, policy=0, count=4)
        >>> fa.Question(discount=[0.5, 0.9, 0.99]).size
        3

    References:
        Sutton et al., Horde: A Scalable Real-time Architecture for Learning Knowledge from
        Unsupervised Sensorimotor Interaction (2011).
    """

    cumulant: Annotated[Signal | None, checks.optional(checks.function)] = None
    discount: Annotated[Signal | Numbers | None, _function_or(_discounts)] = None
    policy: Annotated[Callable[[Obs], ArrayLike] | Numbers | None, _function_or(_policy)] = None
    count: Annotated[int | None, checks.optional(checks.count)] = None

    def check(self) -> None:
        if not self._listed or self._listed not in (1, self.size):
            raise checks.InputError(
                f"a question has {self._listed} discounts, but count={self.count}"
            )
        if callable(self.policy) and checks.required_arguments(self.policy) > 1:
            raise checks.InputError(
                "a question's policy must be a function of the observation alone"
            )

    @property
    def size(self) -> int:
        """How many questions this is."""
        return self.count or self._listed

    @property
    def _listed(self) -> int:
        return len(self.discount.array) if isinstance(self.discount, Constant) else 1


def check(name: str, value: Any) -> tuple[Question, ...]:
    """The check for one question or several."""
    questions = tuple(value) if isinstance(value, Iterable) else (value,)
    if not questions or not all(isinstance(each, Question) for each in questions):
        raise checks.InputError(f"{name} must be an fa.Question or a list of them, not {value!r}")
    return questions


@dataclasses.dataclass(frozen=True)
class Questions:
    """Some questions in a row. Each method gives an entry for each, and calls no function twice."""

    each: tuple[Question, ...]

    @classmethod
    def of(cls, questions: Any) -> "Questions":
        """From one question or several."""
        return cls(check("questions", questions))

    @functools.cached_property
    def count(self) -> int:
        return sum(question.size for question in self.each)

    def have(self, field: str) -> np.ndarray:
        """Which have their own cumulant, discount or policy."""
        given = [getattr(question, field) is not None for question in self.each]
        return np.repeat(given, [question.size for question in self.each])

    def cumulants(self, t: Transition) -> jax.Array:
        """C."""
        return self._collect("cumulant", lambda f: t.reward if f is None else f(t))

    def discounts(self, t: Transition, gamma: ArrayLike) -> jax.Array:
        """γ, times the transition's own discount."""

        def discount(given: Any) -> Any:
            return gamma if given is None else given(t) if callable(given) else given.array

        return self._collect("discount", discount) * (1 if t.discount is None else t.discount)

    def chances(self, obs: Obs, action: jax.Array) -> jax.Array:
        """π(action | obs). It is 1 without a policy, and NaN for one that makes no sense."""
        return self._collect("policy", lambda p: 1.0 if p is None else _chance(p, obs, action))

    def faults(self, t: Transition, gamma: ArrayLike) -> dict[str, jax.Array]:
        """What can be wrong with the questions' functions at a transition, and whether it is."""
        discounts = self.discounts(t, gamma)
        found = {
            "a question's cumulant is a NaN or an infinity": ~jnp.isfinite(self.cumulants(t)).all(),
            "a question's discount is not from 0 to 1": ~(
                (discounts >= 0) & (discounts <= 1)
            ).all(),
        }
        if self.have("policy").any():
            found[BAD_POLICY] = jnp.isnan(self.chances(t.obs, t.action)).any()
        return found

    def policy_faults(self, obs: Obs, is_possible: jax.Array) -> dict[str, jax.Array]:
        """What can be wrong with the policies at `obs`, given which actions the behaviour can take."""
        pi = jax.vmap(self.chances, (None, 0))(obs, jnp.arange(len(is_possible)))
        pi = pi[:, self.have("policy")]
        return {
            BAD_POLICY: ~(abs(pi.sum(0) - 1) < 1e-4).all(),
            "the behaviour never takes an action that a question's policy takes": (
                (pi > 0) & ~is_possible[:, None]
            ).any(),
        }

    def first_with_same_policy(self, obs: Obs) -> np.ndarray:
        """For each question, the number of the first that was given the same policy."""
        _, places = self._distinct("policy", lambda p: 1.0 if p is None else _chance(p, obs, 0))
        _, firsts, groups = np.unique(places, return_index=True, return_inverse=True)
        return firsts[groups]

    def _collect(self, field: str, evaluate: Callable[[Any], Any]) -> jax.Array:
        values, places = self._distinct(field, evaluate)
        if all(isinstance(value, np.ndarray) for value in values):
            return jnp.asarray(np.concatenate(values)[places], float)
        return jnp.concatenate(values, dtype=float)[places]

    def _distinct(self, field: str, evaluate: Callable[[Any], Any]) -> tuple[list[Any], np.ndarray]:
        """The values of each distinct setting of a field, and each question's place among them."""
        values, places, size = [], [], 0
        found: dict[Any, np.ndarray] = {}
        for question in self.each:
            if (given := getattr(question, field)) not in found:
                value = evaluate(given)
                value = value if isinstance(value, np.ndarray) else jnp.asarray(value, float)
                values.append(value.ravel())
                found[given], size = size + np.arange(value.size), size + value.size
            if len(found[given]) not in (1, question.size):
                raise checks.InputError(
                    f"a question's {field} gives {len(found[given])} values, but its count is "
                    f"{question.size}; to ask for them all, give count={len(found[given])}"
                )
            places.append(np.broadcast_to(found[given], question.size))
        return values, np.concatenate(places)


BAD_POLICY = (
    "a question's policy gave an unknown action, or probabilities that are negative or do not sum "
    "to 1 over the actions"
)


def _chance(policy: Any, obs: Obs, action: ArrayLike) -> jax.Array:
    answer = jnp.asarray(policy(obs) if callable(policy) else policy.array)
    if not callable(policy) and answer.ndim == 2:
        answer = row_for(answer, obs, "a question's policy is a table, but states are not numbered")
    if callable(policy) and answer.ndim == 1 and jnp.issubdtype(answer.dtype, jnp.integer):
        raise checks.InputError(
            "a question's policy gave a vector of integers, which could be actions or probabilities; "
            "give floats, with a row of probabilities for each question, as jax.nn.one_hot does"
        )
    if not answer.ndim:
        return (answer == action).astype(float)
    is_sound = (abs(answer.sum(-1) - 1) < 1e-4) & (answer >= 0).all(-1)
    is_taken = jnp.arange(answer.shape[-1]) == action
    return jnp.where(is_sound & is_taken.any(), (answer * is_taken).sum(-1), jnp.nan)

"""From action values to actions. An action whose value is -inf is illegal and is never taken."""

from abc import abstractmethod
from typing import Annotated, NamedTuple, Protocol, runtime_checkable

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa._numerics import randomness
from jaxrl_fa.schedules import StepFunction, or_schedule, value_at
from jaxrl_fa.transition import Memory, Obs, Transition

__all__ = ["EpsilonGreedy", "Exploration", "Situation", "Softmax", "expectation", "is_greedy"]

NO_ACTION = -1
"""What is drawn from probabilities that are not those of a choice among the legal actions."""


class Situation(NamedTuple):
    """What exploration may depend on, besides the action values.

    Attributes:
        obs: the observation at which to act.
        step: the learner's count of transitions, for schedules.
        memory: the exploration's own.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> falling = fa.policies.EpsilonGreedy(fa.schedules.Linear(1, 0, steps=100))
        >>> falling.probabilities(jnp.array([0.0, 1.0]), fa.policies.Situation(step=50)).tolist()
        [0.25, 0.75]
    """

    obs: Obs = None
    step: ArrayLike = 0
    memory: Memory = None


@runtime_checkable
class Exploration(Protocol):
    """The part that picks actions: a config's `exploration`. Its memory is `state.exploration_state`.

    Derive yours from `fa.Settings` too, so that its `float` fields are open to a grid.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> class Last(fa.Settings, fa.policies.Exploration):
        ...     def probabilities(self, q, now):
        ...         return jnp.arange(len(q)) == len(q) - 1
        >>> config = q_learning.Config(fa.Linear(fa.features.OneHot(2)), exploration=Last())
        >>> state = q_learning.init(config, jax.random.key(0), 0, num_actions=3)
        >>> int(q_learning.act(state, jax.random.key(1), 0))
        2
    """

    @abstractmethod
    def probabilities(self, q: jax.Array, now: Situation) -> jax.Array:
        """How likely each action is. Illegal ones are then left out, and the rest scaled to sum to 1."""

    def sample(self, key: jax.Array, q: jax.Array, now: Situation) -> jax.Array:
        """The number of an action, drawn from `probabilities`."""
        probabilities = legal_probabilities(self, q, now)
        return jnp.where(jnp.isnan(probabilities).any(), NO_ACTION, sample(key, probabilities))

    def init(self, obs: Obs, num_actions: int) -> Memory:
        """The first memory. By default there is none."""
        return None

    def observe(self, memory: Memory, transition: Transition) -> Memory:
        """The memory after one transition. With several environments it is given each in turn."""
        return memory


class EpsilonGreedy(Settings, Exploration):
    """ε shared among the legal actions, and 1 − ε among the greedy ones. A config's `epsilon=` means this.

    Attributes:
        epsilon: a number or a schedule; 0.1 by default.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> q = jnp.array([0.0, 1.0, -jnp.inf])
        >>> fa.policies.EpsilonGreedy(0.5).probabilities(q, fa.policies.Situation()).tolist()
        [0.25, 0.75, 0.0]
    """

    epsilon: Annotated[float | StepFunction, or_schedule(checks.fraction), LEAF] = 0.1

    def probabilities(self, q: jax.Array, now: Situation) -> jax.Array:
        return epsilon_greedy_probabilities(q, value_at(self.epsilon, now.step))

    def sample(self, key: jax.Array, q: jax.Array, now: Situation) -> jax.Array:
        if type(self) is not EpsilonGreedy:  # a subclass may have other probabilities
            return super().sample(key, q, now)
        return epsilon_greedy(key, q, value_at(self.epsilon, now.step))


class Softmax(Settings, Exploration):
    """Boltzmann exploration: π(a) ∝ exp(q̂(a) / τ) (Sutton and Barto, equation 13.2).

    Attributes:
        temperature: τ, a number or a schedule; 1 by default. At 0 the policy is greedy.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> q = jnp.log(jnp.array([1.0, 2.0]))
        >>> pi = fa.policies.Softmax(temperature=0.5).probabilities(q, fa.policies.Situation())
        >>> bool(jnp.allclose(pi, jnp.array([0.2, 0.8])))
        True
    """

    temperature: Annotated[float | StepFunction, or_schedule(checks.non_negative), LEAF] = 1.0

    def probabilities(self, q: jax.Array, now: Situation) -> jax.Array:
        temperature = value_at(self.temperature, now.step)
        return jax.nn.softmax(jnp.where(is_greedy(q), 0, (q - q.max()) / temperature))


def legal_probabilities(policy: Exploration, q: jax.Array, now: Situation) -> jax.Array:
    """π(·|s) over the legal actions, or NaN if the policy gives none of them a proper chance."""
    if type(policy) is EpsilonGreedy:
        return policy.probabilities(q, now)
    given = jnp.asarray(policy.probabilities(q, now), float)
    if given.shape != q.shape:
        raise checks.InputError(
            f"{type(policy).__name__}.probabilities gives shape {given.shape}, but there are "
            f"{len(q)} actions"
        )
    # A run that has diverged goes on at random, until that is noticed.
    has_diverged = ~jnp.isfinite(q.max())
    weights = jnp.where(is_legal(q), jnp.where(has_diverged, 1, given), 0)
    return jnp.where(weights < 0, jnp.nan, weights) / weights.sum()


def is_greedy(q: jax.Array) -> jax.Array:
    """Which actions have the highest value. Once a value is NaN, every legal action counts.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> fa.policies.is_greedy(jnp.array([1.0, 0.0, 1.0])).tolist()
        [True, False, True]
    """
    return ~(q < q.max()) & is_legal(q)


def is_legal(q: jax.Array) -> jax.Array:
    """Which actions may be taken."""
    return q != -jnp.inf


def epsilon_greedy_probabilities(q: ArrayLike, epsilon: ArrayLike) -> jax.Array:
    """π(·|s): ε shared among the legal actions, and 1 − ε among the greedy ones."""
    q = jnp.asarray(q, float)
    chex.assert_rank(q, 1)
    greedy, legal = is_greedy(q), is_legal(q)
    return epsilon * legal / legal.sum() + (1 - epsilon) * greedy / greedy.sum()


@jax.jit(inline=True)
def epsilon_greedy(key: jax.Array, q: ArrayLike, epsilon: ArrayLike) -> jax.Array:
    """An action drawn from `epsilon_greedy_probabilities`."""
    q = jnp.asarray(q, float)
    chex.assert_rank(q, 1)
    bits = randomness.bits(key, 1 + len(q))
    explore = randomness.to_uniform(bits[0]) < epsilon
    return randomness.choice(bits[1:], jnp.where(explore, is_legal(q), is_greedy(q)))


def expectation(q: jax.Array, probabilities: jax.Array) -> jax.Array:
    """Σₐ π(a) q(a) along the last axis, over the legal actions.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> float(fa.policies.expectation(jnp.array([2, 4, -jnp.inf]), jnp.array([0.5, 0.5, 0])))
        3.0
    """
    return jnp.where(is_legal(q), probabilities * q, 0).sum(-1)


def sample(key: jax.Array, probabilities: ArrayLike) -> jax.Array:
    """An index drawn from `probabilities`."""
    probabilities = jnp.asarray(probabilities, float)
    chex.assert_rank(probabilities, 1)
    cumulative = jnp.cumsum(probabilities)
    return (cumulative[:-1] <= randomness.uniform(key) * cumulative[-1]).sum(dtype=jnp.int32)

"""Targets: what a value estimate is moved toward. Gradients treat them as constants."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.transition import Transition

Steps = ArrayLike | Sequence[Any]
"""A value for each step of a trajectory."""


def discount(transition: Transition, gamma: ArrayLike) -> ArrayLike:
    """γ for one step: the config's, times the transition's `discount` if it has one.

    Examples:
        >>> import jaxrl_fa as fa
        >>> ends = {"terminated": False, "truncated": False}
        >>> fa.returns.discount(fa.Transition(obs=0, reward=0, next_obs=1, discount=0.5, **ends), 0.9)
        0.45
    """
    return gamma if transition.discount is None else gamma * transition.discount


def one_step(transition: Transition, gamma: ArrayLike, next_value: ArrayLike) -> jax.Array:
    """R + γ v(S′), where a terminal state is worth 0 and γ is as `discount` gives it.

    Examples:
        >>> import jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=1.0, next_obs=1, terminated=True, truncated=False)
        >>> float(fa.returns.one_step(step, gamma=0.9, next_value=10))
        1.0
    """
    next_value = jnp.where(transition.terminated, 0, next_value)
    return jax.lax.stop_gradient(transition.reward + discount(transition, gamma) * next_value)


def one_more_reward(
    total: jax.Array, weight: jax.Array, reward: jax.Array, gamma: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """R₁ + γR₂ + … + γⁿRₙ₊₁ and γⁿ⁺¹, from the same for n rewards.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.returns.one_more_reward(total=1.0, weight=0.5, reward=4.0, gamma=0.5)
        (3.0, 0.25)
    """
    return total + weight * reward, weight * gamma


def lambda_step(
    transition: Transition,
    gamma: ArrayLike,
    lam: ArrayLike,
    next_value: ArrayLike,
    next_return: ArrayLike,
) -> jax.Array:
    """G = R + γ [(1 − λ) v(S′) + λ G′] (12.18). At an episode's end there is no G′, and v(S′) stands in.

    Examples:
        >>> import jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=1.0, next_obs=1, terminated=False, truncated=False)
        >>> float(fa.returns.lambda_step(step, gamma=1, lam=0.5, next_value=2, next_return=4))
        4.0
    """
    blend = jnp.where(transition.done, next_value, (1 - lam) * next_value + lam * next_return)
    return one_step(transition, gamma, blend)


def lambda_returns(
    rewards: Steps,
    next_values: Steps,
    gamma: ArrayLike,
    lam: ArrayLike,
    terminated: Steps = False,
    truncated: Steps = False,
    discounts: Steps | None = None,
) -> jax.Array:
    """The λ-return from each step of a trajectory, which may hold several episodes.

    Args:
        rewards: R, with time as the first axis.
        next_values: v(S′) for each step. The last step bootstraps from it, unless it terminated.
        terminated: whether each step reached a terminal state. A single flag is the last step's.
        truncated: whether each step was cut off, given in the same way.
        discounts: a factor on γ for each step.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.returns.lambda_returns([1, 2], next_values=[10, 20], gamma=0.5, lam=0.5).tolist()
        [6.5, 12.0]
    """
    rewards = jnp.asarray(rewards, float)
    if not rewards.ndim or not len(rewards):
        raise checks.InputError("rewards must have a time axis with at least one step")
    gamma, lam = _fraction("gamma", gamma), _fraction("lam", lam)
    next_values = _like(rewards, "next_values", next_values, float)
    terminated = _like(rewards, "terminated", terminated, bool)
    truncated = _like(rewards, "truncated", truncated, bool).at[-1].set(True)
    steps = Transition(
        obs=None, next_obs=None, reward=rewards, terminated=terminated, truncated=truncated
    )
    if discounts is not None:
        steps = steps.replace(discount=_like(rewards, "discounts", discounts, float))

    def back(
        next_return: jax.Array, step: tuple[Transition, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        result = lambda_step(step[0], gamma, lam, step[1], next_return)
        return result, result

    return jax.lax.scan(back, jnp.zeros_like(rewards[0]), (steps, next_values), reverse=True)[1]


def discounted_returns(
    rewards: Steps,
    gamma: ArrayLike,
    terminated: Steps = False,
    truncated: Steps | None = None,
    next_values: Steps | None = None,
) -> jax.Array:
    """G = R + γG′ (3.9) from each step. Without `next_values`, the last step is taken as terminal.

    Examples:
        >>> import jaxrl_fa as fa
        >>> fa.returns.discounted_returns([1, 1, 2], gamma=0.5).tolist()
        [2.0, 2.0, 2.0]
    """
    if truncated is not None and next_values is None:
        raise checks.InputError("a truncated episode's return needs next_values to bootstrap from")
    next_values = 0.0 if next_values is None else next_values
    return lambda_returns(
        rewards, next_values, gamma, 1.0, terminated, False if truncated is None else truncated
    )


def _fraction(name: str, value: Any) -> Any:
    return value if isinstance(value, jax.core.Tracer) else checks.fraction(name, value)


def _like(rewards: jax.Array, name: str, value: Any, dtype: type) -> jax.Array:
    array = jnp.asarray(value, dtype)
    if array.shape not in ((), rewards.shape):
        raise checks.InputError(f"{name} has shape {array.shape}, but rewards has {rewards.shape}")
    if dtype is bool and not array.ndim:
        return jnp.zeros(rewards.shape, bool).at[-1].set(array)
    return jnp.broadcast_to(array, rewards.shape)

"""From action values to actions. An action whose value is -inf is illegal and is never taken."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa._numerics import randomness


def is_greedy(q: jax.Array) -> jax.Array:
    """Which actions have the highest value. Once a value is NaN, every legal action counts."""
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
    """Σₐ π(a) q(a), over the legal actions."""
    return jnp.where(is_legal(q), probabilities * q, 0).sum()


def sample(key: jax.Array, probabilities: ArrayLike) -> jax.Array:
    """An index drawn from `probabilities`."""
    probabilities = jnp.asarray(probabilities, float)
    chex.assert_rank(probabilities, 1)
    cumulative = jnp.cumsum(probabilities)
    return (cumulative[:-1] <= randomness.uniform(key) * cumulative[-1]).sum(dtype=jnp.int32)

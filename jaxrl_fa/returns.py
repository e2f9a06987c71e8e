"""Targets: what a value estimate is moved toward."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa.transition import Transition


def one_step(transition: Transition, gamma: ArrayLike, next_value: ArrayLike) -> jax.Array:
    """R + γ v(S′), where a terminal state is worth 0 and the target counts as a constant."""
    next_value = jnp.where(transition.terminated, 0, next_value)
    return jax.lax.stop_gradient(transition.reward + gamma * next_value)

"""Taking a user's approximator apart, to put more layers between its torso and its top."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.approximators.neural import Neural
from jaxrl_fa.approximators.wrappers import ActionInput, Afterstates, Masked
from jaxrl_fa.networks import MLP
from jaxrl_fa.transition import Obs, without_mask
from jaxrl_fa.vectors import Vector

WIDTH = 64
"""How many outputs stand in for a torso's, in an approximator that is not a network."""


def unmasked(approximator: Approximator) -> Approximator:
    """The approximator inside any masks."""
    return unmasked(approximator.approximator) if isinstance(approximator, Masked) else approximator


def with_network(approximator: Approximator, change: Callable[[Neural], Neural]) -> Approximator:
    """The approximator with its network changed, inside any masks, if it has one."""
    if isinstance(approximator, Masked):
        return approximator.replace(approximator=with_network(approximator.approximator, change))
    return change(approximator) if isinstance(approximator, Neural) else approximator


def check_has_outputs(name: str, approximator: Approximator) -> None:
    """Refuse an approximator that is run once for each action."""
    if isinstance(inner := unmasked(approximator), ActionInput | Afterstates):
        raise checks.InputError(
            f"{name} needs outputs for each action, and not {type(inner).__name__}"
        )


class OverActions(Approximator):
    """The base of value functions that are built on a user's approximator, and keep its mask."""

    approximator: Approximator

    def legal_actions(self, obs: Obs) -> jax.Array | None:
        return self.approximator.legal_actions(obs)

    def masked(self, values: jax.Array, obs: Obs) -> jax.Array:
        """A batch of action values, with -inf for the illegal ones."""
        legal = jax.vmap(self.approximator.legal_actions)(obs)
        return values if legal is None else jnp.where(legal, values, -jnp.inf)

    def draws_noise(self, obs: Obs) -> bool:
        return self.approximator.draws_noise(obs)

    @property
    def _torso(self) -> "Torso":
        return Torso(self.approximator)


class Torso(Approximator):
    """ψ(s): the output of a network's module, or else 1 + `WIDTH` outputs of the approximator.

    A table starts at 0, and the 1 lets a gradient pass through a product with it.
    """

    approximator: Approximator

    def width(self, obs: Obs) -> int:
        """The size of ψ(s)."""
        inner = self._inner
        return inner.torso_width(without_mask(obs)) if isinstance(inner, Neural) else WIDTH

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None = None) -> Vector:
        return self._inner.init(key, without_mask(obs), self.width(obs))

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        outputs = self._inner.batch_values(params, without_mask(obs))
        return outputs if isinstance(self._inner, Neural) else 1 + outputs

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return self._inner.with_noise(params, key)

    @property
    def _inner(self) -> Approximator:
        inner = unmasked(self.approximator)
        return inner.replace(head=False, dueling=False) if isinstance(inner, Neural) else inner


def top(approximator: Approximator, hidden: tuple[int, ...] = ()) -> Neural:
    """Dense layers under a head like the approximator's: dueling or noisy if that is."""
    inner = unmasked(approximator)
    if isinstance(inner, Neural):
        return inner.replace(module=MLP(hidden), head=True)
    return Neural(MLP(hidden))

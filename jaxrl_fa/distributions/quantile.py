"""Returns at given probabilities: QR-DQN and IQN."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa.distributions.base import Distribution

_Kappa = Annotated[float, checks.non_negative, LEAF]


def quantile_loss(
    quantiles: jax.Array, levels: jax.Array, samples: jax.Array, kappa: float
) -> jax.Array:
    """Σᵢ meanⱼ |τᵢ − [u < 0]| · huber(u, κ) / κ, where u = sampleⱼ − quantileᵢ."""
    u = samples[:, None] - quantiles
    huber = jnp.where(abs(u) < kappa, u**2 / jnp.where(kappa > 0, 2 * kappa, 1), abs(u) - kappa / 2)
    return (jnp.where(u < 0, 1 - levels, levels) * huber).mean(0).sum()


class Quantile(Settings, Distribution):
    """The outputs are the returns at the levels τ = (i + ½) / count, learnt by quantile regression.

    Attributes:
        count: how many quantiles. Default 51.
        kappa: errors below this are squared. Default 1, as in the paper. Only 0 gives the true
            quantiles; returns that spread less than κ are drawn toward their mean.

    Examples:
        >>> import jax.numpy as jnp, jaxrl_fa as fa
        >>> quartiles = fa.distributions.Quantile(2, kappa=0)
        >>> float(quartiles.loss(jnp.array([0.0, 4.0]), target=jnp.array([2.0, 2.0])))
        1.0

    References:
        Dabney et al., Distributional Reinforcement Learning with Quantile Regression (2018).
    """

    count: Annotated[int, checks.count] = 51
    kappa: _Kappa = 1.0

    @property
    def size(self) -> int:
        return self.count

    def masses(self, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        return outputs, jnp.full(self.count, 1 / self.count)

    def mean(self, outputs: jax.Array) -> jax.Array:
        return outputs.mean()

    def target(self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array) -> jax.Array:
        return reward + discount * next_outputs

    def loss(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        levels = (jnp.arange(self.count) + 0.5) / self.count
        return quantile_loss(outputs, levels, target, self.kappa)

    def error(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        """The loss of one quantile, on average, which is of the size of a TD error."""
        return self.loss(outputs, target) / self.count


class Implicit(Quantile):
    """A network gives the return at any level τ, and each pass draws its own levels.

        Z(s, ·, τ) = f(ψ(s) ⊙ relu(W cos(π i τ) + b)),   i = 0, …, cosines − 1

    ψ is the torso of the config's approximator, and f is a hidden layer under its head. One action's
    outputs have two rows: the returns, and their levels. A level is drawn from each of `count` equal
    parts of [0, 1], and `predict` takes their middles.

    Attributes:
        count: how many levels each pass draws: N, N′ and K of the paper. Default 8.
        kappa: as for `Quantile`. Default 1.
        cosines: the size of the embedding of τ. Default 64.
        hidden: the width of f. Default 64.

    Examples:
        >>> import jax, jax.numpy as jnp, jaxrl_fa as fa
        >>> from jaxrl_fa.control import dqn
        >>> implicit = fa.distributions.Implicit(count=4)
        >>> config = dqn.Config(fa.Neural(fa.networks.MLP((8,))), distribution=implicit)
        >>> state = dqn.init(config, jax.random.key(0), jnp.ones(3), num_actions=2)
        >>> state.return_distribution(jnp.ones(3))[0].shape
        (2, 4)

    References:
        Dabney et al., Implicit Quantile Networks for Distributional Reinforcement Learning (2018).
    """

    count: Annotated[int, checks.count] = 8
    cosines: Annotated[int, checks.count] = 64
    hidden: Annotated[int, checks.count] = 64

    def masses(self, outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        return super().masses(outputs[0])

    def mean(self, outputs: jax.Array) -> jax.Array:
        return super().mean(outputs[0])

    def target(self, reward: jax.Array, discount: jax.Array, next_outputs: jax.Array) -> jax.Array:
        return super().target(reward, discount, next_outputs[0])

    def loss(self, outputs: jax.Array, target: jax.Array) -> jax.Array:
        return quantile_loss(outputs[0], outputs[1], target, self.kappa)

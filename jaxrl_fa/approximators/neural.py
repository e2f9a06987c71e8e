"""Neural value functions (Sutton and Barto, section 9.7)."""

from collections.abc import Callable
from typing import Annotated, Protocol, cast, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa.approximators import noise, noisy_layers
from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.approximators.linen_torso import LinenTorso, with_tuples
from jaxrl_fa.networks import Pretrained, defaults
from jaxrl_fa.transition import Obs, as_arrays, batch_of_one
from jaxrl_fa.vectors import Vector


@runtime_checkable
class Torso(Protocol):
    """A module of either of flax's kinds, as pure functions of a batch of observations."""

    def init(self, key: jax.Array, obs: Obs) -> tuple[Vector, jax.Array]:
        """Fresh weights, and an output of the right shape."""

    def sample(self, key: jax.Array, params: Vector, obs: Obs) -> jax.Array:
        """The output under one draw of the noise."""

    def expected(self, params: Vector, obs: Obs) -> jax.Array:
        """The output without noise."""


def _check_module(name: str, value: object) -> nn.Module | Torso:
    if isinstance(value, nn.Module):
        return with_tuples(value)
    if isinstance(value, Torso) and not callable(value):
        return value
    is_linen_class = isinstance(value, type) and issubclass(value, nn.Module)
    if is_linen_class or not (callable(value) or isinstance(value, Pretrained)):
        raise checks.InputError(
            f"{name} must be an instance of a flax Module that can be called, linen or NNX, or a "
            f"function from an nnx.Rngs to an NNX module, not {value!r}"
        )
    from jaxrl_fa.approximators import nnx_weights  # flax.nnx is slow to import

    return nnx_weights.torso_of(name, value)


class Neural(Approximator):
    """A flax module as the torso, and a linear layer on top with one output for each action.

        q̂(s, ·) = W · module(s) + b

    The module may draw noise. It does so for the weights that `with_noise` returns. For plain
    weights Dropout is off, a module that can run without its rng does, and any other is averaged
    over 32 fixed draws.

    Attributes:
        module: a linen module, an NNX module, a function from an `nnx.Rngs` to an NNX module, or
            a `fa.networks.Pretrained`. Its only variables are its parameters, which each seed
            draws afresh. It is called on a batch of one observation, and its output is flattened.
            If its attribute `takes_batches` is true, it is given minibatches whole instead of
            under `vmap`.
        dueling: the top layer gives a state value and advantages, and q = v + a − mean(a). Both
            read the same torso. Default False.
        head_init: the initialiser of the top layer's weights. Default LeCun normal.
        head: if false, no layer is added, and the module itself gives one value for each action.
            Default True.
        noisy: add learnt, factorised Gaussian noise to the weights of every dense layer, the top
            one included. Convolutions stay plain. Default False.
        initial_noise: σ₀. A layer's noise starts at σ₀ / √inputs. Default 0.5.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> network = fa.Neural(fa.networks.MLP((8,)), head_init=jax.nn.initializers.zeros)
        >>> params = network.init(jax.random.key(0), jnp.ones(4), num_actions=2)
        >>> network.values(params, jnp.ones(4)).tolist()
        [0.0, 0.0]

    References:
        Wang et al., Dueling Network Architectures for Deep Reinforcement Learning (2016).
        Fortunato et al., Noisy Networks for Exploration (2018).
    """

    module: Annotated[nn.Module | Callable[..., object] | Pretrained, _check_module]
    dueling: Annotated[bool, checks.flag] = False
    head_init: Annotated[Callable[..., jax.Array], checks.function] = defaults.init
    head: Annotated[bool, checks.flag] = True
    noisy: Annotated[bool, checks.flag] = False
    initial_noise: Annotated[float, checks.non_negative] = 0.5

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        params = self._init_layers(key, obs, num_actions)
        if not self.noisy:
            return params
        return params | {"spreads": noisy_layers.first_spreads(params, self.initial_noise)}

    def _init_layers(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        if self.dueling and num_actions is None:
            raise checks.InputError("a dueling head needs one output for each action")
        torso_key, head_key = jax.random.split(key)
        torso, hidden = self._torso.init(torso_key, batch_of_one(obs))
        params = as_arrays({"torso": torso})
        outputs = num_actions + self.dueling if num_actions else 1
        if not self.head:
            if hidden.size != outputs or num_actions == 1:  # one output is read as a state's value
                raise checks.InputError(
                    f"with head=False the module must give one value for a state, or one for each "
                    f"of several actions: {outputs} here, but it gives {hidden.size}"
                )
            return params
        layer = nn.Dense(outputs, kernel_init=self.head_init)
        head = layer.init(head_key, hidden.reshape(-1))["params"]
        # A row for each action, as in `Linear`.
        head = jax.tree.map(lambda w: w.T if num_actions else w[..., 0], head)
        return params | {"head": as_arrays(head)}

    def values(self, params: Vector, obs: Obs) -> jax.Array:
        params = self._perturbed(params)
        return self._head(params, self._hidden(params, batch_of_one(obs)).reshape(-1))

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        if not getattr(self.module, "takes_batches", False):
            return super().batch_values(params, obs)
        params = self._perturbed(params)
        hidden = self._hidden(params, obs)
        return self._head(params, hidden.reshape(len(hidden), -1))

    def torso_width(self, obs: Obs) -> int:
        """How many numbers the module gives for an observation."""
        return self._shapes(obs)[1].size

    def draws_noise(self, obs: Obs) -> bool:
        batch = jax.eval_shape(batch_of_one, obs)
        return self.noisy or noise.reads_key(self._torso.sample, self._shapes(obs)[0], batch)

    def with_noise(self, params: Vector, key: jax.Array) -> Vector:
        return noise.Noisy(noise.plain(params), key)

    @property
    def _torso(self) -> Torso:
        if isinstance(self.module, nn.Module):
            return LinenTorso(self.module)
        return cast(Torso, self.module)

    def _shapes(self, obs: Obs) -> tuple[Vector, jax.ShapeDtypeStruct]:
        """Those of the torso's weights and output."""
        return jax.eval_shape(lambda x: self._torso.init(jax.random.key(0), batch_of_one(x)), obs)

    def _perturbed(self, params: Vector) -> Vector:
        if not (self.noisy and isinstance(params, noise.Noisy)):
            return params
        layers = dict(params.params)
        spreads = layers.pop("spreads")
        return params._replace(params=noisy_layers.perturbed(layers, spreads, params.key))

    def _hidden(self, params: Vector, obs: Obs) -> jax.Array:
        if isinstance(params, noise.Noisy):
            return self._torso.sample(params.key, params.params["torso"], obs)
        return self._torso.expected(params["torso"], obs)

    def _head(self, params: Vector, hidden: jax.Array) -> jax.Array:
        if self.head:
            head = noise.plain(params)["head"]
            outputs = _times(hidden, head["kernel"].T) + head["bias"]
        else:
            outputs = hidden[..., 0] if hidden.shape[-1] == 1 else hidden
        return dueling_values(outputs, axis=-1) if self.dueling else outputs


def _times(hidden: jax.Array, kernel: jax.Array) -> jax.Array:
    return xla.matmul(hidden, kernel) if hidden.ndim == kernel.ndim == 2 else hidden @ kernel


def dueling_values(outputs: jax.Array, axis: int) -> jax.Array:
    """v + a − mean(a), where the outputs along the axis are the advantages a and then v."""
    advantages, value = jnp.split(outputs, [outputs.shape[axis] - 1], axis)
    return value + advantages - advantages.mean(axis, keepdims=True)

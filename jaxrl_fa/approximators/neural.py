"""Neural value functions (Sutton and Barto, section 9.7)."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any

import flax.errors
import flax.linen as nn
import jax

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import hashable
from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.networks import defaults
from jaxrl_fa.transition import Obs, as_arrays
from jaxrl_fa.vectors import Vector


def _with_tuples(value: Any) -> Any:
    """`value` with tuples for its lists, inside modules too, so that it can be hashed."""
    if isinstance(value, nn.Module):
        names = {field.name for field in dataclasses.fields(value) if field.init} - {"parent"}
        return value.clone(**{name: _with_tuples(getattr(value, name)) for name in names})
    value = hashable(value)
    return tuple(map(_with_tuples, value)) if type(value) is tuple else value


def _check_module(name: str, value: Any) -> nn.Module:
    if not isinstance(value, nn.Module):
        raise checks.InputError(f"{name} must be an instance of a flax linen Module, not {value!r}")
    return _with_tuples(value)


class Neural(Approximator):
    """A flax module as the torso, and a linear layer on top with one output for each action.

    Attributes:
        module: any linen module whose only variables are its parameters. It is called on a
            batch of one observation, and its output is flattened. If its attribute
            `takes_batches` is true, it is given minibatches whole instead of under `vmap`.
        dueling: the top layer gives a state value and advantages, and q = v + a − mean(a)
            (Wang et al. 2016). Both read the same torso.
        head_init: the initialiser of the top layer's weights.
        head: if false, no layer is added, and the module itself gives one value for each action.
    """

    module: Annotated[nn.Module, _check_module]
    dueling: Annotated[bool, checks.flag] = False
    head_init: Annotated[Callable[..., jax.Array], checks.function] = defaults.init
    head: Annotated[bool, checks.flag] = True

    def init(self, key: jax.Array, obs: Obs, num_actions: int | None) -> Vector:
        if self.dueling and num_actions is None:
            raise checks.InputError("a dueling head needs one output for each action")
        torso_key, head_key = jax.random.split(key)
        hidden, variables = self.module.init_with_output(torso_key, _batch_of_one(obs))
        for collection in variables.keys() - {"params"}:
            raise checks.InputError(
                f"the module keeps {collection!r}, which no learner updates; use a module with "
                "parameters only, such as LayerNorm in place of BatchNorm"
            )
        params = as_arrays({"torso": variables.get("params", {})})
        try:
            jax.eval_shape(self._torso, params, _batch_of_one(obs))
        except flax.errors.InvalidRngError:
            raise checks.InputError(
                "the module draws random numbers, but a value must depend on the weights alone; "
                "remove Dropout, or make it deterministic"
            ) from None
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
        return self._head(params, self._torso(params, _batch_of_one(obs)).reshape(-1))

    def batch_values(self, params: Vector, obs: Obs) -> jax.Array:
        if not getattr(self.module, "takes_batches", False):
            return super().batch_values(params, obs)
        hidden = self._torso(params, obs)
        return self._head(params, hidden.reshape(len(hidden), -1))

    def _torso(self, params: Vector, obs: Obs) -> Any:
        return self.module.apply({"params": params["torso"]}, obs)

    def _head(self, params: Vector, hidden: jax.Array) -> jax.Array:
        if self.head:
            outputs = hidden @ params["head"]["kernel"].T + params["head"]["bias"]
        else:
            outputs = hidden[..., 0] if hidden.shape[-1] == 1 else hidden
        if not self.dueling:
            return outputs
        value, advantages = outputs[..., -1:], outputs[..., :-1]
        return value + advantages - advantages.mean(-1, keepdims=True)


def _batch_of_one(obs: Obs) -> Obs:
    return jax.tree.map(lambda leaf: leaf[None], obs)

"""One step of experience, the only thing that a learner is ever given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.pytrees import Node, optional

Obs = Any
"""An observation: an array, or a dict or dataclass of arrays."""

Memory = Any
"""What a part of a learner remembers: a pytree of arrays whose structure never changes."""

PROBABILITY = "probability"
"""The entry of a transition's `extras` that holds b(A|S)."""


class MaskedObs(NamedTuple):
    """An observation that says which actions may be taken, as some environments' do.

    Learners choose and bootstrap among the legal actions, and their approximators see only `obs`.

    Attributes:
        obs: what is observed.
        legal: a bool for each action.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> obs = fa.MaskedObs(obs=2, legal=[False, True])
        >>> config = q_learning.Config(fa.Linear(fa.features.OneHot(3)))
        >>> q_learning.predict(q_learning.init(config, jax.random.key(0), obs, 2), obs).tolist()
        [-inf, 0.0]
    """

    obs: Obs
    legal: Any


def with_mask(obs: Obs, mask: jax.Array) -> MaskedObs:
    """An environment's observation and mask. Where it allows no action, any one will do."""
    legal = mask.reshape(-1).astype(bool)
    return MaskedObs(obs, legal | ~legal.any())


def without_mask(obs: Obs) -> Obs:
    """What an approximator sees of an observation."""
    return obs.obs if isinstance(obs, MaskedObs) else obs


def row_for(table: Any, obs: Obs, refusal: str) -> jax.Array:
    """A table's row for a numbered state, or zeros outside it. Any other observation is refused."""
    state = without_mask(obs)
    if getattr(state, "size", None) != 1 or not jnp.issubdtype(state.dtype, jnp.integer):
        raise checks.InputError(refusal)
    return jnp.asarray(table).at[state.reshape(())].get(mode="fill", fill_value=0)


class Transition(Node, kw_only=True):
    """(S, A, R, S′, A′), and how the step ended.

    Attributes:
        obs: S.
        reward: R.
        next_obs: S′, the true successor; never the first observation of the next episode.
        terminated: S′ is terminal, so its value is 0.
        truncated: the episode was cut short at S′, whose value still counts.
        action: A, for control.
        next_action: A′, for learners whose config `needs` it.
        ratio: ρ = π(A|S) / b(A|S), for off-policy prediction.
        discount: from 0 to 1, a factor on γ for this step alone; None is 1.
        extras: arrays by name, for a rule or a target of your own.

    Examples:
        >>> import jaxrl_fa as fa
        >>> step = fa.Transition(obs=0, reward=1.0, next_obs=1, terminated=False, truncated=True)
        >>> bool(step.done), float(fa.returns.one_step(step, gamma=0.5, next_value=10))
        (True, 6.0)
    """

    obs: Obs
    reward: Any
    next_obs: Obs
    terminated: Any
    truncated: Any
    action: Any = None
    next_action: Any = None
    ratio: Any = None
    discount: Any = optional()
    extras: Mapping[str, Any] | None = optional()

    @property
    def done(self) -> jax.Array:
        """Whether the episode ended, for either reason."""
        return jnp.logical_or(self.terminated, self.truncated)


def _join_lists(tree: Any) -> Any:
    """`tree` with one array where JAX would see many leaves: a tuple of numbers, or a list of like arrays."""

    def is_array(node: Any) -> bool:
        if type(node) not in (list, tuple) or not node:
            return False
        shapes = {np.shape(leaf) for leaf in jax.tree.leaves(node)}
        nested = (
            isinstance(item, list | tuple | np.ndarray | jax.Array) or np.isscalar(item)
            for item in node
        )
        return all(nested) and (shapes == {()} or (type(node) is list and len(shapes) == 1))

    def join(node: Any) -> Any:
        return jnp.array(node) if eager.is_traced(node) else np.array(node)

    return jax.tree.map(lambda x: join(x) if is_array(x) else x, tree, is_leaf=is_array)


def for_jax(tree: Any) -> Any:
    """`tree` as `jit` can take it whole: with its lists joined, and no integer that would wrap around."""
    leaves = jax.tree.leaves(tree, is_leaf=_is_sequence)
    if any(map(_is_sequence, leaves)):
        tree = _join_lists(tree)
        leaves = jax.tree.leaves(tree)
    for leaf in leaves:
        if isinstance(leaf, np.integer | np.ndarray) or (
            isinstance(leaf, int) and abs(leaf) >= 2**31
        ):
            _check_fits(np.asarray(leaf))
    return tree


def _is_sequence(node: Any) -> bool:
    return type(node) in (list, tuple)


def _check_fits(array: np.ndarray) -> None:
    if array.dtype.kind in "iu" and array.itemsize == 8:
        narrow = jax.dtypes.canonicalize_dtype(array.dtype)
        if (lost := array[array.astype(narrow) != array]).size:
            raise checks.InputError(
                f"{lost[0]} is out of range for {narrow}, which JAX would turn it into; use smaller "
                "numbers, or enable x64"
            )


def as_arrays(tree: Any) -> Any:
    """`tree` as JAX arrays: floats at JAX's default precision, other types as compact as given."""

    def cast(leaf: Any) -> jax.Array:
        dtype = jnp.result_type(leaf)
        return jnp.asarray(leaf, float if jnp.issubdtype(dtype, jnp.floating) else dtype)

    return jax.tree.map(cast, for_jax(tree))


def flatten(tree: Any) -> jax.Array:
    """All the numbers of an observation as one vector."""
    return jnp.concatenate([leaf.reshape(-1) for leaf in jax.tree.leaves(tree)])


def batch_of_one(tree: Any) -> Any:
    """A pytree of arrays with a leading axis of length 1."""
    return jax.tree.map(lambda leaf: leaf[None], tree)

"""An agent's memory: the leaves of its state that its `observe` changes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import check_stable
from jaxrl_fa._xla import jaxprs
from jaxrl_fa.learner.config import batch_shape_of
from jaxrl_fa.transition import Obs, Transition

Observe = Callable[[Any, Transition], Any]
Leaves = dict[int, jax.Array]
"""Some leaves of a state, by their numbers."""


def observer_of(learner: Any) -> Observe | None:
    """A learner's `observe`, if it has one."""
    return getattr(learner, "observe", None)


def check_memory_for_each_env(learner: Any, config: Any, state: Any) -> None:
    """Refuse one memory for several environments: `act` could not tell which of them asks."""
    if observer_of(learner) and batch_shape_of(config) and not hasattr(state, "in_env"):
        raise checks.InputError(
            "a learner with observe has the memory of one episode, so it needs num_envs=1, or a "
            "state with a method in_env(index)"
        )


def in_env(state: Any, turn: ArrayLike = 0) -> Any:
    """The state with the memory of one environment, given the number of one of its transitions."""
    return state.in_env(turn % state.config.num_envs) if hasattr(state, "in_env") else state


class Memory:
    """Lets episodes side by side each have a memory, and share the weights and the replay buffer.

    Args:
        example: the shapes of the transitions that will be observed.
    """

    def __init__(self, observe: Observe, state: Any, example: Transition) -> None:
        traced = jax.jit(lambda state, t: observe(state, t)).trace(state, example)
        check_stable("observe", jax.eval_shape(lambda state: state, state), traced.out_info)
        changed = [i for i, origin in enumerate(jaxprs.origins(traced.jaxpr.jaxpr)) if origin != i]

        def after(state: Any, transition: Transition) -> Leaves:
            leaves = jax.tree.leaves(observe(state, transition))
            return {i: jnp.asarray(leaves[i]) for i in changed}

        # Compiled, so that even a call outside `jit` never hands back copies of the other leaves.
        self._after, self._example = jax.jit(after), example

    def cleared(self, state: Any, obs: Obs) -> Leaves:
        """The memory that an episode starts with, which is what the end of any episode leaves."""
        blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self._example)
        return self._after(state, blank.replace(obs=obs, next_obs=obs, terminated=jnp.array(True)))

    def advanced(self, state: Any, memory: Leaves, transition: Transition) -> Leaves:
        """`memory` after a transition."""
        return self._after(with_memory(state, memory), transition)


def with_memory(state: Any, memory: Leaves | None) -> Any:
    """`state` with this memory in place of its own."""
    if memory is None:
        return state
    leaves, structure = jax.tree.flatten(state)
    return jax.tree.unflatten(structure, [memory.get(i, leaf) for i, leaf in enumerate(leaves)])

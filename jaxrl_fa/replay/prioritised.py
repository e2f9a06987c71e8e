"""Prioritised replay."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_fa import schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings
from jaxrl_fa.replay.buffer import Replay
from jaxrl_fa.replay.priorities import Priorities
from jaxrl_fa.replay.sum_tree import SumTree


class PriorityState(NamedTuple):
    """The priority p of each place in the buffer, and the greatest that there has been."""

    tree: SumTree
    greatest: jax.Array


class Prioritised(Settings, Priorities):
    """Replays a transition in proportion to its last error, and weighs its loss to make up for that.

        p = (|δ| + floor)^α,   P = p / Σp,   weight = P^−β / the minibatch's greatest P^−β

    A new transition has the greatest priority so far, which is 1 at first.

    Attributes:
        exponent: α, from 0, which is uniform, to 1. Default 0.6.
        correction: β, from 0 to 1, which takes the bias away; or a schedule. Default 0.4.
        floor: keeps a transition with no error from being never replayed. Default 1e-6.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import dqn
        >>> priorities = fa.replay.Prioritised(correction=fa.schedules.Linear(0.4, 1, 100_000))
        >>> dqn.Config(fa.Neural(fa.networks.MLP()), priorities=priorities).priorities.exponent
        0.6

    References:
        Schaul et al., Prioritized Experience Replay (2016).
    """

    exponent: Annotated[float, checks.fraction, LEAF] = 0.6
    correction: Annotated[
        float | schedules.StepFunction, schedules.or_schedule(checks.fraction), LEAF
    ] = 0.4
    floor: Annotated[float, checks.positive, LEAF] = 1e-6

    def init(self, slots: int) -> PriorityState:
        return PriorityState(SumTree.zeros(slots), jnp.ones(()))

    def add(self, memory: PriorityState, replay: Replay) -> PriorityState:
        changed = replay.changed
        priorities = jnp.where(replay.holds(changed), memory.greatest, 0)
        return memory._replace(tree=memory.tree.set(changed, priorities))

    def draw(
        self, memory: PriorityState, replay: Replay, key: jax.Array, count: int, step: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        indices, priorities = memory.tree.draw(key, count)
        return indices, (priorities.min() / priorities) ** schedules.value_at(self.correction, step)

    def update(self, memory: PriorityState, indices: jax.Array, errors: jax.Array) -> PriorityState:
        priorities = (errors + self.floor) ** self.exponent
        greatest = jnp.maximum(memory.greatest, priorities.max())
        return PriorityState(memory.tree.set(indices, priorities), greatest)

"""What the learners that take a whole data set share."""

from typing import Annotated

import jax
import numpy as np

from jaxrl_fa._config import checks, eager
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.config import BufferConfig, ControlConfig, Regularization
from jaxrl_fa.learner.state import BaseState
from jaxrl_fa.transition import Transition, for_jax


class BatchConfig(ControlConfig, BufferConfig):
    """For batch learners. A sweep feeds them by turns: it collects, iterates, and collects anew.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.BatchConfig(table, transitions=1e4).transitions
        10000
    """

    regularization: Regularization = 0.1
    transitions: Annotated[int, checks.count, "In a sweep, the size of each data set."] = 5_000
    iterations: Annotated[int, checks.count, "In a sweep, the updates on each data set."] = 10


def read_batch(state: BaseState, transitions: Transition) -> Transition:
    """A data set as arrays. If it is concrete, each of its transitions is checked.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> state = fa.learner.State.create(fa.learner.BatchConfig(table), jax.random.key(0), 0, 1)
        >>> ends = {"terminated": [False, True], "truncated": [False, False]}
        >>> data = fa.Transition(obs=[0, 1], action=[0, 0], reward=[1, 2], next_obs=[1, 0], **ends)
        >>> fa.learner.read_batch(state, data).reward.tolist()
        [1.0, 2.0]
    """
    transitions = for_jax(transitions)
    batch = state.read(transitions)
    if batch.reward.ndim != 1 or not batch.reward.size:
        raise checks.InputError(
            f"a batch learner takes a whole data set, but Transition.reward has shape {batch.reward.shape}"
        )
    reading.check_shapes(state.config, batch, batch.reward.shape)
    if eager.is_traced((state, batch)):
        return batch

    found = dict(
        jax.vmap(state.faults)(batch.replace(action=jax.numpy.asarray(transitions.action)))
    )
    for name, field in vars(transitions).items():
        for leaf in jax.tree.leaves(field if getattr(batch, name) is not None else None):
            broken = ~np.isfinite(leaf).reshape(len(leaf), -1).all(1)
            unused = np.asarray(batch.terminated) & (name == "next_obs")
            found[f"Transition.{name} has a NaN or an infinity"] = broken & ~unused
    for fault, where in reversed(found.items()):
        if where.any():
            raise checks.InputError(f"{fault}, first in transition {where.argmax()}")
    return batch

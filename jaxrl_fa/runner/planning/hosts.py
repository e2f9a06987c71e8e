"""Sharing a sweep among the processes of `jax.distributed`. With one process, these do nothing."""

from collections.abc import Iterable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T", list, np.ndarray)


def is_first() -> bool:
    """Whether this is the process that writes what all of them share."""
    return jax.process_index() == 0


def share(items: T) -> T:
    """This process's part of some work."""
    return items[jax.process_index() :: jax.process_count()]


def any_host(condition: bool) -> bool:
    """Whether the condition holds in any process."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.array(condition)).any())


def wait() -> None:
    """Wait until every process is here."""
    any_host(False)


def merge(is_mine: np.ndarray, columns: Iterable[np.ndarray]) -> None:
    """Give every process the rows of some arrays that the others have filled in."""
    if jax.process_count() == 1:
        return
    owner = multihost_utils.process_allgather(is_mine).argmax(0)
    for column in columns:
        as_bytes = column.reshape(len(column), -1).view(np.uint8)  # JAX would round 64-bit numbers
        as_bytes[:] = multihost_utils.process_allgather(as_bytes)[owner, np.arange(len(column))]

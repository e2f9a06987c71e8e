"""Which part of a sweep falls to this process of `jax.distributed`. A lone process has it all."""

from typing import TypeVar

import jax
import numpy as np

T = TypeVar("T", list, np.ndarray)


def is_first() -> bool:
    """Whether this is the process that writes what all of them share."""
    return jax.process_index() == 0


def share(items: T) -> T:
    """This process's part of some work."""
    return items[jax.process_index() :: jax.process_count()]

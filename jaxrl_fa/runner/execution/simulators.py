"""The live simulators of a wave's runs, if its environment is hosted."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxrl_fa._config import cores

SAVED = "run.simulators"
"""What a checkpoint calls their bytes."""


def places(block: int, blocks: int) -> Sequence[int]:
    """The cores whose workers serve a block. Blocks share one only if there are too few."""
    return range(block % cores.count(), cores.count(), blocks)


def joined(parts: Sequence[np.ndarray | jax.Array]) -> np.ndarray:
    """The saved simulators of several blocks, each padded to the longest."""
    width = max(part.shape[-1] for part in parts)
    return np.concatenate(
        [np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, width - x.shape[-1])]) for x in parts]
    )

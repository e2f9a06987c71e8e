"""Scores on a scale that games share."""

from typing import TypeVar

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.atari_games import RANDOM_AND_HUMAN

Scores = TypeVar("Scores", float, np.ndarray, xr.DataArray)


def human_normalised(scores: Scores, game: str) -> Scores:
    """Atari scores on the scale where random play has 0 and a human tester has 1.

    Args:
        scores: returns of whole games, such as `fa.analysis.scores` or `fa.evaluate` gives.
        game: a name in `fa.envs.ATARI_57`, such as `results.attrs["env"]`.

    Returns:
        (score − random) / (human − random), for each score.

    Examples:
        >>> import jaxrl_fa as fa
        >>> round(fa.analysis.human_normalised(18.9, "ALE/Pong-v5"), 2)
        1.12
    """
    random, human = RANDOM_AND_HUMAN[checks.one_of(*RANDOM_AND_HUMAN)("Atari-57 game", game)]
    scores = np.array(scores) if isinstance(scores, list | tuple) else scores
    with xr.set_options(keep_attrs=True):
        return (scores - random) / (human - random)

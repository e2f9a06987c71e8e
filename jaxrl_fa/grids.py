"""Lists of settings, for a sweep's `grid=`."""

import json
import zlib
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from jaxrl_fa._config import checks

__all__ = ["Distribution", "random"]

MAX_SETTINGS = 100_000
_MOST_REPEATS = 1000


@runtime_checkable
class Distribution(Protocol):
    """What values can be drawn from, such as a frozen distribution of `scipy.stats`.

    Examples:
        >>> import scipy.stats, jaxrl_fa as fa
        >>> isinstance(scipy.stats.loguniform(1e-3, 1), fa.grids.Distribution)
        True
    """

    def rvs(self, *, random_state: np.random.RandomState) -> object:
        """One value."""


def random(
    count: int, /, *, seed: int = 0, **fields: Distribution | Iterable[object] | float | str
) -> list[dict[str, object]]:
    """Distinct settings drawn at random. A larger `count` begins with the same ones, so a search can grow.

    Args:
        count: how many settings.
        seed: the source of the draws.
        **fields: for each field, a distribution, a list to choose from, or one value. Give a name
            with dots as in `**{"approximator.features.tiles": [4, 8]}`.

    Returns:
        A dict from fields to values for each setting.

    Examples:
        >>> import scipy.stats, jaxrl_fa as fa
        >>> grid = fa.grids.random(8, step_size=scipy.stats.loguniform(1e-3, 1), lam=[0, 0.9])
        >>> len(grid), list(grid[0]), all(1e-3 < each["step_size"] < 1 for each in grid)
        (8, ['step_size', 'lam'], True)
    """
    count, seed = checks.whole("count", count, 1, MAX_SETTINGS), checks.whole("seed", seed)
    if not fields:
        raise checks.InputError("give at least one field to draw, as in lam=[0, 0.9]")
    sources = {name: _source(name, given) for name, given in fields.items()}
    # A stream for each field, so that adding one leaves the others' draws alone. NumPy never changes
    # the stream of a RandomState.
    streams = {name: np.random.RandomState([seed, zlib.crc32(name.encode())]) for name in fields}
    settings: dict[str, dict[str, object]] = {}
    repeats = 0
    while len(settings) < count:
        setting = {name: _draw(sources[name], streams[name]) for name in fields}
        key = json.dumps(setting, default=id)
        repeats = repeats + 1 if key in settings else 0
        if repeats > _MOST_REPEATS + 20 * len(settings):
            raise checks.InputError(
                f"these fields give only {len(settings):,} distinct settings, not {count:,}"
            )
        settings[key] = setting
    return list(settings.values())


def _source(name: str, given: object) -> Distribution | list[object]:
    if isinstance(given, Distribution):
        return given
    if isinstance(given, set | frozenset | dict):
        raise checks.InputError(f"give the choices of {name} as a list")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    if not (choices := list(given)):
        raise checks.InputError(f"{name} has no values to choose from")
    return choices


def _draw(source: Distribution | list[object], stream: np.random.RandomState) -> object:
    if isinstance(source, list):
        return source[stream.randint(len(source))]
    return np.asarray(source.rvs(random_state=stream)).tolist()

"""Feature maps: functions from one observation to a vector, dense or `Sparse`.

Any function of the observation is a feature map too. Features are binary, and so allow
replacing traces, if their dtype is bool.
"""

from jaxrl_fa.features.base import FeatureMap, Features
from jaxrl_fa.features.tables import Identity, OneHot
from jaxrl_fa.features.tiles import TileCoding
from jaxrl_fa.vectors import Sparse

__all__ = ["FeatureMap", "Features", "Identity", "OneHot", "Sparse", "TileCoding"]

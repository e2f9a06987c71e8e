"""Feature maps: functions from one observation to a vector, dense or `Sparse`.

Any function of the observation is a feature map too. Features are binary, and so allow
replacing traces, if their dtype is bool.
"""

from jaxrl_fa.features.base import FeatureMap, Features, matrix
from jaxrl_fa.features.bases import CoarseCoding, Fourier, Polynomial, RadialBasis
from jaxrl_fa.features.combine import Concatenation, Subset
from jaxrl_fa.features.tables import Aggregation, Identity, NTuple, OneHot, Table
from jaxrl_fa.features.tiles import TileCoding
from jaxrl_fa.vectors import Sparse

__all__ = [
    "Aggregation",
    "CoarseCoding",
    "Concatenation",
    "FeatureMap",
    "Features",
    "Fourier",
    "Identity",
    "NTuple",
    "OneHot",
    "Polynomial",
    "RadialBasis",
    "Sparse",
    "Subset",
    "Table",
    "TileCoding",
    "matrix",
]

"""Approximators: the functions v̂(s, w) and q̂(s, a, w) whose weights a learner changes."""

from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.approximators.linear import Linear
from jaxrl_fa.approximators.neighbours import NearestNeighbours
from jaxrl_fa.approximators.neural import Neural
from jaxrl_fa.approximators.noise import Noisy
from jaxrl_fa.approximators.regressor import Regressor
from jaxrl_fa.approximators.wrappers import ActionInput, Afterstates, Masked

__all__ = [
    "ActionInput",
    "Afterstates",
    "Approximator",
    "Linear",
    "Masked",
    "NearestNeighbours",
    "Neural",
    "Noisy",
    "Regressor",
]

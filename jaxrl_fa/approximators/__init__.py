"""Approximators: the functions v̂(s, w) and q̂(s, a, w) whose weights a learner changes."""

from jaxrl_fa.approximators.base import Approximator
from jaxrl_fa.approximators.linear import Linear
from jaxrl_fa.approximators.neural import Neural

__all__ = ["Approximator", "Linear", "Neural"]

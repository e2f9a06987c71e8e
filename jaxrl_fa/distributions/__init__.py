"""What DQN learns of each action's return: its mean, or more."""

from jaxrl_fa.distributions.base import Distribution
from jaxrl_fa.distributions.categorical import Categorical
from jaxrl_fa.distributions.quantile import Implicit, Quantile
from jaxrl_fa.distributions.scalar import Scalar

__all__ = ["Categorical", "Distribution", "Implicit", "Quantile", "Scalar"]

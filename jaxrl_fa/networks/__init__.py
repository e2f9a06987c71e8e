"""Ready-made torsos for `fa.Neural`."""

from jaxrl_fa.networks.mlp import MLP

__all__ = ["MLP"]

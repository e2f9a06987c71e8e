"""Reinforcement learning with value-function approximation, in JAX."""

import lazy_loader

# Names load on first use, so that importing a learner loads no environment or plotting code.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

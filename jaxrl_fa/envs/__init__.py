"""Environments: gymnax's, your own, and the textbook's problems."""

import lazy_loader

# Importing gymnax starts the JAX backend, so it waits until an environment is asked for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

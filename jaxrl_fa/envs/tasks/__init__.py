"""Built-in tasks: finite problems, the textbook's among them, and continuous ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["textbook"])

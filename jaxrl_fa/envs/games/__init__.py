"""Built-in board games."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["game2048", "tic_tac_toe"])

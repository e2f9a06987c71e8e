"""Built-in board games."""

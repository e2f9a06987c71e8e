"""Built-in tasks: finite problems, the textbook's among them, and continuous ones."""

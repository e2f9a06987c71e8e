"""Results and checkpoints, in memory and in a folder."""

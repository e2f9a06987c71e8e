"""What is compiled: a step, the drivers that repeat it, and the chunk that logs its points."""

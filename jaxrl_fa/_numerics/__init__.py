"""Sums, linear systems and randomness."""

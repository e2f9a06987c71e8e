"""Learners that estimate the values of a given policy. Each is a module of pure functions."""

"""Learners that improve their own policy. Each is a module of pure functions."""

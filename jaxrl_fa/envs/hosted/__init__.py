"""Simulators that JAX cannot trace. They live in worker processes, and a run holds a handle to each.

`messages` and `worker` are all that a worker imports, so they must not import JAX.
"""

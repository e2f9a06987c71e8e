"""Gymnasium's environments. Workers import `simulator` and `saving`, so those must not import JAX."""

"""The `jaxrl-fa` command: a thin shell over `fa.sweep`."""

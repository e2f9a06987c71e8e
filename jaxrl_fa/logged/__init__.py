"""Logged transitions, from files."""

from jaxrl_fa.logged.reading import read

__all__ = ["read"]

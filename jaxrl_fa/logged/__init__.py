"""Logged transitions, from files."""

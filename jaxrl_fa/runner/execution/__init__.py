"""Carrying out a plan on the host: waves of runs, worker threads, and when to save."""

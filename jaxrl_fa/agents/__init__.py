"""Trained agents, from nothing but the folder of their sweep."""

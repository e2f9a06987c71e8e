"""Checks for what users type, and the settings that hold it."""

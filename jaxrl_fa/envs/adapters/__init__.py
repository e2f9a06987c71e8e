"""Other packages' environments as `Env`."""

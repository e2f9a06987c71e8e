"""Running experiments: the loop, grids, devices and saving."""

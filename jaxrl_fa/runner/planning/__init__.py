"""Before anything runs: the arguments checked, and the runs given to devices in blocks."""

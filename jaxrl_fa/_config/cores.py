"""How many cores there are to use."""

import psutil


def count() -> int:
    """Those that this process may run on."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return cores or 1

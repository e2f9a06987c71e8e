"""The workers that runs are shared among, and how much memory they have."""

from typing import Any

import jax
import psutil


def workers() -> list[Any]:
    """The device of each worker. A compiled loop uses one core, so a CPU is listed once per core."""
    devices = jax.local_devices()
    if devices[0].platform != "cpu" or len(devices) > 1:
        return devices
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return devices * (cores or 1)


def describe() -> str:
    """The backend in words, such as "cpu (2 cores)"."""
    found = workers()
    hosts = f" in each of {jax.process_count()} processes" if jax.process_count() > 1 else ""
    if len(set(found)) == 1 and found[0].platform == "cpu":
        return f"cpu ({len(found)} core{'s' * (len(found) > 1)}{hosts})"
    return f"{found[0].platform} ({len(found)} × {found[0].device_kind}{hosts})"


def free_memory() -> int:
    """The bytes that all workers together can still use."""
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        return host_memory()
    stats = [device.memory_stats() for device in devices]
    return len(stats) * min(each["bytes_limit"] - each["bytes_in_use"] for each in stats)


def host_memory() -> int:
    """The bytes of main memory that are free."""
    return int(psutil.virtual_memory().available)

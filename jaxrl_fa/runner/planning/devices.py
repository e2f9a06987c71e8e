"""The workers that runs are shared among, and how much memory they have."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import jax
import psutil

from jaxrl_fa._config import checks, cores
from jaxrl_fa.runner.planning import cgroups

DeviceLike: TypeAlias = str | jax.Device | Sequence[jax.Device]
"""A platform such as "gpu", a device, or several devices of one platform."""

_PLATFORMS = ("cpu", "gpu", "cuda", "rocm", "tpu")


class Workers:
    """Devices of one platform. A compiled loop uses one core, so a lone CPU is listed once per core."""

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        self.platform: str = devices[0].platform
        self.are_cores = self.platform == "cpu" and len(devices) == 1
        self.devices = list(devices) * (cores.count() if self.are_cores else 1)

    @classmethod
    def read(cls, device: DeviceLike | None) -> "Workers":
        """Those that `device=` names: a platform, a device, a list of devices, or None for JAX's own."""
        if device is None:
            return cls(jax.local_devices())
        if isinstance(device, str):
            platform = checks.one_of(*_PLATFORMS)("device", device)
            if (found := cls.of_platform(platform)) is None:
                raise checks.InputError(
                    f"JAX has no {platform} device here, only {jax.default_backend()}; check "
                    "JAX_PLATFORMS, and that the extra for your accelerator is installed"
                )
            return found
        devices: list[jax.Device] = list(device) if isinstance(device, list | tuple) else [device]
        if not all(isinstance(each, jax.Device) for each in devices) or (
            len({each.platform for each in devices}) != 1
        ):
            raise checks.InputError(
                f'device must be a platform such as "gpu", or JAX devices of one platform, not {device!r}'
            )
        return cls(list(dict.fromkeys(devices)))

    @classmethod
    def of_platform(cls, platform: str) -> "Workers | None":
        """All local devices of a platform, if JAX has any."""
        try:
            return cls(jax.local_devices(backend=platform))
        except RuntimeError:
            return None

    def __len__(self) -> int:
        return len(self.devices)

    def __str__(self) -> str:
        """The backend in words, such as "cpu (2 cores)". It starts with the platform."""
        hosts = f" in each of {jax.process_count()} processes" if jax.process_count() > 1 else ""
        if self.are_cores:
            return f"cpu ({len(self)} {'core' if len(self) == 1 else 'cores'}{hosts})"
        return f"{self.platform} ({len(self)} × {self.devices[0].device_kind}{hosts})"

    def free_memory(self) -> float:
        """The bytes that one run can have: all of main memory, or that of the fullest accelerator."""
        if self.platform == "cpu":
            return host_memory()
        return min(map(_free_on_accelerator, self.devices))


def host_memory() -> int:
    """The bytes of main memory that are free, within any limit of a container or a job."""
    return min([int(psutil.virtual_memory().available), *cgroups.free_memory()])


def _free_on_accelerator(device: jax.Device) -> float:
    """A device need not report its memory, and one that can only be compiled for has none."""
    stats = (device.memory_stats() if device in jax.local_devices() else None) or {}
    return stats.get("bytes_limit", math.inf) - stats.get("bytes_in_use", 0)

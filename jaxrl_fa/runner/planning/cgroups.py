"""The memory limits that Linux's control groups put on a container or a job."""

from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# For versions 2 and 1: the controller's name, the files of limit and use, and the idle file cache.
_VERSIONS = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_memory() -> Iterator[int]:
    """The bytes left under each limit: that of this process's group, and those of the groups above."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in _VERSIONS:
            own = Path(path.lstrip("/"))
            for group in own, *own.parents:
                yield from _left_in(_ROOT / controller / group, *_VERSIONS[controller])


def _left_in(group: Path, limit: str, usage: str, cache: str) -> Iterator[int]:
    try:
        most, used = (int((group / name).read_text()) for name in (limit, usage))
        stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    except (OSError, ValueError):  # the group is hidden from here, or its limit is "max"
        return
    yield max(most - used + int(stats.get(cache, 0)), 0)

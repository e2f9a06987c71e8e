"""The work that both sides of each comparison do. Peers import this too, so it is plain data."""

from typing import NamedTuple


class Workload(NamedTuple):
    """`steps` are for each seed. Slow peers take fewer of the same steps, to keep the benchmark short."""

    seeds: int
    steps: int
    peer: str
    peer_steps: int
    required: float | None


WORKLOADS = {
    "tiles": Workload(256, 20_000, "C loop", 20_000, 0.4),
    "traces": Workload(256, 20_000, "C loop", 20_000, 0.6),
    "one-run": Workload(1, 5_120_000, "C loop", 20_000, 0.05),
    "2048": Workload(2, 2_000_000, "C loop", 20_000, 0.04),
    "dqn": Workload(16, 25_000, "rejax", 5_000, 6),
    "dqn-wide": Workload(16, 50_000, "rejax", 20_000, 3),
    "minatar": Workload(4, 6_000, "rejax", 800, 6),
    "minatar-100k": Workload(4, 6_000, "rejax", 800, None),
    "pqn": Workload(4, 32_768, "rejax", 4_096, 4),
    "atari": Workload(2, 1_600, "Stable-Baselines3", 300, 1.3),
}

# These rows are too short for anything to learn, so each side also does one run of this length.
LONG_RUNS = {"minatar": 30_000, "pqn": 327_680}


def capacity(name):
    """rejax slows as its buffer grows, so both sides get a small one, but for the published size."""
    return 100_000 if name == "minatar-100k" else 10_000


DQN = {
    "learning_starts": 32,
    "target_period": 100,
    "step_size": 1e-3,
    "exploration": 2_000,
}

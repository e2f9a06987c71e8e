"""The work that both sides of each comparison do. Peers import this too, so it is plain data."""

from typing import NamedTuple


class Workload(NamedTuple):
    """`steps` are for each seed. Slow peers take fewer of the same steps, to keep the benchmark short."""

    seeds: int
    steps: int
    peer: str
    peer_steps: int


WORKLOADS = {
    "tiles": Workload(256, 20_000, "C loop", 20_000),
    "traces": Workload(256, 20_000, "C loop", 20_000),
    "one-run": Workload(1, 5_120_000, "C loop", 20_000),
    "2048": Workload(2, 2_000_000, "C loop", 20_000),
    "dqn": Workload(16, 25_000, "rejax", 5_000),
    "dqn-wide": Workload(16, 50_000, "rejax", 20_000),
    "prioritised": Workload(16, 25_000, "our uniform DQN", 25_000),
    "prioritised-1m": Workload(16, 25_000, "our uniform DQN", 25_000),
    "iqn": Workload(16, 2_000, "rejax", 500),
    "minatar": Workload(4, 6_000, "rejax", 800),
    "minatar-100k": Workload(4, 6_000, "rejax", 800),
    "pqn": Workload(4, 32_768, "rejax", 4_096),
    "atari": Workload(2, 1_600, "Stable-Baselines3", 300),
    "consoles": Workload(1, 48_000, "AtariVectorEnv", 16_000),
    "lander": Workload(16, 10_000, "random actions", 4_000),
    "lander-dqn": Workload(16, 5_000, "Stable-Baselines3", 2_000),
    "fit": Workload(1, 5_120_000, "our sweep", 5_120_000),
    "gravities": Workload(8, 200_000, "our step sizes", 200_000),
    "swift": Workload(16, 200_000, "swifttd", 200_000),
    "horde": Workload(1, 200_000, "our separate runs", 20_000),
}

# These rows are too short for anything to learn, so each side also does one run of this length.
LONG_RUNS = {"iqn": 10_000, "minatar": 30_000, "pqn": 327_680}


def capacity(name):
    """rejax slows as its buffer grows, so both sides get a small one, but for the published size."""
    return {"minatar-100k": 100_000, "prioritised-1m": 1_000_000}.get(name, 10_000)


CONSOLES = 32
QUESTIONS = 1000

# rejax always chooses its actions from 32 levels, and a target's action by the online weights.
IQN_LEVELS = 32

DQN = {
    "learning_starts": 32,
    "target_period": 100,
    "step_size": 1e-3,
    "exploration": 2_000,
}

"""The work that both sides of `make gpu-benchmark` do. Peers import this too, so it is plain data."""

from typing import NamedTuple


class Row(NamedTuple):
    """`steps` are for each run, and last the slower side a second or two on an H100."""

    workload: str
    runs: int
    steps: int
    required: float


ROWS = [
    Row("tiles", 256, 96_000, 3),
    Row("tiles", 4_096, 64_000, 1.3),
    Row("tiles", 65_536, 16_000, 1),
    Row("traces", 4_096, 32_000, 1),
    Row("dqn", 16, 32_000, 2),
    Row("dqn", 1_024, 6_400, 1.1),
    Row("dqn-wide", 1, 320_000, 1.5),
    Row("dqn-wide", 64, 192_000, 1.2),
    Row("breakout", 1, 19_200, 2),
    Row("breakout", 16, 12_800, 5),
    Row("breakout", 128, 3_200, 2.2),
    Row("pqn", 1, 819_200, 1.5),
    Row("pqn", 16, 409_600, 3.3),
]

PEERS = {
    "tiles": "a plain scan",
    "traces": "a plain scan",
    "dqn": "purejaxrl",
    "dqn-wide": "purejaxrl",
    "breakout": "purejaxrl",
    "pqn": "purejaxql",
}

TILES = {"step_size": 0.5 / 8, "epsilon": 0.01, "lam": 0.9}

DQN = {
    "step_size": 1e-3,
    "exploration": 2_000,
    "replay_capacity": 10_000,
    "learning_starts": 130,
    "target_period": 100,
}


def dqn_sizes(workload):
    """The environments of a run, which is also the transitions for each gradient step, and the batch."""
    return (10, 128) if workload == "dqn-wide" else (1, 32)


PQN = {"num_envs": 128, "rollout_steps": 32, "minibatches": 32, "epochs": 2, "lam": 0.65}

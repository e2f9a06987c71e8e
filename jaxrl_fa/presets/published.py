"""Settings for the deep learners: from their papers where there are any, and tuned here otherwise."""

from typing import Any, NamedTuple

import optax

from jaxrl_fa.presets import budget
from jaxrl_fa.schedules import DelayedLinear, Linear


def nature_rmsprop(step_size: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Mnih et al.'s optimiser. They summed over a minibatch of 32, so for a mean ε is divided by 32²."""
    return optax.rmsprop(step_size, decay=0.95, eps=0.01 / 32**2, centered=True)


def minatar_rmsprop(step_size: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Young and Tian's optimiser, which is PyTorch's, with ε outside the square root."""
    return optax.rmsprop(step_size, decay=0.95, eps=0.01, eps_in_sqrt=False, centered=True)


class NamedPreset(NamedTuple):
    """The name of a protocol of the environment, and the learner's settings that go with it."""

    protocol: str
    settings: dict[str, Any]


_ATARI = {
    "loss": "huber",
    "clip_rewards": True,
    "frame_stack": 4,
    "batch_size": 32,
    "train_period": 4,
}

ATARI = {
    # No one paper's, but current practice: sticky actions, all 18 of them, and Adam
    "sticky": NamedPreset(
        "sticky",
        _ATARI
        | {
            "step_size": 1e-4,
            "epsilon": DelayedLinear(1, 0.01, 1e6, delay=20_000),
            "replay_capacity": 1e6,
            "learning_starts": 20_000,
            "target_period": 8_000,
        },
    ),
    # Mnih et al. 2015
    "nature": NamedPreset(
        "nature",
        _ATARI
        | {
            "optimizer": nature_rmsprop,
            "step_size": 2.5e-4,
            "epsilon": DelayedLinear(1, 0.1, 1e6, delay=50_000),
            "replay_capacity": 1e6,
            "learning_starts": 50_000,
            "target_period": 10_000,
        },
    ),
    # Tuned here, for a few hundred thousand steps on a CPU
    "short": NamedPreset(
        "nature",
        _ATARI
        | {
            "step_size": 2e-4,
            "n": 4,
            "epsilon": Linear(1, 0.01, 50_000),
            "replay_capacity": 100_000,
            "learning_starts": 10_000,
            "target_period": 2_000,
        },
    ),
}
"""DQN's named presets for Atari games: each has a `protocol` and `settings`."""

# Young and Tian 2019, for 5M steps
DQN_MINATAR = {
    "optimizer": minatar_rmsprop,
    "step_size": 2.5e-4,
    "loss": "huber",
    "epsilon": DelayedLinear(1, 0.1, 100_000, delay=5_000),
    "replay_capacity": 100_000,
    "learning_starts": 5_000,
    "train_period": 1,
    "target_period": 1_000,
    "frame_stack": 1,
}

# Gallici et al. 2024, but with Adam for their RAdam
PQN_MINATAR = {
    "num_envs": 128,
    "minibatches": 32,
    "step_size": budget.linear(5e-4, 0, share=1, of=1e7),
    "epsilon": budget.linear(1, 0.05, share=0.1, of=1e7),
}

# Gallici et al. 2024
PQN_ATARI = {
    "num_envs": 128,
    "minibatches": 32,
    "optimizer": "radam",
    "step_size": 2.5e-4,
    "epsilon": budget.linear(1, 0.001, share=0.1, of=5e7),
    "clip_rewards": True,
}

# Chosen here, and not tuned
DQN_LANDER = {
    "step_size": budget.linear(1e-3, 2e-5, share=1, of=3e5),
    "epsilon": budget.linear(1, 0.01, share=0.15, of=3e5),
    "n": 3,
    "batch_size": 64,
    "train_period": 4,
    "target_period": 500,
    "replay_capacity": 100_000,
}
PQN_PACKAGES = {
    "step_size": budget.linear(1e-3, 0, share=1, of=1e6),
    "epsilon": budget.linear(1, 0.01, share=0.2, of=1e6),
}

# Tuned here, on CartPole and Acrobot
RECURRENT_PQN = {
    "step_size": budget.linear(1e-3, 5e-5, share=1, of=5e5),
    "epsilon": budget.linear(1, 0.05, share=0.2, of=5e5),
}

# Elsayed et al. 2024
STREAM_Q_MINATAR = {"epsilon": budget.linear(1, 0.01, share=0.2, of=5e6)}
STREAM_Q_ATARI = {"epsilon": budget.linear(1, 0.01, share=0.05, of=1e7)}

"""Stable-Baselines3's side of the Atari workload: one seed, on one thread."""

import sys

import ale_py  # noqa: F401
import timing
import torch
from stable_baselines3 import DQN as Agent
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack
from workloads import DQN, WORKLOADS, capacity

torch.set_num_threads(1)
seed, steps = int(sys.argv[1]), WORKLOADS["atari"].peer_steps
agent = Agent(
    "CnnPolicy",
    VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=seed), 4),
    learning_rate=DQN["step_size"],
    buffer_size=capacity("atari"),
    learning_starts=0,
    batch_size=32,
    train_freq=4,
    target_update_interval=DQN["target_period"],
    seed=seed,
    device="cpu",
)
agent.learn(8)
best, _ = timing.best_of(3, lambda: agent.learn(steps, reset_num_timesteps=False))
timing.report(rate=steps / best)

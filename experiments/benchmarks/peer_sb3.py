"""Stable-Baselines3's side of a workload: `python peer_sb3.py NAME SEED`, on one thread."""

import sys

import ale_py  # noqa: F401
import timing
import torch
from stable_baselines3 import DQN as Agent
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack
from workloads import DQN, WORKLOADS, capacity

torch.set_num_threads(1)
name, seed = sys.argv[1], int(sys.argv[2])
steps, is_atari = WORKLOADS[name].peer_steps, name == "atari"
agent = Agent(
    "CnnPolicy" if is_atari else "MlpPolicy",
    VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=seed), 4)
    if is_atari
    else "LunarLander-v3",
    learning_rate=DQN["step_size"],
    buffer_size=capacity(name),
    learning_starts=0 if is_atari else DQN["learning_starts"],
    batch_size=32,
    train_freq=4 if is_atari else 1,
    target_update_interval=DQN["target_period"],
    seed=seed,
    device="cpu",
)
agent.learn(8)
best, _ = timing.best_of(3, lambda: agent.learn(steps, reset_num_timesteps=False))
timing.report(rate=steps / best)

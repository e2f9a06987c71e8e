"""Environments under random actions, with no learner: `python peer_bare.py NAME`."""

import sys

import gymnasium
import numpy as np
import timing
from ale_py.vector_env import AtariVectorEnv
from workloads import CONSOLES, WORKLOADS


def landers(work):
    envs = [gymnasium.make("LunarLander-v3") for _ in range(work.seeds)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    actions = np.random.default_rng(0).integers(4, size=(work.peer_steps, work.seeds)).tolist()

    def play():
        for row in actions:
            for env, action in zip(envs, row, strict=True):
                if any(env.step(action)[2:4]):
                    env.reset()

    return play


def consoles(work):
    sticky = {"repeat_action_probability": 0.25, "full_action_space": True, "noop_max": 0}
    envs = AtariVectorEnv("pong", CONSOLES, num_threads=timing.cores(), **sticky)
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(18, size=(work.peer_steps // CONSOLES, CONSOLES))

    def play():
        for row in actions:
            envs.step(row)

    return play


name = sys.argv[1]
work = WORKLOADS[name]
best, _ = timing.best_of(3, {"lander": landers, "consoles": consoles}[name](work))
timing.report(rate=work.seeds * work.peer_steps / best)

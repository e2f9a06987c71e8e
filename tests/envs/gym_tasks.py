"""Gymnasium environments for the tests. Workers import this, so it is kept light."""

import os
import signal
import threading
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Crumb:
    """A class that a fresh `Walk` has no instance of."""

    def __init__(self, value):
        self.value = value


class Walk(gymnasium.Env):
    """A noisy walk that shows its seed and clock. It reuses its observation's array, as many do."""

    observation_space = spaces.Box(-1e10, 1e10, (4,), np.float64)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, length=9, locked=False):
        self.length, self.obs, self.crumbs = length, np.zeros(4), []
        self.lock = threading.Lock() if locked else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.obs[2:] = divmod(seed, 2**16)
        self.obs[:2] = 0
        return self.obs, {}

    def step(self, action):
        assert action in (-1, 0, 1)
        self.crumbs = [*self.crumbs[-2:], Crumb(self.np_random.normal())]
        self.obs[:2] += action + self.crumbs[0].value, 1
        return self.obs, self.obs[0], abs(self.obs[0]) > 4, self.obs[1] == self.length, {}


class Clock(gymnasium.Env):
    """Episodes of 10 steps that each pay 1. It cannot be saved."""

    observation_space, action_space = spaces.Discrete(11), spaces.Discrete(1)

    def __init__(self):
        self.lock = threading.Lock()

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 1.0, self.time == 10, False, {}


class Dials(gymnasium.Env):
    """Nested observations that echo a `MultiDiscrete` action, with a mask for each of its entries."""

    action_space = spaces.MultiDiscrete([2, 3], start=[5, -1])
    observation_space = spaces.Dict(
        z=spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(-1, 1, (1,))]),
        a=spaces.MultiBinary(2),
    )

    def reset(self, *, seed=None, options=None):
        return self.step([5, 0])[::4]

    def step(self, action):
        obs = {"z": (action[0], np.float32([action[1]])), "a": np.array([1, 0])}
        return obs, 0, False, False, {"action_mask": (np.ones(2), np.array([1, 0, 1]))}


class Faulty(Walk):
    """Goes wrong at its fifth step, if the file is there."""

    def __init__(self, fault, file):
        super().__init__()
        self.fault, self.file, self.steps = fault, file, 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        print("what an environment prints does no harm")
        if self.steps % 5 == 0 and Path(self.file).exists():
            if self.fault == "raise":
                raise KeyError("the reactor is too hot")
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            obs = {"nan": obs * np.nan, "shape": obs[:1]}.get(self.fault, obs)
            reward = np.inf if self.fault == "reward" else reward
        return obs, reward, *rest

"""The peers' side of a GPU row: `python gpu_peers.py WORKLOAD RUNS STEPS`.

It loads the scripts of purejaxrl and purejaxql from clones in the folder that PEERS names, and runs
their `make_train` as they do: `jit(vmap(train))`, with logging and evaluation turned off.
"""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import timing
from gpu_workloads import DQN, PQN, TILES, dqn_sizes


def script(project, name):
    """A peer's script as a module. It imports a logger and a command line that are not used here."""
    sys.modules.update(wandb=mock.Mock(), hydra=mock.Mock(), omegaconf=mock.Mock())
    jax.tree_map = jax.tree.map  # purejaxrl still calls it by its old name
    path = Path(os.environ["PEERS"], project, project, f"{name}.py")
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def last_tenth(values):
    return values[-max(len(values) // 10, 1) :]


def plain_scan(workload, steps):
    """Tile-coded SARSA or SARSA(λ), as one would first write it in JAX."""
    env, params = gymnax.make("MountainCar-v0")
    params = params.replace(max_steps_in_episode=2**31 - 1)
    low, high, tilings = jnp.array([-1.2, -0.07]), jnp.array([0.6, 0.07]), jnp.arange(8)

    def active(obs):
        shifts = tilings[:, None] * jnp.array([1, 3]) % 8 / 8
        tiles = jnp.clip((8 * (obs - low) / (high - low) + shifts).astype(int), 0, 8)
        return 81 * tilings + 9 * tiles[:, 0] + tiles[:, 1]

    def act(key, w, x):
        coin, pick = jax.random.split(key)
        explores = jax.random.uniform(coin) < TILES["epsilon"]
        return jnp.where(explores, jax.random.randint(pick, (), 0, 3), w[:, x].sum(1).argmax())

    def step(carry, key):
        w, z, state, x, action, length, last_length = carry
        step_key, act_key = jax.random.split(key)
        obs, state, reward, done, _ = env.step(step_key, state, action, params)
        next_x = active(obs)
        next_action = act(act_key, w, next_x)
        delta = reward + ~done * w[next_action, next_x].sum() - w[action, x].sum()
        if workload == "tiles":
            w = w.at[action, x].add(TILES["step_size"] * delta)
        else:
            z = z.at[action, x].set(1)
            w, z = w + TILES["step_size"] * delta * z, ~done * TILES["lam"] * z
        lengths = jnp.where(done, 0, length + 1), jnp.where(done, length + 1, last_length)
        return (w, z, state, next_x, next_action, *lengths), None

    def train(key):
        obs, state = env.reset(key, params)
        w = jnp.zeros((3, 648))
        first = w, w if workload == "traces" else None, state, active(obs), 0, 0, 0

        def keyed(carry, i):
            return step(carry, jax.random.fold_in(key, i))

        return -jax.lax.scan(keyed, first, jnp.arange(steps))[0][-1]

    return train


class MinAtar(nn.Module):
    """Our torso in flax's own layers. purejaxrl's DQN flattens its observations."""

    action_dim: int

    @nn.compact
    def __call__(self, x):
        y = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(x.reshape(-1, 10, 10, 4)))
        return nn.Dense(self.action_dim)(nn.relu(nn.Dense(128)(y.reshape(*x.shape[:-1], -1))))


def purejaxrl(workload, steps):
    module, (num_envs, batch_size) = script("purejaxrl", "dqn"), dqn_sizes(workload)
    if workload == "breakout":
        module.QNetwork = MinAtar
    train = module.make_train(
        {
            "ENV_NAME": "Breakout-MinAtar" if workload == "breakout" else "CartPole-v1",
            "TOTAL_TIMESTEPS": steps,
            "NUM_ENVS": num_envs,
            "TRAINING_INTERVAL": num_envs,
            "BUFFER_BATCH_SIZE": batch_size,
            "BUFFER_SIZE": DQN["replay_capacity"],
            "EPSILON_START": 1.0,
            "EPSILON_FINISH": 0.05,
            "EPSILON_ANNEAL_TIME": DQN["exploration"],
            "TARGET_UPDATE_INTERVAL": DQN["target_period"],
            "LEARNING_STARTS": DQN["learning_starts"],
            "LR": DQN["step_size"],
            "GAMMA": 0.99,
            "TAU": 1.0,
        }
    )
    return lambda key: last_tenth(train(key)["metrics"]["returns"]).mean()


def purejaxql(_, steps):
    train = script("purejaxql", "pqn_minatar").make_train(
        {
            "ENV_NAME": "Breakout-MinAtar",
            "TOTAL_TIMESTEPS": steps,
            "TOTAL_TIMESTEPS_DECAY": steps,
            "NUM_ENVS": PQN["num_envs"],
            "NUM_STEPS": PQN["rollout_steps"],
            "NUM_MINIBATCHES": PQN["minibatches"],
            "NUM_EPOCHS": PQN["epochs"],
            "LAMBDA": PQN["lam"],
            "EPS_START": 1.0,
            "EPS_FINISH": 0.05,
            "EPS_DECAY": 0.1,
            "NORM_TYPE": "layer_norm",
            "LR": 5e-4,
            "MAX_GRAD_NORM": 10,
            "GAMMA": 0.99,
            "WANDB_MODE": "disabled",
        }
    )
    return lambda key: last_tenth(train(key)["metrics"]["returned_episode_returns"]).mean()


if __name__ == "__main__":
    workload, runs, steps = sys.argv[1], *map(int, sys.argv[2:])
    peer = {"tiles": plain_scan, "traces": plain_scan, "pqn": purejaxql}.get(workload, purejaxrl)
    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    training = jax.jit(jax.vmap(peer(workload, steps)))
    compiling, train = timing.seconds(lambda: training.lower(keys).compile())
    timing.wait_for_turn()
    best, scores = timing.best_of(3, lambda: jax.block_until_ready(train(keys)))
    timing.report(
        rate=runs * steps / best,
        compile=compiling,
        score=float(scores.mean()),
        backend=jax.devices()[0].device_kind,
    )

"""`jaxrl-fa demo`."""

from pathlib import Path

import jaxrl_fa as fa
from jaxrl_fa.cli import output
from jaxrl_fa.control import dqn, sarsa_lambda


def run(out: Path) -> None:
    """Two sweeps that together take well under a minute on two cores."""
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    tiles = fa.Linear(fa.features.TileCoding(env.low, env.high, tiles=8, tilings=8))
    config = sarsa_lambda.Config(tiles, step_size=0.5 / 8, gamma=1, epsilon=0, trace="replacing")
    car = fa.sweep(sarsa_lambda, config, env, seeds=200, episodes=50, grid={"lam": [0, 0.5, 0.9]})
    output.print_summary(car)

    network = dqn.Config(fa.Neural(fa.networks.MLP((64, 64))))
    pole = fa.sweep(dqn, network, "CartPole-v1", seeds=16, steps=150_000, points=50)
    output.print_summary(pole)
    output.save_curves([(car, "episode_return"), (pole, "episode_return")], out)

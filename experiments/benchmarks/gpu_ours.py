"""Our side of a GPU row: `python gpu_ours.py WORKLOAD RUNS STEPS`, through `fa.sweep` at its defaults."""

import sys

import timing
from gpu_workloads import DQN, PQN, TILES, dqn_sizes

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, sarsa, sarsa_lambda


def build(workload, steps):
    """The learner, its config and the environment."""
    if workload in ("tiles", "traces"):
        env = fa.envs.make("MountainCar-v0", max_steps=None)
        tiles = fa.Linear(fa.features.TileCoding(env.low, (0.6, 0.07)))
        shared = {"gamma": 1, "step_size": TILES["step_size"], "epsilon": TILES["epsilon"]}
        if workload == "tiles":
            return sarsa, sarsa.Config(tiles, **shared), env
        config = sarsa_lambda.Config(tiles, lam=TILES["lam"], trace="replacing", **shared)
        return sarsa_lambda, config, env

    breakout = fa.envs.make("Breakout-MinAtar", protocol="gymnax")
    if workload == "pqn":
        network = fa.Neural(fa.networks.MinAtar(layer_norm=True))
        epsilon = fa.schedules.Linear(1, 0.05, 0.1 * steps)
        return pqn, pqn.Config(network, optimizer="radam", epsilon=epsilon, **PQN), breakout

    (num_envs, batch_size), on_pixels = dqn_sizes(workload), workload == "breakout"
    config = dqn.Config(
        fa.Neural(fa.networks.MinAtar() if on_pixels else fa.networks.MLP((120, 84))),
        epsilon=fa.schedules.Linear(1, 0.05, DQN["exploration"]),
        num_envs=num_envs,
        train_period=num_envs,
        batch_size=batch_size,
        frame_stack=1 if on_pixels else None,
        **{name: value for name, value in DQN.items() if name != "exploration"},
    )
    return dqn, config, breakout if on_pixels else "CartPole-v1"


if __name__ == "__main__":
    workload, runs, steps = sys.argv[1], *map(int, sys.argv[2:])
    arguments = build(workload, steps)

    def sweep(steps):
        return fa.sweep(*arguments, seeds=runs, steps=steps, points=10, progress=False)

    compiling, _ = timing.seconds(lambda: sweep(1))
    timing.wait_for_turn()
    tracing, _ = timing.best_of(3, lambda: sweep(1))  # the peers' tracing is not timed either
    best, results = timing.best_of(3, lambda: sweep(steps))
    timing.report(
        rate=runs * steps / (best - tracing),
        compile=compiling,
        timed=best - tracing,
        left_out=tracing,
        score=float(results.episode_return[:, -1].mean()),
        backend=results.attrs["backend"],
    )

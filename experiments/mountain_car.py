"""The book's mountain car: no time limit, 8 tilings of 8×8 tiles, and greedy actions."""

from common import size

import jaxrl_fa as fa

ENV = fa.envs.make("MountainCar-v0", max_steps=None)
TILES = fa.Linear(fa.features.TileCoding(ENV.low, ENV.high, tiles=8, tilings=8))


def config(learner, **settings):
    return learner.Config(TILES, gamma=1, epsilon=0, **settings)


def sweep(learner, episodes, alphas, grid=None, env=ENV, **settings):
    """100 runs at each of some step sizes, which are given as the book does, times 8."""
    grid = (grid or {}) | {"step_size": {alpha: alpha / 8 for alpha in alphas}}
    return fa.sweep(
        learner,
        config(learner, **settings),
        env,
        seeds=size(100, 2),
        episodes=size(episodes, 2),
        grid=grid,
        step_limit=size(50_000, 5000),
    ).rename(step_size="8α")


def mean_length(results, **setting):
    return results.episode_length.sel(
        {name.replace("alpha", "8α"): v for name, v in setting.items()}
    ).mean(skipna=False)

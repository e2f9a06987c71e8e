"""Why coarse coding: one tiling against fifty, with gradient Monte Carlo on the 1000-state walk."""

from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import monte_carlo

walk, results = fa.exact.Problem("RandomWalk1000", gamma=1), {}
for tilings, expected in (1, 0.112), (50, 0.068):
    tiles = fa.features.TileCoding(low=-0.5, high=999.5, tiles=5, tilings=tilings)
    results[f"{tilings} × 5 tiles"] = sweep = fa.sweep(
        monte_carlo,
        monte_carlo.Config(fa.Linear(tiles), gamma=1, step_size=1e-4 / tilings),
        "RandomWalk1000",
        seeds=size(30, 2),
        episodes=size(5000, 10),
        measure={"value_error": walk.value_error},
    )
    landmark(
        f"{tilings} tilings, last root VE", sweep.value_error[:, -1].mean(skipna=False), expected
    )
fa.analysis.plot_curves(results, ax=panels()).set(ylim=(0, None), ylabel="root VE")
save()

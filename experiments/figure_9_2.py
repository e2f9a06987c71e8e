"""Bootstrapping with state aggregation on the 1000-state random walk."""

import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import n_step_td, td0

env, (left, right) = fa.envs.make("RandomWalk1000"), panels(2)
walk, groups = fa.exact.Problem(env, gamma=1), fa.features.Aggregation(1000, 10)
config = td0.Config(fa.Linear(groups), gamma=1, step_size=2e-4)
states = [
    fa.train(td0, config, env, seed=seed, episodes=size(100_000, 100)) for seed in range(size(5, 1))
]
fixed_point = walk.fixed_point(groups)
landmark("root VE", np.mean([walk.value_error(state) for state in states]), "0.1134 ± 0.0003")
landmark(
    "furthest weight from the fixed point", abs(states[0].params - fixed_point).max(), "under 0.025"
)
left.plot(walk.values, label="true value")
left.plot(walk.feature_matrix(groups) @ states[0].params, label="TD(0) estimate")
left.plot(walk.feature_matrix(groups) @ fixed_point, ":", label="TD fixed point")
left.set(xlabel="state", ylabel="value")
left.legend()

results = fa.sweep(
    n_step_td,
    n_step_td.Config(fa.Linear(fa.features.Aggregation(1000, 20)), gamma=1),
    env,
    seeds=size(100, 2),
    episodes=10,
    grid={
        "n": size(2 ** np.arange(10), [1, 4]),
        "step_size": [0, 0.01, 0.02, 0.05, *np.arange(1, 11) / 10],
    },
    measure={"rms_error": fa.exact.Problem(env, gamma=1, weighting="uniform").value_error},
)
errors = results.rms_error.mean(["seed", "episode"], skipna=False)
landmark("n=4, α=0.4", errors.sel(n=4, step_size=0.4), "0.292, the best")
landmark("the best", errors.min(), 0.292)
landmark("n=1, α=0.8", errors.sel(n=1, step_size=0.8), 0.354)
fa.analysis.plot_sensitivity(results, "step_size", "rms_error", ax=right).set(ylim=(0.25, 0.55))
save()

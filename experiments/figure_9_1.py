"""Gradient Monte Carlo with state aggregation on the 1000-state random walk."""

import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import monte_carlo

walk, groups = fa.exact.Problem("RandomWalk1000", gamma=1), fa.features.Aggregation(1000, 10)
config = monte_carlo.Config(fa.Linear(groups), gamma=1, step_size=2e-5)
states = [
    fa.train(monte_carlo, config, "RandomWalk1000", seed=seed, episodes=size(100_000, 100))
    for seed in range(size(5, 1))
]
landmark("root VE", np.mean([walk.value_error(state) for state in states]), "0.0561 ± 0.0006")

ax = panels()
ax.plot(walk.values, label="true value")
ax.plot(walk.feature_matrix(groups) @ states[0].params, label="Monte Carlo estimate")
ax.set(xlabel="state", ylabel="value")
ax.legend()
share = ax.twinx()
share.fill_between(range(1000), walk.distribution, color="grey", alpha=0.4)
share.set(ylabel="state distribution μ", ylim=(0, None))
save()

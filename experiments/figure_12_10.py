"""SARSA(λ) with replacing traces, over the first 50 episodes of mountain car."""

import mountain_car
from common import landmark, panels, save

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa_lambda

grid = {"lam": [0, 0.68, 0.84, 0.9, 0.96, 0.98]}
results = mountain_car.sweep(
    sarsa_lambda, 50, [0.3, 0.5, 0.75, 1.0, 1.25, 1.5], grid, trace="replacing"
)
for alpha, expected in (0.5, "212.8 ± 0.7"), (1.0, "187.1 ± 0.9"):
    landmark(
        f"λ=0.9, 8α={alpha}", mountain_car.mean_length(results, lam=0.9, alpha=alpha), expected
    )
fa.analysis.plot_sensitivity(results, "8α", "episode_length", ax=panels()).set(ylim=(160, 300))
save()

"""One-step against eight-step SARSA on mountain car."""

import mountain_car
from common import landmark, panels, save

import jaxrl_fa as fa
from jaxrl_fa.control import n_step_sarsa

results = {}
for n, alpha, expected in (1, 0.5, "283.1 ± 0.4"), (8, 0.3, "241 ± 2"):
    results[f"n={n}"] = sweep = mountain_car.sweep(n_step_sarsa, episodes=500, alphas=[alpha], n=n)
    landmark(
        f"n={n}, steps in the first 50 episodes",
        mountain_car.mean_length(sweep, episode=slice(1, 50)),
        expected,
    )
fa.analysis.plot_curves(results, "episode_length", ax=panels()).set(yscale="log", ylim=(100, 1000))
save()

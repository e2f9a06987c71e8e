"""The effect of α and n on n-step SARSA's first 50 episodes of mountain car."""

import mountain_car
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import n_step_sarsa

best = {1: (1.4, "228.6 ± 0.5"), 4: (0.8, "221.3 ± 0.9"), 8: (0.3, "241 ± 2"), 16: (0.4, "238 ± 3")}
highest = {1: 1.6, 2: 1.6, 4: 1.4, 8: 1.0, 16: 0.6}  # beyond these, episodes hardly end
results = {}
for n in size(highest, [1, 4]):
    alphas = [
        alpha for alpha in (0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6) if alpha <= highest[n]
    ]
    results[f"n={n}"] = sweep = mountain_car.sweep(n_step_sarsa, episodes=50, alphas=alphas, n=n)
    if n in best:
        landmark(
            f"n={n}, 8α={best[n][0]}", mountain_car.mean_length(sweep, alpha=best[n][0]), best[n][1]
        )
fa.analysis.plot_sensitivity(results, "8α", "episode_length", ax=panels()).set(ylim=(210, 310))
save()

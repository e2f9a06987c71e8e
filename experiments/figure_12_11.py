"""Three kinds of trace for SARSA(0.9), over the first 20 episodes of mountain car."""

import mountain_car
from common import landmark, panels, save

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa_lambda, true_online_sarsa

alphas = [0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6]
results = {
    "true online": mountain_car.sweep(true_online_sarsa, 20, alphas, lam=0.9),
    "accumulating": mountain_car.sweep(sarsa_lambda, 20, alphas[:4], lam=0.9),
    "replacing": mountain_car.sweep(sarsa_lambda, 20, alphas, lam=0.9, trace="replacing"),
}
for (name, sweep), expected in zip(results.items(), (-297, -322, -376), strict=True):
    runs = sweep.episode_return.sel({"8α": 0.4}).dropna("seed")
    landmark(
        f"{name}, return at 8α=0.4 of the {len(runs)} runs that finished", runs.mean(), expected
    )
fa.analysis.plot_sensitivity(results, "8α", ax=panels()).set(ylim=(-550, -150))
save()

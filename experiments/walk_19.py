"""The study of step size and λ on the 19-state walk, for figures 12.3, 12.6 and 12.8."""

import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa


def study(learner, title, step_size, expected):
    results = fa.sweep(
        learner,
        learner.Config(fa.Linear(fa.features.OneHot(19)), gamma=1),
        "RandomWalk19",
        seeds=size(1000, 2),
        episodes=10,
        grid={
            "lam": [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1],
            "step_size": [0, 0.02, 0.05, *np.arange(1, 11) / 10],
        },
        measure={
            "rms_error": fa.exact.Problem("RandomWalk19", gamma=1, weighting="uniform").value_error
        },
    )
    scores = fa.analysis.scores(results, "rms_error")
    print("Best setting:", fa.analysis.select(scores, minimize=True).setting)
    landmark(
        f"λ=0.8, α={step_size}",
        scores.sel(lam=0.8, step_size=step_size).mean(skipna=False),
        expected,
    )
    ax = fa.analysis.plot_sensitivity(results, "step_size", "rms_error", ax=panels())
    ax.set(ylim=(0.24, 0.56), title=title)
    ax.legend(fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5))
    save()

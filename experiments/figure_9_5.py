"""The Fourier basis against polynomials, with gradient Monte Carlo on the 1000-state walk."""

from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import monte_carlo

walk, results = fa.exact.Problem("RandomWalk1000", gamma=1), {}
for basis, step_size, expected in (
    (fa.features.Polynomial, 1e-4, 0.13),
    (fa.features.Fourier, 5e-5, 0.058),
):
    features = basis(low=-1, high=999, order=5)  # the book's s/1000, as states here count from 0
    results[basis.__name__] = sweep = fa.sweep(
        monte_carlo,
        monte_carlo.Config(fa.Linear(features), gamma=1, step_size=step_size),
        "RandomWalk1000",
        seeds=size(30, 2),
        episodes=size(5000, 10),
        grid={"approximator.features.order": size([5, 10, 20], [5])},
        measure={"value_error": walk.value_error},
    )
    landmark(
        f"{basis.__name__}, last root VE",
        sweep.value_error[..., -1].mean(skipna=False),
        f"about {expected}",
    )
fa.analysis.plot_curves(results, ax=panels()).set(ylim=(0, None), ylabel="root VE")
save()

"""TDRC is as fast as TD where TD works, and converges where TD does not (Ghiassian et al. 2020)."""

import baird
import matplotlib.pyplot as plt
import numpy as np
from common import save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import gradient_td, td0

# The paper's walk: five states, with exits that pay −1 and +1. The target goes right 60% of the time.
moves = np.stack([np.eye(7)[[5, 0, 1, 2, 3]], np.eye(7)[[1, 2, 3, 4, 6]]], axis=1)
walk = fa.envs.FiniteMDP(moves, moves * [0, 0, 0, 0, 0, -1, 1], start=2, name="Walk5")
policies = {"policy": [0.4, 0.6], "behaviour": [0.5, 0.5]}
dependent = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]])
tables = {"tabular": np.eye(5), "inverted": (1 - np.eye(5)) / 2}
tables["dependent"] = dependent / np.linalg.norm(dependent, axis=1, keepdims=True)


def compare(approximator, gamma, env, problem, steps, step_sizes, policies):
    """Each method over some step sizes. TDC's second step size is its first, like TDRC's."""
    tdrc = gradient_td.Config(approximator, gamma, method="tdrc")
    options = {"seeds": size(100, 2), "steps": size(steps, 60), "points": 60, **policies}
    options |= {"grid": {"step_size": step_sizes}}
    options |= {"measure": {"root_pbe": problem.projected_bellman_error}}
    return {
        "TDRC": fa.sweep(gradient_td, tdrc, env, **options),
        "TDC": fa.sweep(gradient_td, tdrc.replace(regularization=0), env, **options),
        "TD": fa.sweep(td0, td0.Config(approximator, gamma), env, **options),
    }


results, problem = {}, fa.exact.Problem(walk, 1, **policies)
for name, table in size(tables, {"tabular": tables["tabular"]}).items():
    linear = fa.Linear(fa.features.Table(table))
    each = compare(linear, 1, walk, problem, 3000, 2.0 ** np.arange(-8, -1), policies)
    results[f"Walk, {name} features"] = each
    best = {k: fa.analysis.scores(x, "root_pbe").mean("seed").min().item() for k, x in each.items()}
    print(
        name,
        {k: round(x, 4) for k, x in best.items()},
        f"TDRC / TD: {best['TDRC'] / best['TD']:.2f}",
    )

axes = plt.figure(figsize=(12, 7), layout="constrained").subplots(2, 2).ravel()
for ax, (title, each) in zip(axes, results.items(), strict=False):
    fa.analysis.plot_sensitivity(each, variable="root_pbe", ax=ax).set(title=title)

star = fa.Linear(baird.FEATURES, baird.WEIGHTS)
each = compare(star, 0.99, "Baird", baird.PROBLEM, 6000, [2**-7], baird.POLICIES)
fa.analysis.plot_curves(each, "root_pbe", ax=axes[3], band=None).set(
    title="Baird's counterexample", yscale="log", ylim=(1e-3, 1e4)
)
for name, sweep in each.items():
    print(f"{name} on Baird: last root PBE {sweep.root_pbe.isel(step=-1).mean():.3g}")
config = gradient_td.Config(star, step_size=2**-7, method="tdrc")
state = fa.train(gradient_td, config, "Baird", steps=size(2_000_000, 1), **baird.POLICIES)
print(f"TDRC on Baird: root VE after 2M steps {baird.PROBLEM.value_error(state):.2g}")
save()

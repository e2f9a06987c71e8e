"""Sutton's (1992) tracking problem: IDBD, Autostep and ObGD against the best fixed step size."""

import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import td0
from jaxrl_fa.step_rules import IDBD, Autostep, ObGD

fixed = td0.Config(fa.Linear(fa.features.Identity()), gamma=0, step_size=0.05)
track = {"squared_error": lambda state, t: td0.td_error(state, t) ** 2}
left, middle, right = panels(3)


def sweep(config, grid=None, steps=30_000, points=3, **options):
    sizes = {"seeds": size(30, 2), "steps": size(steps, points), "points": points}
    return fa.sweep(td0, config, "Tracking", grid=grid, track=track, **sizes, **options)


def late_error(results):
    """The paper's measure: over 10,000 steps, after 20,000."""
    return results.squared_error.isel(step=-1).mean("seed", skipna=False)


meta = "step_rule.meta_step_size"
for label, config, name, values, expected in [
    ("fixed α", fixed, "step_size", np.geomspace(0.005, 0.07, 10), 3.5),
    ("IDBD, by θ", fixed.replace(step_rule=IDBD()), meta, np.geomspace(1e-4, 0.015, 10), 1.5),
    ("Autostep, by μ", fixed.replace(step_rule=Autostep()), meta, np.geomspace(1e-3, 1, 10), None),
    ("ObGD, by α", fixed.replace(step_rule=ObGD()), "step_size", np.geomspace(0.005, 1, 10), None),
]:
    errors = late_error(sweep(config, {name: values}))
    left.semilogx(values, errors, marker=".", label=label)
    landmark(f"least squared error of {label}", errors.min(), expected or "no figure")
left.set(
    xlabel="step size, or meta step size", ylabel="squared error", title="Sensitivity", ylim=(0, 6)
)
left.legend()

measure = {"alpha": lambda state: state.step_sizes()}
run = sweep(fixed.replace(step_rule=IDBD(0.001)), steps=250_000, points=50, measure=measure)
alpha = run.alpha.mean("seed").values
middle.plot(run.step / 1000, alpha[:, :5].mean(1), label="5 relevant inputs")
middle.plot(run.step / 1000, alpha[:, 5:].mean(1), label="15 irrelevant inputs")
middle.set(xlabel="thousands of steps", ylabel="mean step size", title="IDBD with θ = 0.001")
middle.legend()
landmark("step size of relevant inputs", alpha[-1, :5].mean(), 0.13)
landmark("step size of irrelevant inputs", alpha[-1, 5:].mean(), "under 0.007")

scales = size([0.01, 0.1, 1, 10, 100], [100])
for first in 0.01, 1e6:
    config = fixed.replace(step_size=first, step_rule=Autostep())
    errors = late_error(sweep(config, {"env.scale": scales}))
    right.semilogx(scales, errors, marker=".", label=f"first step size {first:g}")
    print(f"Autostep from {first:g}, at each scale:", errors.values.round(2))
right.axhline(5, color="gray", linestyle=":", label="predicting 0")
right.set(xlabel="scale of the inputs", ylabel="squared error", title="Autostep", ylim=(0, 6))
right.legend()
save()

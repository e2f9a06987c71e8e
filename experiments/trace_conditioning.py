"""SwiftTD against true online TD(λ), on a conditioning stream in which most inputs are distractors."""

import numpy as np
from common import panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import swift_td, true_online_td

env, linear = fa.envs.make("TraceConditioning"), fa.Linear(fa.features.Identity())
truth = fa.exact.Rollouts(env, gamma=0.9, states=size(2000, 5), rollouts=size(100, 2), spacing=13)
options = {
    "seeds": size(10, 2),
    "steps": size(100_000, 20),
    "points": 20,
    "grid": {"step_size": np.geomspace(1e-4, 1, 9)},
    "measure": {"value_error": truth.value_error},
}
results = {
    "SwiftTD": fa.sweep(swift_td, swift_td.Config(linear, gamma=0.9), env, **options),
    "true online TD(λ)": fa.sweep(
        true_online_td, true_online_td.Config(linear, 0.9), env, **options
    ),
}
for name, each in results.items():
    errors = fa.analysis.scores(each, last=0.5).mean("seed", skipna=False)
    print(f"{name}: root VE at each step size", errors.values.round(4))

left, right = panels(2)
fa.analysis.plot_sensitivity(results, last=0.5, ax=left).set(ylim=(0, 0.4))
state = fa.train(swift_td, swift_td.Config(linear, gamma=0.9), env, steps=options["steps"])
image = right.imshow(state.step_sizes().reshape(12, 20), norm="log", aspect="auto")
right.set_yticks(range(12), ["CS", "US", *(f"distractor {k}" for k in range(1, 11))])
right.set(xticks=range(0, 20, 5), xlabel="steps since the stimulus began")
right.figure.colorbar(image, label="SwiftTD's step size")
save()

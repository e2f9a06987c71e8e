"""DQN, PQN and stream Q on MinAtar Breakout, under the published protocol."""

from common import folder, landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, stream_q

env, results = fa.envs.make("Breakout-MinAtar"), {}
for name, learner, seeds, steps in (
    ("DQN", dqn, 1, 1e6),
    ("PQN", pqn, 2, 2e6),
    ("stream Q", stream_q, 2, 3e6),
):
    config = fa.presets.config(learner, env)
    results[f"{name}, {seeds} seed{'s' * (seeds > 1)}"] = sweep = fa.sweep(
        learner,
        config,
        env,
        seeds=size(seeds, 1),
        steps=size(steps, 1280),
        points=50,
        out=folder(f"breakout-{name}"),
    )
    last = fa.analysis.scores(sweep, last=0.1).mean(skipna=False)
    landmark(
        f"{name}, training return in the last tenth of {steps:,.0f} frames", last, "9 for DQN at 1M"
    )
fa.analysis.plot_curves(results, band=None, ax=panels()).set(
    xlabel="frames", ylabel="training return"
)
save()

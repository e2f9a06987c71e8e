"""QRC(λ) beside stream Q: deep control from one transition at a time, with no replay."""

from common import folder, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import qrc, stream_q

tasks = [
    (fa.envs.make("Acrobot-v1"), 10, 500_000),
    (fa.envs.make("Breakout-MinAtar", all_actions=False), 3, 500_000),
]

panels = {}
for env, seeds, steps in size(tasks, tasks[:1]):
    results = panels[env.name] = {}
    for name, learner in {"QRC(λ)": qrc, "stream Q": stream_q}.items():
        results[name] = fa.sweep(
            learner,
            fa.presets.config(learner, env, steps=steps),
            env,
            seeds=size(seeds, 2),
            steps=size(steps, 1000),
            points=size(25, 2),
            out=folder(f"streaming-{name}-{env.name}"),
        )
        print(
            f"{name} on {env.name}:",
            fa.analysis.scores(results[name], last=size(0.2, 1)).values.round(1),
            flush=True,
        )
fa.analysis.plot_panels(panels)
save()

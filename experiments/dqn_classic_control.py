"""DQN at its default settings for each classic control task."""

from common import folder, landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn

tasks = [
    ("CartPole-v1", 16, 500_000, 475),
    ("Acrobot-v1", 10, 300_000, -100),
    ("MountainCar-v0", 10, 400_000, -130),
]
for ax, (env, seeds, steps, aim) in zip(panels(3), tasks, strict=True):
    results = fa.sweep(
        dqn,
        fa.presets.config(dqn, env),
        env,
        seeds=size(seeds, 2),
        steps=size(steps, 100),
        points=20,
        measure={"greedy_return": fa.greedy_return(dqn, env, episodes=20)},
        out=folder(f"dqn-{env}"),
    )
    landmark(
        f"{env}, last median greedy return",
        results.greedy_return[:, -1].median(skipna=False),
        f"at least {aim}",
    )
    fa.analysis.plot_curves(
        {"median and range of seeds": results}, "greedy_return", band="tolerance", ax=ax
    ).set(title=env)
save()

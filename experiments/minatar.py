"""PQN, DQN and Rainbow on the five MinAtar games. It takes hours, and resumes if it is stopped."""

import matplotlib.pyplot as plt
from common import folder, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, rainbow

games = ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"]
# Each has the protocol of the scores that it is compared with.
rows = [
    ({"pqn": pqn}, "gymnax", 3, 1e7),
    ({"dqn": dqn, "rainbow": rainbow}, "published", 2, 1e6),
]

figure = plt.figure(figsize=(16, 6), layout="constrained")
for axes, (learners, protocol, seeds, steps) in zip(figure.subplots(2, 5), rows, strict=True):
    for ax, game in zip(axes, size(games, ["Breakout"]), strict=False):
        env, results = fa.envs.make(f"{game}-MinAtar", protocol=protocol), {}
        for name, learner in learners.items():
            results[name] = fa.sweep(
                learner,
                fa.presets.config(learner, env, steps=steps),
                env,
                seeds=size(seeds, 2),
                steps=size(steps, 1280),
                points=50,
                out=folder(f"minatar-{name}-{game}"),
            )
            last = fa.analysis.scores(results[name], last=0.1)
            print(game, name, last.values.round(1), *fa.analysis.summary(results[name]))
        fa.analysis.plot_curves(results, band=None, ax=ax).set(title=game)
save()

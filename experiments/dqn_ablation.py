"""DQN on CartPole with replay and fixed targets, with each alone, and with neither."""

from common import folder, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn

# Without replay, a minibatch is the transitions since the last one, so no data goes unused.
grid = {
    "replay_capacity": {"replay": 50_000, "no replay": 4},
    "target_period": {"fixed": 500, "moving": 1},
}
config = dqn.Config(fa.Neural(fa.networks.MLP()), train_period=4)
results = fa.sweep(
    dqn,
    config,
    "CartPole-v1",
    seeds=size(12, 2),
    steps=size(200_000, 100),
    points=40,
    grid=grid,
    out=folder("ablation"),
)
print(*fa.analysis.summary(results), sep="\n")
fa.analysis.plot_curves(
    results.rename(replay_capacity="memory", target_period="targets"), ax=panels()
)
save()

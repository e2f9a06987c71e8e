"""DQN on Pong from pixels, with the short-budget preset. It takes about an hour on one core."""

from common import SMALL, folder, landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn

env = fa.envs.make("ALE/Pong-v5", protocol=fa.presets.ATARI["short"].protocol)
config = fa.presets.config(dqn, env, preset="short", replay_capacity=size(100_000, 100))
results = fa.sweep(dqn, config, env, steps=size(300_000, 20), points=30, out=folder("pong"))
landmark(
    "score in the last tenth",
    fa.analysis.scores(results, last=0.1).item(),
    "above random play's -20.7",
)
ax = fa.analysis.plot_curves(results, ax=panels())
ax.axhline(-20.7, color="grey", linestyle=":")
ax.set(xlabel="agent steps", ylabel="score of training games")
save()
if not SMALL:
    fa.analysis.save_gif(
        dqn, fa.load_state(folder("pong"), dqn, config, env), env, "figures/atari_pong.gif"
    )

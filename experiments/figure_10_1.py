"""The cost-to-go that SARSA learns on mountain car."""

import jax
import mountain_car
import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa

env, config = mountain_car.ENV, mountain_car.config(sarsa, step_size=0.5 / 8)
stages = [{"steps": 428}, {"episodes": 12}, {"episodes": 104}, {"episodes": size(9000, 105)}]
for ax, stage in zip(panels(4, projection="3d"), stages, strict=True):
    state = fa.train(sarsa, config, env, **stage)
    fa.analysis.plot_values(sarsa, state, env, cost_to_go=True, ax=ax)
    ax.set(xlabel="position", ylabel="velocity", title="{1:,} {0}".format(*stage.popitem()))
    ax.set_box_aspect(None, zoom=0.85)
save()

points = np.stack(np.meshgrid(*np.linspace(env.low, env.high, 100).T), -1).reshape(-1, 2)
states = [
    fa.train(sarsa, config, env, seed=seed, episodes=size(9000, 2)) for seed in range(size(10, 1))
]
peaks = [-jax.vmap(sarsa.predict, (None, 0))(state, points).max(1).min() for state in states]
landmark("peak cost-to-go after 9,000 episodes", np.mean(peaks), "118 ± 1")

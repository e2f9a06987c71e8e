"""The distributions of return that C51, QR-DQN and IQN learn, beside the exact one.

An episode is three tosses of a coin. The first pays 4 for heads, and γ = ½ halves each later one,
so the returns 0, 1, …, 7 are equally likely. Stopping pays 1.
"""

import flax.linen as nn
import numpy as np
from common import panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
from jaxrl_fa.distributions import Categorical, Implicit, Quantile

# States 2k − 1 and 2k follow tails and heads at toss k. Those from 5 up are terminal.
moves, rewards = np.zeros((2, 5, 2, 7))
for state in range(5):
    tails = 2 * ((state + 1) // 2) + 1
    moves[state, 1, tails : tails + 2], rewards[state, 1, tails + 1] = 0.5, 4
moves[:, 0, 5], rewards[:, 0, 5] = 1, 1
env = fa.envs.FiniteMDP(moves, rewards)

distributions = {
    "C51": Categorical(-1, 9, atoms=21),
    "QR-DQN": Quantile(32, kappa=0),
    "IQN": Implicit(32, kappa=0),
}
for ax, (name, distribution) in zip(panels(3), distributions.items(), strict=True):
    config = dqn.Config(
        fa.Neural(nn.Embed(5, 32)),
        gamma=0.5,
        epsilon=1,
        step_size=fa.schedules.Exponential(0.01, 1e-4, 10_000),
        distribution=distribution,
    )
    state = fa.train(dqn, config, env, steps=size(80_000, 10))
    fa.analysis.plot_distribution(dqn, state, 0, cumulative=True, actions=["stop", "toss"], ax=ax)
    print(f"{name}: values {dqn.predict(state, 0)}")
    ax.plot(np.arange(8) + 0.5, np.arange(1, 9) / 8, "k.", clip_on=False)
    ax.set(title=f"{name}; the dots are exact")
save()

"""Batch against online methods on mountain car, for equal numbers of samples.

Batch methods get one fixed set of random transitions from random states. Online ones start each
episode in the valley and choose their own actions.
"""

import jax
import numpy as np
from common import panels, save, size
from sklearn.ensemble import ExtraTreesRegressor

import jaxrl_fa as fa
from jaxrl_fa.control import fitted_q, lspi, q_learning, sarsa_lambda

env = fa.envs.make("MountainCar-v0", max_steps=500)
source = fa.envs.make("MountainCarExploringStarts", max_steps=1)
tiles = fa.Linear(fa.features.TileCoding(env.low, env.high))
basis = fa.Linear(fa.features.RadialBasis(env.low, env.high, centres=7, normalised=True))
trees = fa.Regressor(ExtraTreesRegressor(10, min_samples_leaf=2, random_state=0))


def batch(learner, config, iterations):
    def train(seed, samples):
        data = fa.collect(source, jax.random.key(seed), samples)
        state = learner.init(config, jax.random.key(seed), data.obs[0], num_actions=3)
        for _ in range(size(iterations, 2)):
            state = learner.update(state, data)
        return state

    return learner, train


def online(learner, **settings):
    config = learner.Config(tiles, gamma=1, epsilon=0, step_size=0.5 / 8, **settings)
    return learner, lambda seed, samples: fa.train(learner, config, env, seed=seed, steps=samples)


methods = {
    "LSPI": batch(lspi, lspi.Config(basis, gamma=0.98), iterations=15),
    "fitted Q, extra trees": batch(fitted_q, fitted_q.Config(trees, gamma=0.98), iterations=70),
    "SARSA(0.9)": online(sarsa_lambda, trace="replacing"),
    "Q-learning": online(q_learning),
}
ax, sizes, seeds = panels(), size([1000, 3000, 10_000], [300]), range(size(3, 1))
for name, (learner, train) in methods.items():
    evaluate = jax.jit(
        lambda state, key, learner=learner: fa.evaluate(
            learner, state, env, key, episodes=20
        ).mean()
    )
    returns = np.array(
        [[evaluate(train(seed, n), jax.random.key(1000 + seed)) for n in sizes] for seed in seeds]
    )
    print(f"{name}: mean greedy return {returns.mean(0).round()} after {sizes} samples")
    ax.semilogx(sizes, returns.mean(0), ".-", label=name)
    ax.fill_between(sizes, returns.min(0), returns.max(0), alpha=0.2)
ax.set(xlabel="samples", ylabel="greedy return (mean and range of seeds)")
ax.legend()
save()

"""Continuous actions: SARSA(λ) on Pendulum, with the torque as an input and five candidates."""

import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa_lambda

env = fa.envs.make("Pendulum-v1")
tiles = fa.features.TileCoding(
    (*env.low, -2), (*env.high, 2), tiles=(6, 6, 8, 2), tilings=8, hash_size=2**13
)
values = fa.ActionInput(fa.Linear(tiles), actions=np.linspace(-2, 2, 5))
config = sarsa_lambda.Config(
    values, gamma=0.97, lam=0.7, epsilon=0.02, step_size=0.3 / 8, trace="replacing"
)
measure = {"greedy_return": fa.greedy_return(sarsa_lambda, env, episodes=size(50, 2))}
results = fa.sweep(
    sarsa_lambda,
    config,
    env,
    seeds=size(10, 2),
    steps=size(500_000, 400),
    points=20,
    measure=measure,
)
landmark("mean greedy return", results.greedy_return[:, -1].mean(skipna=False), "above -250")
fa.analysis.plot_curves(results, "greedy_return", ax=panels())
save()

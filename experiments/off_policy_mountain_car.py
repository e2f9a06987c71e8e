"""TDC against emphatic TD, evaluating one policy from another's steps on mountain car.

The step sizes are stable ones, not each method's best.
"""

import jax.numpy as jnp
from common import panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import emphatic_td, gradient_td, td0


def policy(obs):
    """Push the way that the car is moving."""
    return jnp.where(obs[1] < 0, 0, 2)


def behaviour(obs):
    return 0.9 * (jnp.arange(3) == policy(obs)) + 0.1 / 3


env = fa.envs.make("MountainCar-v0", max_steps=None)
truth = fa.exact.Rollouts(env, 1.0, policy, behaviour, rollouts=2)  # the policy is deterministic
tiles, results = fa.Linear(fa.features.TileCoding(env.low, env.high, tiles=4, tilings=5)), {}
for name, learner, step_size in (
    ("TD(0)", td0, 1e-2),
    ("TDC", gradient_td, 1e-2),
    ("emphatic TD", emphatic_td, 2e-5),
):
    results[name] = fa.sweep(
        learner,
        learner.Config(tiles, gamma=1, step_size=step_size),
        env,
        seeds=size(30, 2),
        steps=size(500_000, 1000),
        policy=policy,
        behaviour=behaviour,
        measure={"value_error": truth.value_error},
    )
    print(name, fa.analysis.summary(results[name]))
fa.analysis.plot_curves(results, ax=panels()).set(ylabel="root VE", ylim=(0, None))
save()

"""A horde answers 1,000 questions about puddle world, off-policy, from one random walk."""

import jax
import jax.numpy as jnp
import numpy as np
from common import panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.prediction import gradient_td, horde

env = fa.envs.make("PuddleWorld")
spots = np.stack(np.meshgrid(*[np.linspace(0.05, 0.95, 10)] * 2), -1).reshape(-1, 2)


def nearness(t):
    return jnp.exp(-((t.next_obs - spots) ** 2).sum(1) / 0.05)


# How near to each of 100 spots will I be, over two horizons, if I wander or lean one of four ways?
policies = [None, *(0.15 + 0.4 * np.eye(4))]
questions = [fa.Question(nearness, gamma, p, count=100) for p in policies for gamma in (0.5, 0.9)]

tiles = fa.Linear(fa.features.TileCoding(env.low, env.high))
steps = size(500_000, 100)
each = gradient_td.Config(tiles, step_size=fa.schedules.Linear(0.03, 0.001, steps))
truth = fa.exact.Rollouts(env, 0.9, "uniform", states=size(200, 2), rollouts=size(100, 2))
answers = truth.answers(questions)
state = fa.train(horde, horde.Config(each, questions), env, steps=steps, policy="uniform")

scale = (answers.values**2).mean(0) ** 0.5
errors = answers.value_error(state) / scale
print(
    f"Root VE as a share of each answer's size: median {np.median(errors):.3f}, worst {errors.max():.3f}"
)
print(f"The rollouts' own: median {np.median(answers.standard_error / scale):.3f}")

left, right = panels(2)
left.plot(answers.values[:20].ravel(), horde.predict(state, truth.observations)[:20].ravel(), ",")
left.set(
    xlabel="Monte Carlo answer", ylabel="the horde's answer", title="1,000 questions, 20 states"
)
grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 50)] * 2), -1)
shown = jax.device_get(horde.predict(state, grid))[..., 555]
right.figure.colorbar(right.imshow(shown, origin="lower", extent=(0, 1, 0, 1)), label="answer")
right.plot(*spots[55], "w+")
right.set(xlabel="x", ylabel="y", title="Nearness to +, leaning right, γ = 0.9")
save()

"""Sweeps on environments and measures of kinds that the built-in ones lack."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, q_learning
from jaxrl_fa.envs import Outcome
from tests.support import configure, sweep


class Counter(fa.envs.Env):
    """Five steps, each of which pays `pay(time)`."""

    name, num_actions, max_steps, protocol = "Counter", 2, None, {}

    def __init__(self, show=lambda time: jnp.ones(1) * time, pay=lambda time: jnp.ones(())):
        self.show, self.pay = show, pay

    def reset(self, key):
        time = jnp.zeros((), jnp.int32)
        return time, self.show(time)

    def step(self, key, time, action):
        return Outcome(time + 1, self.show(time + 1), self.pay(time), time == 4, time < 0)


@pytest.mark.parametrize("learner", [dqn, pqn])
@pytest.mark.parametrize("join", [tuple, list])
def test_a_tuple_of_numbers_is_one_vector_in_each_of_several_environments(learner, join):
    config = configure(learner, fa.Linear(lambda obs: obs / 5), num_envs=2, replay_capacity=8)

    def weights(join):
        env = Counter(show=lambda time: join([1.0 * time, 5.0 - time]))
        return fa.train(learner, config, env, steps=20).params

    np.testing.assert_allclose(weights(join), weights(jnp.array), rtol=1e-6)


def solved(number):
    """64 Σ 1/k over k from 1 to 8, by solving eight systems."""
    matrices = jnp.eye(64) * jnp.arange(1.0, 9)[:, None, None] + 0 * number
    return jnp.linalg.solve(matrices, jnp.ones((8, 64, 1))).sum()


def sweep_with_linear_systems():
    config = q_learning.Config(fa.Linear(lambda obs: obs))
    measure = {
        "solved": lambda state: jax.checkpoint(solved)(state.step),
        "greedy": fa.greedy_return(q_learning, Counter(pay=solved), episodes=8),
    }
    results = sweep(q_learning, config, Counter(), seeds=8, steps=40, points=20, measure=measure)
    print(results.solved.mean().item(), results.greedy.mean().item())


def test_batches_of_linear_systems_on_every_core_do_not_deadlock():
    script = "from tests.runner.test_own_environments import *; sweep_with_linear_systems()"
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=180)
    each = 64 * sum(1 / k for k in range(1, 9))
    assert list(map(float, output.split())) == pytest.approx([each, 5 * each], rel=1e-5)

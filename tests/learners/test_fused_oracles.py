"""`fa.sweep` and `fa.train` equal the NumPy oracles when the loop is one optimised CPU kernel."""

import os
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jaxrl_fa as fa
from jaxrl_fa._xla import cpu
from jaxrl_fa.control import dqn
from jaxrl_fa.envs.base import Env, Outcome
from tests import oracles
from tests.learners.comparing import Minibatches, pair, weights
from tests.support import LEARNERS, configure, random_steps, stack, sweep

STEPS, POINTS, SEEDS = 48, 2, [0, 1, 2]
SCRIPT = random_steps(STEPS + 1)
TARGET, BEHAVIOUR = np.array([0.5, 0.3, 0.2]), np.array([0.3, 0.3, 0.4])
SETTINGS = {"gamma": 0.9, "lam": 0.7, "step_size": 0.05, "epsilon": 0.3, "beta": 0.1, "n": 3}

pytestmark = [
    pytest.mark.optimised,
    pytest.mark.skipif(os.environ.get("LOOP") == "accelerator", reason="nothing is fused"),
]


class Scripted(Env):
    """Plays `SCRIPT`, and adds the number of the action to each reward. Its state is the time."""

    name, num_actions, max_steps, protocol = "Scripted", 3, None, {}

    def _line(self, time):
        return jax.tree.map(lambda column: jnp.asarray(column)[time], stack(SCRIPT))

    def reset(self, key):
        return self.restart(key, jnp.zeros((), int))

    def restart(self, key, time):
        return time, self._line(time).obs

    def step(self, key, time, action):
        t = self._line(time)
        return Outcome(time + 1, t.next_obs, t.reward + action, t.terminated, t.truncated)


# A sweep averages what it tracks. These are 0 at all steps but one, so the loop need not pause.
TRACK = {
    "action": lambda state, t: (jnp.arange(STEPS) == state.step) * t.action,
    "next_action": lambda state, t: (
        (jnp.arange(STEPS) == state.step) * (0 if t.next_action is None else t.next_action)
    ),
    "first": lambda state, t: (state.step == 0) * ravel_pytree(state.params)[0],
}


def fused(run, *args, **options):
    assert not jax.config.read("jax_disable_most_optimizations")
    with mock.patch.object(cpu, "fuse", wraps=cpu.fuse) as fuse:
        result = run(*args, Scripted(), steps=STEPS, device="cpu", **options)
    assert fuse.called
    return result


def runs_of(learner, config, **options):
    """For each seed of a sweep: its first weights, the steps that it took, and its weights at each point."""
    measure = {"w": lambda state: ravel_pytree(state.params)[0]}
    results = fused(
        sweep, learner, config, seeds=SEEDS, points=POINTS, track=TRACK, measure=measure, **options
    )
    for seed in SEEDS:
        run = results.sel(seed=seed)
        first, *actions = (
            np.float64(run[name].mean("step")) * STEPS
            for name in ("first", "action", "next_action")
        )
        actions = np.rint(actions).astype(int).T
        steps = [_as_taken(learner, t, *each) for t, each in zip(SCRIPT, actions, strict=False)]
        yield first, steps, run.w.values


def _as_taken(learner, line, action, next_action):
    taken = {"action": action, "next_action": next_action, "ratio": 1.0}
    if not hasattr(learner, "act"):
        taken = {"action": 0, "next_action": 0, "ratio": TARGET[action] / BEHAVIOUR[action]}
    return SimpleNamespace(**vars(line) | taken | {"reward": line.reward + action})


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("td0", "network", {}),
        ("true-online-td", "tiles", {}),
        ("gradient-td", "dense", {}),
        ("sarsa", "tiles", {}),
        ("sarsa-lambda", "tiles", {"trace": "replacing"}),
        ("n-step-sarsa", "tiles", {}),
        ("lambda-return-control", "tiles", {}),
        ("q-lambda", "tiles", {}),
        ("stream-q", "network", {}),
    ],
    ids=str,
)
def test_a_fused_sweep_equals_the_oracle_at_each_point(name, model, options):
    learner, is_control = LEARNERS[name], hasattr(LEARNERS[name], "act")
    oracle_model, approximator = pair(model, is_control)
    config = configure(learner, approximator, **SETTINGS | options)
    policies = {} if is_control else {"policy": TARGET, "behaviour": BEHAVIOUR}
    for first, steps, learnt in runs_of(learner, config, **policies):
        ends = np.arange(1, POINTS + 1) * STEPS // POINTS
        expected = [oracles.ORACLES[name](oracle_model, first, config, steps[:end]) for end in ends]
        np.testing.assert_allclose(learnt, expected, atol=3e-4)
    if name in ("sarsa", "sarsa-lambda"):  # nothing is tracked here, so the kernel is another
        trained = fused(fa.train, learner, config, seed=SEEDS[-1])
        np.testing.assert_allclose(weights(trained), expected[-1], atol=3e-4)


def test_fused_dqn_equals_the_oracle_as_its_buffer_wraps():
    oracle_model, approximator = pair("network")
    replay = {"replay_capacity": 10, "batch_size": 4, "learning_starts": 5, "train_period": 2}
    config = configure(dqn, approximator, target_period=7, **SETTINGS | replay)
    *_, (first, steps, learnt) = runs_of(dqn, config)
    trained = fused(fa.train, dqn, config, seed=SEEDS[-1])

    # A kernel cannot report its minibatches. They depend on the seed alone, so draw them again.
    minibatches = Minibatches([t.obs for t in steps])
    watched = config.replace(approximator=minibatches.watching(approximator))
    fa.train(dqn, watched, Scripted(), seed=SEEDS[-1], steps=STEPS, device="cpu")
    expected = oracles.dqn(oracle_model, first, config, steps, lambda _: minibatches.take())
    np.testing.assert_allclose([learnt[-1], weights(trained)], [expected] * 2, atol=3e-4)

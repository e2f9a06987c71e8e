"""Each update equals its independent NumPy oracle on random trajectories."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

import jaxrl_fa as fa
from tests import oracles
from tests.support import (
    BATCH,
    LEARNERS,
    Tanh,
    configure,
    is_linear_only,
    random_steps,
    scan,
    stack,
    start,
)

STEPS = 16
MODELS = {
    "tiles": (oracles.Tiles, fa.features.TileCoding((0, 0), (1, 1), tiles=2, tilings=2)),
    "dense": (oracles.Dense, fa.features.Identity()),
    "network": (oracles.Network, None),
}
CASES = [
    (name, model, {})
    for name, learner in LEARNERS.items()
    for model in ("tiles", "dense" if is_linear_only(learner) else "network")
] + [
    ("sarsa", "dense", {}),
    ("td-lambda", "tiles", {"trace": "replacing"}),
    ("sarsa-lambda", "tiles", {"trace": "replacing"}),
    ("q-lambda", "tiles", {"trace": "replacing"}),
    ("gradient-td", "tiles", {"method": "gtd2"}),
    ("n-step-td", "tiles", {"n": 1}),
    ("fitted-q", "dense", {}),
    ("dqn", "network", {"double": True, "loss": "huber", "tau": 0.3}),
    ("dqn", "dense", {"clip_rewards": True, "train_period": 3, "learning_starts": 4}),
]


@pytest.mark.parametrize(("name", "model", "options"), CASES, ids=str)
def test_update_equals_its_oracle(name, model, options):
    learner, (oracle_model, features) = LEARNERS[name], MODELS[model]
    is_control = hasattr(learner, "act")
    actions = 3 if is_control else 1
    approximator = fa.Neural(Tanh())
    if features is not None:
        shape = (actions, features(np.zeros(2)).size)[not is_control :]
        approximator = fa.Linear(features, initial=np.random.default_rng(0).normal(size=shape))
    run = jax.jit(learner.update if name in BATCH else functools.partial(scan, learner))
    fixed = {"target_period": 4, "rollout_steps": 5, "max_grad_norm": 1.0, "regularization": 2.0}
    fixed |= {"batch_size": STEPS, "epochs": 1 if name in BATCH else 2, "beta": 0.1, "epsilon": 0.3}
    unit = st.floats(0, 1, width=32, allow_subnormal=False)
    ends = st.sampled_from(["", "", "", "terminated", "truncated", "terminated and truncated"])

    @given(st.integers(0, 1000), st.lists(ends, min_size=STEPS, max_size=STEPS), unit, unit, unit)
    def check(seed, ends, gamma, lam, alpha):
        numbers = {"gamma": gamma, "lam": lam, "step_size": 0.01 + 0.05 * alpha}
        config = configure(learner, approximator, **fixed | numbers | options)
        steps = random_steps(STEPS, seed, ends)
        state = start(learner, config, steps[0].obs)
        learnt = run(state, stack(steps))

        ignored = {"ratio": 1.0} if is_control else {"action": 0, "next_action": 0}
        records = [SimpleNamespace(**vars(t) | ignored) for t in steps]
        first = np.array(ravel_pytree(state.params)[0], np.float64)
        expected = oracles.ORACLES[name](oracle_model(actions), first, config, records)
        np.testing.assert_allclose(ravel_pytree(learnt.params)[0], expected, rtol=3e-4, atol=3e-4)
        assert learnt.step == STEPS

    check()

"""Each update equals its independent NumPy oracle on random trajectories."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_fa.control import dqn, pqn
from tests import oracles
from tests.learners.comparing import Minibatches, pair, weights
from tests.support import (
    BATCH,
    LEARNERS,
    PLAIN,
    configure,
    is_linear_only,
    random_steps,
    scan,
    stack,
    start,
)

STEPS = 16
CASES = [
    (name, model, {})
    for name, learner in LEARNERS.items()
    if name in PLAIN
    for model in ("tiles", "dense" if is_linear_only(learner) else "network")
] + [
    ("sarsa", "dense", {}),
    ("td-lambda", "tiles", {"trace": "replacing"}),
    ("sarsa-lambda", "tiles", {"trace": "replacing"}),
    ("q-lambda", "tiles", {"trace": "replacing"}),
    ("gradient-td", "tiles", {"method": "gtd2"}),
    ("gradient-td", "tiles", {"method": "tdc", "lam": None, "regularization": None}),
    ("gradient-td", "dense", {"method": "tdrc", "beta": None, "regularization": None}),
    ("gradient-td", "tiles", {"method": "tdrc", "lam": None}),
    ("swift-td", "tiles", {"meta_step_size": 0.05, "step_size_decay": 0.8}),
    ("swift-td", "dense", {"meta_step_size": 0.05, "max_step_size": 0.5}),
    ("qrc", "tiles", {"secondary_ratio": 3}),
    ("n-step-td", "tiles", {"n": 1}),
    ("fitted-q", "dense", {}),
    ("dqn", "network", {"double": True, "loss": "huber", "tau": 0.3}),
    ("munchausen", "network", {"double": True, "temperature": 0.7, "bonus_limit": 0.8}),
    ("pqn", "dense", {"clip_rewards": True}),
    ("dqn", "dense", {"clip_rewards": True, "train_period": 3, "learning_starts": 4}),
    *[(name, "dense", {"variable_discount": True}) for name in PLAIN if "differential" not in name],
]


def with_discounts(steps, seed):
    discounts = np.random.default_rng(seed).choice([0, 0.3, 0.8, 1], len(steps))
    return [t.replace(discount=discount) for t, discount in zip(steps, discounts, strict=True)]


@pytest.mark.parametrize(("name", "model", "options"), CASES, ids=str)
def test_update_equals_its_oracle(name, model, options):
    learner = LEARNERS[name]
    is_control = hasattr(learner, "act")
    oracle_model, approximator = pair(model, is_control)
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
        steps = with_discounts(steps, seed) if options.get("variable_discount") else steps
        state = start(learner, config, steps[0].obs)
        learnt = run(state, stack(steps))

        ignored = {"ratio": 1.0} if is_control else {"action": 0, "next_action": 0}
        records = [SimpleNamespace(**vars(t) | ignored) for t in steps]
        own = {"theta": weights(state.replace(params=state.secondary))} if name == "qrc" else {}
        expected = oracles.ORACLES[name](oracle_model, weights(state), config, records, **own)
        np.testing.assert_allclose(weights(learnt), expected, rtol=3e-4, atol=3e-4)
        assert learnt.step == STEPS

    check()


def learn_side_by_side(learner, model, length, **settings):
    """Feed each environment a trajectory. Gives the last state, its minibatches, and an oracle's inputs."""
    oracle_model, approximator = pair(model)
    envs = range(settings["num_envs"])
    rows = list(zip(*(random_steps(length, seed=env) for env in envs), strict=True))
    if settings.get("variable_discount"):
        rows = [with_discounts(row, seed) for seed, row in enumerate(rows)]
    steps = [t for row in rows for t in row]
    minibatches = Minibatches([t.obs for t in steps])
    config = configure(learner, minibatches.watching(approximator), gamma=0.9, **settings)
    state = start(learner, config, steps[0].obs)
    learnt = scan(learner, state, stack(steps if len(envs) == 1 else list(map(stack, rows))))
    assert learnt.step == len(steps)
    return learnt, minibatches, (oracle_model, weights(state), config, steps)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("network", {"num_envs": 1, "n": 1, "train_period": 1, "target_period": 7}),
        ("tiles", {"num_envs": 1, "n": 3, "train_period": 3, "clip_rewards": True}),
        ("dense", {"num_envs": 2, "n": 3, "gradient_steps": 3, "variable_discount": True}),
        ("network", {"num_envs": 3, "n": 4, "train_period": 2, "double": True, "loss": "huber"}),
        ("dense", {"num_envs": 4, "n": 2, "train_period": 5, "target_period": 3, "tau": 0.3}),
    ],
    ids=str,
)
def test_dqn_equals_its_oracle_as_its_buffer_fills_and_wraps(model, options):
    settings = {"replay_capacity": 12, "batch_size": 8, "learning_starts": 5, "target_period": 10}
    learnt, minibatches, inputs = learn_side_by_side(
        dqn, model, 60, step_size=0.1, **settings | options
    )
    ages = []

    def draw(held):
        drawn = minibatches.take()
        ages.extend(held[::-1].index(place) for place in drawn)  # each must still be held
        return drawn

    np.testing.assert_allclose(weights(learnt), oracles.dqn(*inputs, draw), atol=1e-4)
    assert minibatches.are_all_taken()
    assert set(ages) == set(range(12))


@pytest.mark.parametrize(
    ("model", "envs", "parts", "epochs"), [("network", 3, 4, 2), ("tiles", 4, 2, 3)]
)
def test_pqn_equals_its_oracle_with_several_environments_and_minibatches(
    model, envs, parts, epochs
):
    sizes = {"num_envs": envs, "rollout_steps": 4, "minibatches": parts, "epochs": epochs}
    learnt, minibatches, inputs = learn_side_by_side(
        pqn, model, 22, step_size=0.2, lam=0.7, max_grad_norm=0.8, **sizes
    )
    orders = set()

    def deal(rollout):
        dealt = np.array([minibatches.take() for _ in range(parts)])
        assert sorted(dealt.ravel()) == list(rollout)
        orders.add(tuple(dealt.ravel() - rollout.start))
        return dealt

    np.testing.assert_allclose(weights(learnt), oracles.pqn(*inputs, deal), atol=1e-4)
    assert minibatches.are_all_taken()
    assert len(orders) == 5 * epochs  # each epoch of each whole rollout is shuffled anew

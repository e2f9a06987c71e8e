"""Calling a learner from Python: on batches, after a global has changed, and from a user's `jit`."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning, stream_q
from jaxrl_fa.prediction import lstd, td0
from tests.support import (
    KEY,
    LEARNERS,
    Compilations,
    assert_close,
    configure,
    feed,
    random_steps,
    start,
    step,
)

WEIGHTS = np.array([[1.0, 0.0], [0.0, 1.0]])
POINTS = np.array([[3.0, 1.0], [0.0, 2.0], [5.0, 4.0]], "f4")


def greedy(features, obs):
    config = q_learning.Config(fa.Linear(features, initial=WEIGHTS), epsilon=0)
    return q_learning.init(config, KEY, obs, 2)


@pytest.mark.parametrize("batch", [POINTS, POINTS[:2], POINTS[:1], np.stack([POINTS, -POINTS])])
def test_a_batch_gets_a_value_and_an_action_for_each_observation(batch):
    state = greedy(lambda obs: obs, POINTS[0])
    assert np.array_equal(q_learning.predict(state, batch), batch)
    assert np.array_equal(q_learning.act(state, KEY, batch), batch.argmax(-1))
    assert np.array_equal(jax.jit(q_learning.act)(state, KEY, batch), batch.argmax(-1))


def test_batches_of_dicts_and_of_state_numbers():
    state = greedy(lambda obs: obs["x"], {"x": POINTS[0], "t": 0})
    assert q_learning.act(state, KEY, {"x": POINTS, "t": np.arange(3)}).tolist() == [0, 1, 0]
    state = greedy(fa.features.OneHot(2), 0)
    assert q_learning.act(state, jax.random.split(KEY, 3), [1, 1, 0]).tolist() == [1, 1, 0]
    with pytest.raises(fa.InputError, match="out of range"):
        q_learning.predict(state, [0, 2])


def test_each_observation_of_a_batch_explores_by_itself():
    config = q_learning.Config(fa.Linear(fa.features.OneHot(1)), epsilon=1)
    actions = q_learning.act(q_learning.init(config, KEY, 0, 2), KEY, np.zeros(400, int))
    assert 150 < actions.sum() < 250


def test_networks_and_least_squares_take_batches():
    for learner, approximator in (
        (dqn, fa.Neural(fa.networks.MLP((4,)))),
        (lstd, fa.Linear(fa.features.Identity())),
    ):
        state = start(learner, configure(learner, approximator), POINTS[0])
        state = feed(learner, state, random_steps(6))
        one_by_one = np.stack([learner.predict(state, obs) for obs in POINTS])
        assert_close(learner.predict(state, POINTS), one_by_one)


SCALE = 1.0


def scaled(obs):
    return SCALE * obs


@pytest.mark.parametrize("name", ["td0", "lspi", "fitted-q"])
def test_a_new_learner_sees_a_global_that_has_changed(name, monkeypatch):
    learner = LEARNERS[name]
    config = configure(learner, fa.Linear(scaled), step_size=0.25, regularization=0.0)
    for scale in (1.0, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        state = start(learner, config, [1.0], 1)
        state = feed(learner, state, [step([1.0], 1.0, [1.0], "terminated")])
        weight = 0.25 * scale if name == "td0" else 1 / scale
        assert state.params.item() == pytest.approx(weight)
        assert learner.predict(state, [1.0]).item() == pytest.approx(scale * weight)


def test_a_new_learner_sees_a_global_that_its_rule_reads(monkeypatch):
    update = fa.learner.update_rule(lambda state, _: state.replace(params=state.params + SCALE))
    for scale in (1.0, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        state = td0.init(td0.Config(fa.Linear(fa.features.OneHot(1))), KEY, 0)
        assert update(state, step(0, 0.0, 0)).params.item() == scale


def test_a_new_learner_with_the_same_code_compiles_nothing():
    config = td0.Config(fa.Linear(scaled))
    td0.update(td0.init(config, KEY, [1.0]), step([1.0], 1.0, [1.0]))
    with Compilations() as compiled:
        td0.update(td0.init(config, KEY, [1.0]), step([1.0], 1.0, [1.0]))
    assert compiled.count == 0


def test_a_sparse_gradient_comes_out_of_jit_and_vmap():
    state = greedy(fa.features.OneHot(2), 0)
    gradient = jax.jit(lambda state, obs: state.gradient(obs, 1))(state, 0)
    assert gradient.tolist() == [[0, 0], [1, 0]]

    @fa.learner.update_rule
    def update(state, _):
        return state.ascend(100, jax.vmap(state.gradient)(jnp.arange(2), jnp.arange(2)).sum(0))

    assert_close(update(state, step(0, 0.0, 0)).params, 2 * WEIGHTS)


@pytest.mark.parametrize("learner", [dqn, stream_q])
def test_a_neural_state_can_be_pickled(learner):
    config = fa.presets.config(learner, "CartPole-v1")
    state = start(learner, config, np.ones(4, "f4"), 2)
    copy = pickle.loads(pickle.dumps(state))
    assert jax.tree.structure(copy) == jax.tree.structure(state)
    assert np.array_equal(learner.predict(copy, np.ones(4)), learner.predict(state, np.ones(4)))

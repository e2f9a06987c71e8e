"""A transition that cannot be used is refused, and under `jit` teaches nothing, whatever the rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, q_learning
from jaxrl_fa.prediction import td0
from tests.support import (
    KEY,
    LEARNERS,
    ONLINE,
    Tanh,
    assert_close,
    configure,
    scan,
    stack,
    start,
    step,
    sweep,
)

FIVES = fa.Linear(fa.features.OneHot(3), initial=5.0)


def five_everywhere(name, **settings):
    learner = LEARNERS[name]
    return learner, start(learner, configure(learner, FIVES, step_size=0.5, **settings), 0)


@pytest.mark.parametrize("name", ONLINE)
def test_a_successor_outside_the_table_teaches_nothing(name):
    learner, state = five_everywhere(name)
    after = jax.jit(learner.update)(state, step(0, 1.0, 7, "truncated"))
    assert all(map(np.array_equal, *map(jax.tree.leaves, (after.params, state.params))))
    assert after.step == 1


@pytest.mark.parametrize(
    "name",
    [name for name in ONLINE if name not in ("lstd", "stream-q", "recurrent-pqn", "munchausen")],
)
def test_no_reward_reaches_back_across_a_bad_transition(name):
    """State 0 is left with no error, and only a trace, a window or an episode could then move it."""
    learner, state = five_everywhere(name, gamma=1.0, lam=1.0, n=3)
    steps = [step(0, 0.0, 1), step(1, 0.0, 7, "truncated"), step(2, 100.0, 0, "terminated")]
    after = scan(learner, state, stack(steps))
    assert (after.params[..., :2] == 5).all()
    assert (after.params[..., 2] != 5).any()


def test_replay_and_rollouts_do_not_join_the_steps_around_a_bad_one():
    steps = stack([step(0, 0.0, 1), step(1, 0.0, 7), step(2, 100.0, 0, "terminated")])
    settings = {"step_size": 0.5, "gamma": 1.0, "lam": 1.0, "rollout_steps": 2, "n": 2}
    for learner in (dqn, pqn):
        config = configure(learner, FIVES, replay_capacity=4, batch_size=16, **settings)
        after = scan(learner, start(learner, config, 0), steps)
        assert (after.params[:, 0] == 5).all()
        assert after.params[0, 2] > 5


def test_a_users_rule_is_guarded_too():
    class State(fa.learner.State):
        episodic = ("z",)

        z: jax.Array
        visits: jax.Array

    @fa.learner.update_rule
    def update(state, t):
        return state.replace(params=state.params + 1, z=state.z + 1, visits=state.visits + 1)

    state = State.create(td0.Config(FIVES), KEY, 0, z=jnp.ones(()), visits=jnp.ones(()))
    after = jax.jit(update)(state, step(0, 1.0, 7))
    assert (after.params == 5).all()
    assert (after.z, after.visits) == (0, 1)


def test_a_bad_transition_stops_only_its_own_run_under_vmap():
    learner, state = five_everywhere("q-learning", gamma=0.0)
    both = jax.vmap(learner.update, (None, 0))(state, stack([step(0, 1.0, 7), step(0, 1.0, 1)]))
    assert both.params[:, 0, 0].tolist() == [5, 3]


@pytest.mark.parametrize("name", ["td0", "dqn", "lstd", "monte-carlo"])
@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (step(0, np.nan, 1), "reward is a NaN"),
        (step(0, -np.inf, 1), "reward is a NaN or an infinity"),
        (step(np.int64(2**32 + 1), 0.0, 1), "4294967297 is out of range for int32"),
        (step(0, 0.0, np.array(2**32 + 1)), "4294967297 is out of range"),
        (step(2**32 + 1, 0.0, 1), "4294967297 is out of range"),
    ],
)
def test_numbers_that_would_be_misread_are_refused(name, transition, message):
    learner, state = five_everywhere(name)
    with pytest.raises(fa.InputError, match=message):
        learner.update(state, transition)


def test_wide_integers_are_refused_at_every_way_in():
    learner, state = five_everywhere("q-learning")
    batch_learner, batch_state = five_everywhere("lspi")
    wide = np.int64(2**32 + 1)
    for call in (
        lambda: learner.predict(state, wide),
        lambda: learner.act(state, KEY, wide),
        lambda: learner.update(state, step(0, 0.0, 1, action=wide)),
        lambda: FIVES.features(wide),
        lambda: batch_learner.update(batch_state, stack([step(wide, 0.0, 1)])),
    ):
        with pytest.raises(fa.InputError, match="out of range for int32"):
            call()


def test_a_nan_in_an_observation_is_refused_unless_it_is_terminal():
    state = td0.init(td0.Config(fa.Neural(Tanh())), KEY, [0.0, 0.0])
    with pytest.raises(fa.InputError, match="next_obs has a NaN"):
        td0.update(state, step([0.0, 1.0], 1.0, [np.nan, 0.0]))
    after = td0.update(state, step([0.0, 1.0], 1.0, [np.nan, 0.0], "terminated"))
    assert np.isfinite(td0.predict(after, [0.0, 1.0]))


TABLE = fa.features.OneHot(3)


@pytest.mark.parametrize(
    "features",
    [
        lambda o: TABLE(o["cell"]),
        jax.jit(lambda o: TABLE(o["cell"])),
        lambda o: jax.vmap(lambda cell: TABLE(cell).dense())(o["cell"][None])[0],
        fa.features.Concatenation([lambda o: TABLE(o["cell"])]),
    ],
)
def test_a_range_check_holds_through_a_users_function(features):
    state = td0.init(td0.Config(fa.Linear(features), step_size=0.5, gamma=0), KEY, {"cell": 0})
    assert_close(td0.update(state, step({"cell": 2}, 1.0, {"cell": 0})).params, np.r_[0, 0, 0.5])
    with pytest.raises(fa.InputError, match="out of range"):
        td0.update(state, step({"cell": 3}, 1.0, {"cell": 0}))
    with pytest.raises(fa.InputError, match="out of range"):
        td0.predict(state, {"cell": -1})


def test_a_sweep_raises_a_range_check_inside_a_users_function():
    config = q_learning.Config(fa.Linear(lambda obs: TABLE(obs)))
    with pytest.raises(fa.InputError, match="out of range"):
        sweep(q_learning, config, "AccessControl", steps=100)

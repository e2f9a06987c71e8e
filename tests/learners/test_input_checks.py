"""Bad settings and transitions are named, and loosely typed ones are understood."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa
from jaxrl_fa.prediction import lambda_return, monte_carlo, n_step_td, td0, td_lambda
from tests.learners.by_hand import IDENTITY, table, weights_after
from tests.support import (
    CONTROL,
    KEY,
    LEARNERS,
    ONLINE,
    Tanh,
    assert_close,
    configure,
    feed,
    is_linear_only,
    scan,
    stack,
    start,
    step,
    with_field,
)


@pytest.mark.parametrize("name", ONLINE)
def test_an_index_out_of_range_is_an_error_and_moves_nothing_under_jit(name):
    learner = LEARNERS[name]
    state = start(learner, configure(learner, table(1, 2, 3, 4, 5), step_size=0.5), 0)
    bad = [step(5, 1, 0, "terminated"), step(-1, 1, 0, "terminated")]
    bad += [step(0, 1, 0, "terminated", action=a) for a in (3, -1) if name in CONTROL]
    for transition in bad:
        with pytest.raises(fa.InputError, match="out of range"):
            learner.update(state, transition)
        assert_close(jax.jit(learner.update)(state, transition).params, state.params, tolerance=0)
    assert np.isnan(jax.jit(learner.predict)(state, 5)).all()


@pytest.mark.parametrize("name", with_field("max_episode_steps"))
def test_an_episode_longer_than_the_buffer_is_reported(name):
    learner, steps = LEARNERS[name], [step(0, 1, 0), step(0, 1, 0), step(0, 1, 0, "terminated")]
    state = start(learner, configure(learner, table(0), max_episode_steps=2), 0, 1)
    assert np.isfinite(feed(learner, state, steps[1:] * 2).params).all()
    with pytest.raises(fa.InputError, match="longer than max_episode_steps=2"):
        feed(learner, state, steps)
    assert np.isnan(scan(learner, state, stack(steps)).params).all()


@pytest.mark.parametrize(
    "name", [name for name, learner in LEARNERS.items() if is_linear_only(learner)]
)
def test_linear_methods_refuse_networks_by_name(name):
    with pytest.raises(
        fa.InputError, match=f"{name.replace('-', '_')} is defined only for linear.*Neural"
    ):
        LEARNERS[name].Config(fa.Neural(Tanh()))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: td0.Config(table(0), step_size=-0.1), "step_size must be 0 or more"),
        (lambda: td0.Config(table(0), step_size=[0.1, 0.2]), "step_size must be one number"),
        (lambda: td0.Config(table(0), gamma=float("nan")), "gamma must be finite"),
        (lambda: td0.Config(table(0), optimizer=optax.adam(1e-3)), r"not optax.adam\(1e-3\)"),
        (lambda: td0.Config(IDENTITY), "approximator must be"),
        (lambda: td0.Config(table(0)).replace(gama=1), "did you mean 'gamma'"),
        (
            lambda: sarsa.Config(table(0), epsilon=fa.schedules.Linear(2, 0, 9)),
            "epsilon.start must be",
        ),
        (lambda: n_step_td.Config(table(0), n=2.5), "n must be a whole number"),
        (lambda: lambda_return.Config(table(0), order="sideways"), "unknown order"),
        (lambda: td_lambda.Config(fa.Neural(Tanh()), trace="replacing"), "binary features"),
        (
            lambda: td_lambda.init(
                td_lambda.Config(fa.Linear(IDENTITY), trace="replacing"), KEY, [0.5]
            ),
            "binary",
        ),
        (
            lambda: feed(
                sarsa, start(sarsa, sarsa.Config(table(0)), 0), [step(0, 0, 0, next_action=None)]
            ),
            "next_action",
        ),
        (
            lambda: feed(td0, start(td0, td0.Config(table(0)), 0), [step(0, [1, 2], 0)]),
            "reward has shape",
        ),
        (
            lambda: weights_after("gradient-td", table(0), [step(0, 0, 0, ratio=None)]),
            "Transition.ratio",
        ),
        (
            lambda: weights_after("sarsa", table(0), [step(0, 0, 0, action=0.5)]),
            "action is out of range",
        ),
        (
            lambda: feed(
                monte_carlo,
                start(monte_carlo, monte_carlo.Config(fa.Linear(IDENTITY)), [0]),
                [step([0.5], 0, [0.5])],
            ),
            "built for int32",
        ),
        (
            lambda: weights_after("lspi", table(0), [step(0, 0, 0), step(0, np.nan, 0)]),
            "reward has a NaN.*transition 1",
        ),
        (
            lambda: weights_after(
                "fitted-q", fa.Linear(IDENTITY), [step(np.ones(1), 0, np.full(1, np.nan))]
            ),
            "next_obs has a NaN",
        ),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(fa.InputError, match=message):
        build()


@pytest.mark.parametrize("name", ["lspi", "fitted-q"])
def test_a_batch_with_mismatched_lengths_is_named(name):
    learner, batch = LEARNERS[name], stack([step(0, 0, 0)] * 3).replace(action=[0, 0])
    with pytest.raises(fa.InputError, match=r"action has shape \(2,\), where \(3,\)"):
        learner.update(start(learner, learner.Config(table(0)), 0), batch)


def test_values_as_users_type_them():
    typed = dqn.Config(
        table(0), gamma=np.float64(0.5), step_size="1e-3", replay_capacity=1e5, loss="Huber"
    )
    assert typed == dqn.Config(
        table(0), gamma=0.5, step_size=0.001, replay_capacity=100_000, loss="huber"
    )
    state = sarsa.init(sarsa.Config(fa.Linear(IDENTITY), step_size=1), KEY, (0.0, 0.0), np.int64(2))
    loose = fa.Transition(
        obs=[1, 2],
        action=np.uint8(1),
        reward=3,
        next_obs=(0, 0),
        next_action=1.0,
        terminated=1,
        truncated=np.False_,
    )
    assert sarsa.update(state, loose).params.tolist() == [[0, 0], [3, 6]]


@pytest.mark.parametrize("name", ["q-learning", "dqn", "monte-carlo-control"])
def test_an_unknown_move_or_a_nan_moves_no_weight_under_jit(name):
    learner, tiles = LEARNERS[name], fa.Linear(fa.features.TileCoding(0, 1, 4, 1))
    moves = fa.Afterstates(tiles, lambda _, action: (jnp.array([0.1, 0.4, 0.9])[action], 0), 3)
    for values, obs, action in (moves, 0.5, 3), (tiles, np.nan, 0):
        state = start(learner, configure(learner, values), 0.5)
        assert not jax.jit(learner.update)(
            state, step(obs, 1, 0.5, "terminated", action=action)
        ).params.any()


def test_an_optimiser_that_would_ignore_the_step_size_is_refused():
    with pytest.raises(fa.InputError, match="inject_hyperparams"):
        td0.init(td0.Config(table(0), optimizer=optax.inject_hyperparams(optax.sgd)), KEY, 0)

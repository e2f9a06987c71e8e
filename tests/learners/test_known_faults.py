"""Faults that other libraries have shipped, each tried on every learner that could have it."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, expected_sarsa, q_lambda, q_learning, sarsa
from jaxrl_fa.prediction import lambda_return, lstd, monte_carlo, n_step_td, td0, td_lambda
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
    random_steps,
    scan,
    stack,
    start,
    step,
    with_field,
)

IDENTITY = fa.features.Identity()
# These move by a rule of their own, not by α times the error; their oracles cover them.
OWN_STEP = {"stream-q", "lstd", "lspi", "fitted-q"}
STEPPERS = [name for name in LEARNERS if name not in OWN_STEP]
DISCOUNTING = [
    name for name in LEARNERS if name not in {"stream-q", "lstd", "lspi", "differential-sarsa"}
]
TRACES = ["td-lambda", "sarsa-lambda", "q-lambda", "true-online-td", "true-online-sarsa"]


def table(*initial):
    return fa.Linear(fa.features.OneHot(len(initial)), initial=initial)


def weights_after(name, approximator, steps, **settings):
    learner = LEARNERS[name]
    config = configure(learner, approximator, regularization=0, **settings)
    return np.ravel(
        feed(learner, start(learner, config, steps[0].obs, num_actions=1), steps).params
    )


@pytest.mark.parametrize("name", [*DISCOUNTING, "lstd", "lspi"])
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(name):
    for end, target in ("truncated", 10), ("terminated", 1), ("terminated and truncated", 1):
        weights = weights_after(name, table(0, 10), [step(0, 1, 1, end)], gamma=0.9, step_size=1)
        assert weights[0] == pytest.approx(target)


@pytest.mark.parametrize("name", STEPPERS)
@pytest.mark.parametrize("last", [1.0, np.nan])
def test_a_terminal_state_is_worth_nothing(name, last):
    steps = [step([1.0], 1, [last], "terminated")]
    assert weights_after(name, fa.Linear(IDENTITY, 5), steps, gamma=1, step_size=0.5) == [3]


@pytest.mark.parametrize("name", sorted(OWN_STEP))
def test_a_terminal_observation_is_never_read(name):
    results = [
        weights_after(name, fa.Linear(IDENTITY, 5), [step([1.0], 1, [last], "terminated")], gamma=1)
        for last in (1.0, np.nan)
    ]
    assert results[0] == results[1] != 5


@pytest.mark.parametrize("name", [name for name in DISCOUNTING if name in STEPPERS])
def test_no_gradient_flows_through_the_target(name):
    steps = [step([1.0], 0, [2.0], "truncated")]
    weights = weights_after(name, fa.Linear(IDENTITY, 1), steps, gamma=0.9, step_size=0.1)
    assert weights == pytest.approx([1.08])


def test_a_meta_gradient_treats_targets_as_constants():
    def weight_after(w, step_size):
        state = td0.init(td0.Config(fa.Linear(IDENTITY), 0.9, step_size), KEY, [1.0])
        return td0.update(state.replace(params=w[None]), step([1.0], 0, [2.0])).params[0]

    assert_close(jax.grad(weight_after, (0, 1))(1.0, 0.1), (0.9, 0.8))


@pytest.mark.parametrize("name", ["monte-carlo", "monte-carlo-control"])
def test_monte_carlo_bootstraps_when_cut_short(name):
    steps = [step(0, 1, 1), step(1, 1, 2, "truncated")]
    assert_close(
        weights_after(name, table(0, 0, 8), steps, gamma=0.5, step_size=1), np.array([3.5, 5, 8])
    )


@pytest.mark.parametrize("name", [*TRACES, "lambda-return", "lambda-return-control"])
def test_traces_last_to_the_end_of_an_episode_and_no_longer(name):
    settings = {"gamma": 0.5, "lam": 0.8, "step_size": 0.5}
    for end, expected in ("", [0.08, 0.2, 0.5]), ("truncated", [0, 0, 0.5]):
        steps = [step(0, 0, 1), step(1, 0, 2, end), step(2, 1, 0, "terminated")]
        assert weights_after(name, table(0, 0, 0), steps, **settings) == pytest.approx(expected)


def test_lambda_returns():
    expected = [18.3475, 28.55, 39]
    assert np.array(fa.returns.lambda_returns([1, 2, 3], [10, 20, 40], 0.9, 0.5)) == pytest.approx(
        expected
    )
    steps = [step(0, 1, 1), step(1, 2, 2), step(2, 3, 3, "truncated")]
    for name in "lambda-return", "pqn":
        settings = {
            "gamma": 0.9,
            "lam": 0.5,
            "rollout_steps": 3,
            "step_size": 3 if name == "pqn" else 1,
        }
        assert weights_after(name, table(0, 10, 20, 40), steps, **settings)[:3] == pytest.approx(
            expected
        )


def test_returns_stop_at_the_ends_of_episodes():
    returns = fa.returns.discounted_returns
    assert returns([1, 1, 2, 4], 0.5, terminated=[0, 1, 0, 0]).tolist() == [1.5, 1, 4, 4]
    assert returns([1, 1], 0.5, truncated=[0, 1], next_values=[99, 8]).tolist() == [3.5, 5]
    with pytest.raises(fa.InputError, match="needs next_values"):
        returns([1, 1], 0.5, truncated=[0, 1])
    with pytest.raises(fa.InputError, match=r"next_values has shape \(3,\)"):
        returns([1, 1], 0.5, next_values=[1, 2, 3])


def test_backward_updates_carry_a_reward_through_a_whole_episode():
    steps = [step(0, 0, 1), step(1, 0, 2), step(2, 8, 0, "terminated")]
    settings = {"gamma": 1, "lam": 0, "step_size": 0.5, "order": "backward"}
    for name in "lambda-return", "lambda-return-control":
        assert weights_after(name, table(0, 0, 0), steps, **settings).tolist() == [1, 2, 4]


@pytest.mark.parametrize("name", ["n-step-td", "n-step-sarsa"])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step(0, 1, 1), step(1, 2, 2), step(2, 4, 3)], [4, 0, 12]),
        ([step(0, 1, 1), step(1, 2, 2, "terminated")], [2, 2, 12]),
        ([step(0, 1, 1), step(1, 2, 2, "truncated")], [5, 8, 12]),
    ],
)
def test_n_step_targets(name, steps, expected):
    assert (
        weights_after(name, table(0, 0, 12, 8), steps, n=3, gamma=0.5, step_size=1)[:3].tolist()
        == expected
    )


@pytest.mark.parametrize(
    "keys",
    [jax.random.split(KEY, 40_000), jax.vmap(jax.random.PRNGKey)(np.arange(40_000))],
    ids=["split", "counted"],
)
def test_ties_are_broken_at_random(keys):
    expected = [0.45, 0.45, 0.1]
    assert np.array(fa.policies.epsilon_greedy_probabilities([1, 1, 0], 0.3)) == pytest.approx(
        expected
    )
    state = sarsa.init(
        sarsa.Config(fa.Linear(IDENTITY, [[1], [1], [0]]), epsilon=0.3), KEY, [1.0], 3
    )
    actions = np.array(jax.vmap(sarsa.act, (None, 0, None))(state, keys, [1.0]))
    assert np.bincount(actions) / len(keys) == pytest.approx(expected, abs=0.01)
    pairs = np.bincount(3 * actions[1:] + actions[:-1]) / len(keys)
    assert pairs == pytest.approx(np.outer(expected, expected).ravel(), abs=0.01)


def test_expected_sarsa_shares_ties():
    config = expected_sarsa.Config(fa.Linear(IDENTITY, [[1], [1], [0]]), gamma=1, epsilon=0.3)
    state = expected_sarsa.init(config, KEY, [1.0], 3)
    assert expected_sarsa.td_error(state, step([0.0], 0, [1.0])) == pytest.approx(0.9)


@pytest.mark.parametrize(("second_value", "reaches_back"), [(-1, False), (0, True)])
def test_watkins_cuts_the_trace_before_an_exploratory_action(second_value, reaches_back):
    values = fa.Linear(fa.features.OneHot(2), [[0, 0], [0, second_value]])
    state = q_lambda.init(q_lambda.Config(values, gamma=1, lam=1, step_size=1), KEY, 0, 2)
    state = feed(q_lambda, state, [step(0, 0, 1), step(1, 5, 0, "terminated", action=1)])
    assert state.params.tolist() == [[5 * reaches_back, 0], [0, 5]]


@pytest.mark.parametrize("num_envs", [1, 5])
def test_schedules_count_transitions(num_envs):
    config = dqn.Config(table(0), epsilon=fa.schedules.Linear(1, 0.1, 100), num_envs=num_envs)
    steps = [step(0, 0, 0, "terminated" * (i % 10 == 9)) for i in range(55 // num_envs)]
    state = feed(
        dqn,
        dqn.init(config, KEY, 0, 2),
        steps if num_envs == 1 else [stack([t] * 5) for t in steps],
    )
    assert state.epsilon == pytest.approx(0.505)


def test_schedules():
    assert fa.schedules.Linear(1, 0.1, 0)(0) == pytest.approx(0.1)
    assert fa.schedules.Exponential(1, 0.2, half_life=10)(20) == pytest.approx(0.4)
    assert fa.schedules.InverseTime(0.6, steps=10)(20) == pytest.approx(0.2)
    falling = fa.schedules.Linear(1, 0, 2)
    steps = [step(s, 1, 0, "terminated") for s in range(3)]
    for optimizer in "sgd", lambda rate: optax.sgd(rate):
        assert weights_after(
            "td0", table(0, 0, 0), steps, step_size=falling, optimizer=optimizer
        ).tolist() == [1, 0.5, 0]


def test_periods_need_not_be_multiples_of_the_number_of_environments():
    config = configure(
        dqn,
        table(0),
        num_envs=4,
        replay_capacity=8,
        target_period=10,
        train_period=3,
        optimizer="adam",
    )
    state, syncs = dqn.init(config, KEY, 0, 1), 0
    for _ in range(10):
        old, state = state, dqn.update(state, stack([step(0, 1, 0)] * 4))
        syncs += bool(state.target_params != old.target_params)
    assert (syncs, state.opt_state[0].count) == (4, 13)


def test_counters_stop_instead_of_overflowing_and_periods_go_on():
    state = dqn.init(configure(dqn, table(0), target_period=2, step_size=0.5), KEY, 0, 1)
    state = feed(dqn, state.replace(step=jnp.int32(2**31 - 2)), [step(0, 1, 0, "terminated")] * 4)
    assert (state.step, state.target_params.item()) == (2**31 - 1, 0.9375)


def test_a_minibatch_step_uses_the_mean_over_replayed_transitions():
    config = configure(
        dqn,
        table(0, 0, 10),
        replay_capacity=9,
        batch_size=4000,
        learning_starts=2,
        step_size=1,
        gamma=0.9,
    )
    state = feed(
        dqn, dqn.init(config, KEY, 0, 1), [step(0, 1, 2, "truncated"), step(1, 4, 2, "terminated")]
    )
    share = state.params[0, :2] / np.array([10, 4])
    assert (share.sum(), share[0]) == (pytest.approx(1, abs=1e-4), pytest.approx(0.5, abs=0.03))


def test_adam_takes_its_first_step_at_the_learning_rate():
    for optimizer in "Adam", optax.adam:
        weights = weights_after(
            "td0", table(0, 0), [step(0, 7, 1)], optimizer=optimizer, step_size=0.25
        )
        assert weights == pytest.approx([0.25, 0], abs=1e-5)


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


def test_colliding_indices_add_up():
    features = lambda _: fa.features.Sparse(jnp.array([2, 2, 5]), jnp.ones(3, bool), 6)  # noqa: E731
    weights = weights_after("td0", fa.Linear(features), [step(0, 1, 0, "terminated")], step_size=1)
    assert weights.tolist() == [0, 0, 2, 0, 0, 1]


@pytest.mark.parametrize("name", ["lstd", "lspi"])
def test_a_singular_system_gives_the_right_values(name):
    learner, a, b = LEARNERS[name], [1.0, 0.0, 1.0], [0.0, 1.0, 1.0]
    state = start(
        learner, configure(learner, fa.Linear(IDENTITY), gamma=0.9, regularization=0), a, 1
    )
    state = feed(learner, state, [step(a, 0, b), step(b, 1, a, "terminated")])
    assert np.ravel([learner.predict(state, obs) for obs in (a, b)]) == pytest.approx(
        [0.9, 1], abs=1e-5
    )


@pytest.mark.parametrize(
    "steps",
    [
        [step([1.0, 0.0], -1, [1.0, 0.0])],
        [
            step([1.0, 1.0], 0, [0.0, 0.0], "terminated"),
            step([1.0, 1.001], 1, [0.0, 0.0], "terminated"),
        ],
    ],
    ids=["no solution", "ill-conditioned"],
)
def test_an_unsolvable_system_is_an_error(steps):
    state = feed(lstd, lstd.init(lstd.Config(fa.Linear(IDENTITY), gamma=1), KEY, [0.0, 0.0]), steps)
    with pytest.raises(fa.InputError, match="no solution that this precision can find"):
        lstd.predict(state, [1.0, 0.0])
    assert np.isnan(jax.jit(lstd.predict)(state, jnp.ones(2)))


def test_lstd_sums_stay_accurate():
    state = lstd.init(lstd.Config(table(0)), KEY, 0)
    state = jax.lax.fori_loop(
        0, 10**6, lambda _, s: lstd.update(s, step(0, 0.1, 0, "terminated")), state
    )
    assert state.b.total[0] == pytest.approx(100_000, rel=1e-6)


@pytest.mark.parametrize("name", with_field("max_episode_steps"))
def test_an_episode_longer_than_the_buffer_is_reported(name):
    learner, steps = LEARNERS[name], [step(0, 1, 0), step(0, 1, 0), step(0, 1, 0, "terminated")]
    state = start(learner, configure(learner, table(0), max_episode_steps=2), 0, 1)
    assert np.isfinite(feed(learner, state, steps[1:] * 2).params).all()
    with pytest.raises(fa.InputError, match="longer than max_episode_steps=2"):
        feed(learner, state, steps)
    assert np.isnan(scan(learner, state, stack(steps)).params).all()


def test_special_cases_reduce_to_td0():
    tiles, steps = fa.Linear(fa.features.TileCoding((0, 0), (1, 1), 2, 2)), random_steps(20)
    expected = feed(td0, td0.init(td0.Config(tiles), KEY, steps[0].obs), steps).params
    for name in "td-lambda", "true-online-td", "n-step-td":
        assert_close(weights_after(name, tiles, steps, lam=0, n=1), expected)


def test_table_lookup_gives_tabular_q_learning():
    rng, q = np.random.default_rng(0), np.zeros((4, 2))
    state = q_learning.init(
        q_learning.Config(table(0, 0, 0, 0), gamma=0.9, step_size=0.3), KEY, 0, 2
    )
    for s, a, r, after in rng.integers([4, 2, 5, 4], size=(50, 4)):
        q[s, a] += 0.3 * (r + 0.9 * q[after].max() - q[s, a])
        state = q_learning.update(state, step(s, r, after, action=a))
    assert_close(state.params.T, q)


def test_forward_and_backward_views_agree_while_the_weights_are_fixed():
    # With a tiny step size the weights are fixed to first order, and the change is the sum of updates.
    steps, values = random_steps(9, ends=[""] * 8 + ["terminated"]), fa.Linear(IDENTITY, [1, -2])
    with jax.enable_x64(True):
        changes = [
            (weights_after(name, values, steps, gamma=0.9, lam=0.7, step_size=1e-7) - [1, -2])
            / 1e-7
            for name in ("td-lambda", "lambda-return")
        ]
    assert abs(changes[0]).min() > 0.1
    np.testing.assert_allclose(*changes, rtol=1e-5)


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
        (lambda: td0.Config(table(0), step_size=optax.constant_schedule(1)), "fa.schedules"),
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


def test_one_flag_is_the_last_steps():
    assert fa.returns.discounted_returns([1, 1, 1], 0.5, terminated=True).tolist() == [1.75, 1.5, 1]
    assert fa.returns.discounted_returns([1, 1], 0.5, truncated=True, next_values=8).tolist() == [
        3.5,
        5,
    ]


def test_a_list_of_observations_is_a_batch():
    observations = [np.array([1.0, 2]), np.array([3.0, 4])]
    assert fa.fitting.least_squares(IDENTITY, observations, [1, 3]) == pytest.approx([1, 0])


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


def test_fitted_q_takes_a_table_too_large_to_solve():
    large = fa.Linear(fa.features.OneHot(10_000))
    assert weights_after("fitted-q", large, [step(7, 2, 0, "terminated")], step_size=1)[7] == 2

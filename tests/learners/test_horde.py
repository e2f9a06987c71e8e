"""A horde is its separate learners, and `fa.exact` answers its questions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa
from jaxrl_fa.prediction import gradient_td, horde, lstd, td0, td_lambda
from tests.learners.test_contract import APPROXIMATORS, TILES, types
from tests.support import (
    CONTROL,
    KEY,
    LEARNERS,
    assert_close,
    configure,
    fields,
    force_accelerator_loop,
    random_steps,
    scan,
    stack,
    sweep,
)

DATA = stack([t.replace(extras={"probability": 0.6}) for t in random_steps(24)])
FIRST = jax.tree.map(lambda x: x[0], DATA)
QUESTIONS = [
    fa.Question(),
    fa.Question(lambda t: t.next_obs, [0.5, 1], policy=[0.2, 0.3, 0.5]),
    fa.Question(lambda t: t.action, lambda t: t.next_obs[0], lambda obs: (obs[0] > 0.5) * 2),
]
SEPARATELY = [
    {"discount": np.full(24, 0.9)},
    *(
        {"reward": DATA.next_obs[:, i], "discount": np.full(24, gamma)}
        | {"ratio": np.array([0.2, 0.3, 0.5])[DATA.action] / 0.6}
        for i, gamma in enumerate([0.5, 1])
    ),
    {"reward": DATA.action, "discount": DATA.next_obs[:, 0]}
    | {"ratio": (DATA.action == (DATA.obs[:, 0] > 0.5) * 2) / 0.6},
]
TABLE = fa.Linear(fa.features.OneHot(3))

# Action 0 stays and pays 0. Action 1 moves on and pays 1, and from state 2 it ends the episode.
LINE = fa.envs.FiniteMDP([[np.eye(4)[s], np.eye(4)[s + 1]] for s in range(3)], [[0, 1]] * 3)
ON_THE_LINE = [
    fa.Question(),
    fa.Question(discount=[0.5, 1], policy=1),
    fa.Question(lambda t: 1, 1, policy=[0.75, 0.25]),
    fa.Question(lambda t: t.obs, lambda t: t.next_obs != 2, policy=[[0, 1], [0.5, 0.5], [0, 1]]),
]
BY_HAND = [[26 / 27, 1.75, 3, 12, 2], [8 / 9, 1.5, 2, 8, 2], [2 / 3, 1, 1, 4, 2]]


@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [(name, "tiles", {}) for name in LEARNERS if name not in CONTROL]
    + [("td-lambda", "network", {}), ("td0", "tiles", {"step_rule": fa.step_rules.Autostep()})],
    ids=str,
)
def test_a_horde_equals_separate_learners(name, kind, settings):
    learner = LEARNERS[name]
    each = configure(learner, APPROXIMATORS[kind], gamma=0.9, step_size=0.1, **settings)
    each = each.replace(regularization=0.5) if learner is lstd else each
    state = horde.init(horde.Config(each, QUESTIONS), KEY, FIRST.obs)
    learnt = jax.jit(functools.partial(scan, horde))(state, DATA)
    assert types(learnt) == types(state)

    keeps = {"variable_discount": True} if "variable_discount" in fields(learner) else {}
    alone, run = each.replace(gamma=1, **keeps), jax.jit(functools.partial(scan, learner))
    states = [
        run(learner.init(alone, KEY, FIRST.obs), DATA.replace(extras=None, **own))
        for own in SEPARATELY
    ]
    expected = np.stack([learner.predict(each, DATA.obs) for each in states], -1)
    np.testing.assert_allclose(horde.predict(learnt, DATA.obs), expected, rtol=1e-3, atol=1e-4)


def test_features_are_computed_once_for_all_questions():
    def sines(count):
        each = td0.Config(fa.Linear(lambda obs: jnp.sin(obs)))
        state = horde.init(horde.Config(each, [fa.Question()] * count), KEY, FIRST.obs)
        return [
            x for x in str(jax.make_jaxpr(horde.update)(state, FIRST)).split("\n") if " sin " in x
        ]

    assert len(sines(1)) == len(sines(50))
    assert all("f32[2]" in line for line in sines(50))


def test_exact_answers_and_rollouts_equal_those_worked_out_by_hand():
    exact = fa.exact.Problem(LINE, 0.5, "uniform").answers(ON_THE_LINE)
    np.testing.assert_allclose(exact.values, BY_HAND, atol=1e-9)
    rollouts = fa.exact.Rollouts(LINE, 0.5, "uniform", states=60, rollouts=100, spacing=7)
    sampled = rollouts.answers(ON_THE_LINE)
    errors = ((sampled.values - np.array(BY_HAND)[rollouts.observations]) ** 2).mean(0) ** 0.5
    np.testing.assert_allclose(errors, sampled.standard_error, rtol=0.3, atol=1e-6)


@pytest.mark.optimised
@pytest.mark.parametrize("learner", [td_lambda, gradient_td, lstd])
def test_a_horde_reaches_the_exact_answers_and_is_saved(learner, tmp_path):
    step_size = fa.schedules.Linear(0.004, 0, 300_000)
    each = configure(learner, TABLE, gamma=0.5, step_size=step_size, method="tdrc")
    config = horde.Config(each, ON_THE_LINE)
    answers = fa.exact.Problem(LINE, 0.5, "uniform").answers(ON_THE_LINE)
    options = {"policy": "uniform", "steps": 300_000, "points": 2, "seeds": 2, "out": tmp_path}
    grid, measure = {"each.lam": [0, 0.5]}, {"error": answers.value_error}
    results = sweep(horde, config, LINE, grid=grid, measure=measure, **options)
    assert (results.error.isel(step=-1) < 0.02 * np.max(BY_HAND, 0)).all()
    config = config.replace(each=config.each.replace(lam=0.5))
    state = fa.load_state(tmp_path, horde, config, LINE, seed=1)
    assert_close(answers.value_error(state), results.error.values[1, 1, -1])


def test_a_horde_learns_from_a_log_with_its_own_learner():
    data = jax.device_get(fa.collect(LINE, KEY, 20_000))
    mine = fa.learner.ForPrediction("mine", td0.update)
    each = fa.learner.GradientConfig(TABLE, step_size=0.1)
    config = horde.Config(each, ON_THE_LINE[1], learner=mine)
    logged = data.replace(extras={"probability": np.full(20_000, 0.5)})
    assert_close(fa.fit(horde, config, logged).params, np.array(BY_HAND)[:, 1:3], 1e-3)
    with pytest.raises(fa.InputError, match="probability"):
        fa.fit(horde, config, data)
    with pytest.raises(fa.InputError, match="unknown action"):
        fa.fit(horde, config.replace(questions=fa.Question(policy=2)), logged)
    with pytest.raises(fa.InputError, match="learner="):
        horde.Config(each, ON_THE_LINE)


def test_under_jit_an_unusable_transition_teaches_nothing():
    state = horde.init(horde.Config(td_lambda.Config(TILES), QUESTIONS), KEY, FIRST.obs)
    state = horde.update(state, FIRST.replace(terminated=False, truncated=False))
    after = jax.jit(horde.update)(state, FIRST.replace(extras={"probability": 0.0}))
    assert state.demons.trace.any()
    assert not after.demons.trace.any()
    assert np.array_equal(after.params, state.params)


@pytest.mark.parametrize(
    ("question", "policy", "message"),
    [
        (fa.Question(lambda t: jnp.ones(3)), "uniform", "give count=3"),
        (fa.Question(discount=lambda t: 1.5), "uniform", "discount is not from 0 to 1"),
        (fa.Question(lambda t: jnp.nan), "uniform", "cumulant is a NaN"),
        (fa.Question(policy=2), "uniform", "unknown action"),
        (fa.Question(policy=[0.5, 0.25, 0.25]), "uniform", "sum to 1"),
        (fa.Question(policy=lambda obs: jnp.arange(2), count=2), "uniform", "vector of integers"),
        (fa.Question(policy=0), [0, 1], "never takes"),
        (fa.Question(policy=0), lambda key, obs: 1, "must give the probabilities"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(question, policy, message):
    with pytest.raises(fa.InputError, match=message):
        fa.train(horde, horde.Config(td0.Config(TABLE), question), LINE, steps=9, policy=policy)
    if policy == "uniform":
        for truth in fa.exact.Problem, functools.partial(fa.exact.Rollouts, states=2, rollouts=2):
            with pytest.raises(fa.InputError, match=message):
                truth(LINE, 0.5, policy).answers(question)


def test_answers_are_not_compared_with_another_hordes():
    problem = fa.exact.Problem(LINE, 0.5, "uniform")
    state = horde.init(horde.Config(td0.Config(TABLE, gamma=0.9), ON_THE_LINE), KEY, 0)
    for wrong, message in [
        (lambda: problem.answers(ON_THE_LINE[::-1]).value_error(state), "these very questions"),
        (lambda: problem.answers(ON_THE_LINE).value_error(state), "has gamma 0.9"),
        (lambda: problem.value_error(state), "for a horde"),
        (lambda: problem.answers(fa.Question(lambda t: 1, 1, policy=0)), "may never end"),
        (lambda: horde.Config(sarsa.Config(TABLE), ON_THE_LINE), "prediction learner"),
        (lambda: fa.Question(policy=lambda key, obs: 0), "observation alone"),
        (lambda: horde.predict(state, 7), "out of range"),
    ]:
        with pytest.raises(fa.InputError, match=message):
            wrong()


def test_saved_answers_are_refused_for_a_question_that_has_been_edited(tmp_path):
    def asking(which):
        each = td0.Config(fa.Linear(fa.features.Identity()), step_rule=fa.step_rules.Autostep())
        return horde.Config(each, fa.Question(lambda t: t.ratio * t.reward ** (1 + which)))

    sweep(horde, asking(0), "Tracking", steps=2, out=tmp_path)
    assert fa.load_state(tmp_path, horde, asking(0), "Tracking").step_sizes().shape == (20, 1)
    with pytest.raises(fa.InputError, match="redefined"):
        fa.load_state(tmp_path, horde, asking(1), "Tracking")


@pytest.mark.parametrize("name", ["td-lambda", "n-step-td", "monte-carlo", "replay-td"])
def test_the_loop_for_accelerators_gives_the_same_answers(name, monkeypatch):
    config = horde.Config(configure(LEARNERS[name], TABLE, max_episode_steps=64), ON_THE_LINE)
    options = {"policy": "uniform", "steps": 60, "points": 2, "seeds": 2}
    options["measure"] = {"weights": lambda state: state.params}
    expected = sweep(horde, config, LINE, **options).weights.values
    force_accelerator_loop(monkeypatch.setattr)
    assert_close(sweep(horde, config, LINE, **options).weights.values, expected)
    assert expected.any()

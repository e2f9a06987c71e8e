"""IDBD, Autostep and ObGD equal their oracles, and do what their papers show."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.prediction import td0, td_lambda
from jaxrl_fa.step_rules import IDBD, Autostep, ObGD, Step
from tests import oracles
from tests.learners.comparing import pair, weights
from tests.learners.test_parts import OWN_STEPS, configure, learn
from tests.support import LEARNERS, assert_close, random_steps, start, step, sweep

STEPS = random_steps(60)
RULES = {
    "IDBD": (IDBD(0.5), lambda size: oracles.IDBD(size, 0.05, 0.5)),
    "Autostep": (Autostep(0.3, horizon=2), lambda size: oracles.Autostep(size, 0.8, 0.3, 2)),
    "ObGD": (ObGD(1.5), lambda _: oracles.obgd(0.1, 1.5)),
}
FIRST_STEP_SIZE = {"IDBD": 0.05, "Autostep": 0.8, "ObGD": 0.1}
MINIBATCHES = {"dqn", "rainbow", "munchausen", "replay-td", "pqn", "recurrent-pqn", "fitted-q"}
LINEAR = fa.Linear(fa.features.Identity())
SQUARED_ERROR = {"error": lambda state, t: td0.td_error(state, t) ** 2}


@pytest.mark.parametrize("kind", ["tiles", "dense", "network"])
@pytest.mark.parametrize("learner", [td0, td_lambda])
@pytest.mark.parametrize("name", RULES)
def test_a_rule_equals_its_oracle(name, learner, kind):
    (model, approximator), (rule, oracle) = pair(kind, is_control=False), RULES[name]
    config = learner.Config(approximator, 0.6, FIRST_STEP_SIZE[name], step_rule=rule)
    w, state = learn(learner, config, STEPS)
    oracle, steps = oracle(len(w)), [t.replace(action=0, next_action=0) for t in STEPS]
    expected = oracles.with_step_rule(model, w, config, steps, oracle)
    np.testing.assert_allclose(weights(state), expected, rtol=1e-3, atol=1e-4)
    if name != "ObGD":
        sizes = weights(state.replace(params=state.step_sizes()))
        np.testing.assert_allclose(sizes, oracle.alpha, rtol=1e-3)
        assert abs(np.log(sizes / config.step_size)).max() > 0.05


@pytest.mark.parametrize("entries", [1, 6, 200])
@pytest.mark.parametrize("name", RULES)
def test_a_sparse_step_with_repeated_indices_equals_the_dense_one(name, entries):
    rule, rng = RULES[name][0], np.random.default_rng(0)
    sparse = dense = rule.init(jnp.zeros(5), 0.01), jnp.zeros(5)
    for _ in range(5):
        values = jnp.asarray(rng.normal(size=entries))
        x = fa.vectors.Sparse(jnp.asarray(rng.integers(4, size=entries)), values, 5)
        sparse = jax.jit(rule.update)(*sparse, Step(0.01, 2.0, x, x))
        dense = jax.jit(rule.update)(*dense, Step(0.01, 2.0, x.dense(), x.dense()))
    assert_close(sparse, dense, tolerance=1e-4)


@pytest.mark.parametrize("learner", [td0, td_lambda])
def test_without_meta_steps_idbd_is_plain_td_even_under_a_schedule(learner):
    config = configure(learner, step_size=fa.schedules.Linear(0.2, 0, 50))
    expected = learn(learner, config, STEPS)[1].params
    assert_close(learn(learner, config.replace(step_rule=IDBD(0)), STEPS)[1].params, expected, 1e-6)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", sorted(LEARNERS.keys() - OWN_STEPS))
def test_a_learner_takes_a_rule_or_refuses_it_by_name(name, rule):
    learner = LEARNERS[name]
    if name in MINIBATCHES:
        with pytest.raises(fa.InputError, match=f"step_rule {rule} needs"):
            configure(learner, step_rule=RULES[rule][0])
        return
    state = start(learner, configure(learner, step_rule=RULES[rule][0]), STEPS[0].obs)
    assert jax.eval_shape(learner.update, state, STEPS[0]).params.shape == state.params.shape


def test_a_rule_of_ones_own_that_descends_a_loss_refuses_it_too():
    state = start(td0, td0.Config(LINEAR, step_rule=IDBD()), [1.0])
    with pytest.raises(fa.InputError, match="step_rule IDBD needs"):
        state.descend(jnp.ones(1))
    with pytest.raises(fa.InputError, match="learns no step sizes"):
        start(td0, td0.Config(LINEAR), [1.0]).step_sizes()


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("rule", [IDBD(1e30), Autostep(1e30), "swift-td"])
def test_step_sizes_stay_finite_whatever_happens_to_the_weights(rule, scale):
    learner = LEARNERS.get(rule, td_lambda)
    settings = {"meta_step_size": 1e30} if rule == "swift-td" else {"step_rule": rule}
    steps = [t.replace(obs=scale * t.obs, next_obs=scale * t.next_obs) for t in STEPS]
    sizes = learn(learner, learner.Config(LINEAR, **settings), steps)[1].step_sizes()
    assert (np.isfinite(sizes) & (sizes > 0)).all()


def track(config, grid, steps=30_000, env="Tracking", **more):
    options = {"steps": steps, "points": 3, "seeds": 10, "track": SQUARED_ERROR}
    return sweep(td0, config, env, grid=grid, **options, **more).isel(step=-1)


@pytest.mark.optimised
def test_idbd_tracks_as_in_suttons_paper():
    fixed = track(td0.Config(LINEAR, 0), {"step_size": [0.02, 0.03, 0.04, 0.05]}).error.mean("seed")
    assert fixed.argmin(...)["step_size"] in (1, 2)
    assert fixed.min() == pytest.approx(3.5, abs=0.2)
    assert track(td0.Config(LINEAR, 0, 0.05, step_rule=IDBD(0.005)), None).error.mean() < 1.7

    config = td0.Config(LINEAR, 0, 0.05, step_rule=IDBD(0.001))
    sizes = track(config, None, 250_000, measure={"sizes": lambda s: s.step_sizes()})[
        "sizes"
    ].values
    assert sizes[:, :5].mean() == pytest.approx(0.13, abs=0.015)
    assert sizes[:, 5:].mean() < 0.05 / 5


@pytest.mark.optimised
def test_autostep_at_its_defaults_is_stable_at_any_scale():
    config = td0.Config(LINEAR, 0, step_rule=Autostep())
    errors = track(config, {"env.scale": [0.01, 0.1, 1, 10, 100]}, 600_000).error.values
    assert (errors.mean(1) < 5).all()  # predicting 0 scores 5, and tiny inputs are slow to start
    assert (errors[2:].mean(1) < 2.8).all()
    eager = track(config.replace(step_size=1e6), {"env.scale": [0.01, 1, 100]}).error.values
    assert (eager.mean(1) < 2.8).all()
    mixed = fa.envs.make("Tracking", scale=np.geomspace(100, 0.01, 20))
    assert (track(config, None, env=mixed).error < 5).all()


def test_the_tracking_task_flips_one_sign_every_twenty_steps():
    data = jax.device_get(fa.collect("Tracking", jax.random.key(0), 4000))
    blocks = zip(data.obs.reshape(-1, 20, 20), data.reward.reshape(-1, 20), strict=True)
    signs = np.array([np.linalg.lstsq(x[:, :8], y)[0] for x, y in blocks])
    np.testing.assert_allclose(abs(signs), np.tile([1] * 5 + [0] * 3, (200, 1)), atol=1e-4)
    flips = abs(np.diff(signs, axis=0)) > 1
    assert (flips.sum(1) == 1).all()
    assert (flips.sum(0)[:5] > 20).all()
    assert (data.obs.mean(), data.obs.std()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.optimised
def test_the_conditioning_stream_keeps_its_intervals():
    raw = fa.envs.make("TraceConditioning", memory=0)
    data = jax.device_get(fa.collect(raw, jax.random.key(0), 100_000))
    begins = np.diff(data.obs.astype(int), axis=0, prepend=0) == 1
    cs, us = np.flatnonzero(begins[:, 0]), np.flatnonzero(begins[:, 1])
    assert set(us - cs[: len(us)]) == set(range(7, 14))
    assert set(cs[1:] - us[: len(cs) - 1]) == set(range(80, 121))
    assert data.obs[:, :2].sum(0) / [len(cs), len(us)] == pytest.approx([4, 2], abs=0.01)
    assert np.array_equal(data.reward, data.next_obs[:, 1])

    remembered = jax.device_get(fa.collect("TraceConditioning", jax.random.key(0), 100_000)).obs
    assert np.array_equal(remembered[:, 0, :4].any(1), data.obs[:, 0])
    assert remembered[:, 2:, 0].mean(0) == pytest.approx(0.1 / np.arange(1, 11), rel=0.1)


@pytest.mark.parametrize("scale", [1e-2, 1e7, 1e12])
def test_autostep_from_a_huge_step_size_lands_on_its_target(scale):
    state = start(td0, td0.Config(LINEAR, step_size=1e6, step_rule=Autostep()), [scale])
    state = td0.update(state, step([scale], 3.0, [scale], "terminated"))
    assert td0.predict(state, [scale]) == pytest.approx(3, abs=1e-3)

"""Grids over an environment's options, lists of settings, random search, and grids that grow."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa, sarsa_lambda
from jaxrl_fa.prediction import td0
from jaxrl_fa.runner.execution import wave
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.plan import Plan
from tests.runner import worker
from tests.support import sweep

TD = td0.Config(fa.Linear(fa.features.OneHot(1)), step_size=1, gamma=0)
WEIGHT = {"w": lambda state: state.params[0]}
POLE = sarsa.Config(fa.Linear(fa.features.Identity()), step_size=0, epsilon=1)


class Wage(fa.envs.Env):
    """Each step pays `rate` for each of some `hours`, and the constructor works that out."""

    num_actions, max_steps, bonus, colour = 1, 2, 0.0, 1.0

    def __init__(self, rate=1.0, hours=2):
        self.rate, self.hours, self.pay = rate, hours, rate * len(range(hours))

    def reset(self, key):
        return (), 0

    def step(self, key, state, action):
        return fa.envs.Outcome((), 0, self.pay + self.bonus, False)


def wages(env, grid=None, **options):
    options = {"steps": 4, "points": 4, "measure": WEIGHT} | options
    return sweep(td0, TD, env, grid=grid, policy="uniform", **options)


def programs(env, grid):
    return len(
        Plan(sarsa, POLE, env, seeds=1, budget=Budget.read(9, None, None, 9), grid=grid).programs
    )


@pytest.fixture
def started(monkeypatch):
    """The setting and seed of each run that is begun."""
    runs, start = [], wave.Wave.start

    def noting(self):
        for setting, seed in zip(*self.plan.members(self.rows), strict=True):
            runs.append((*self.plan.grid.labels(setting).values(), seed))
        start(self)

    monkeypatch.setattr(wave.Wave, "start", noting)
    return runs


@pytest.mark.parametrize("option", ["gravity", "masspole", "length"])
def test_a_grid_over_physics_is_one_program_and_equals_gymnax_s_own_parameters(option):
    import gymnax

    grid, track = {f"env.{option}": [0.2, 20]}, {"spin": lambda _, t: t.next_obs[3]}
    run = {"steps": 1, "track": track | {"obs": lambda _, t: t.obs, "push": lambda _, t: t.action}}
    results = sweep(sarsa, POLE, fa.envs.make("CartPole-v1", masscart=3), grid=grid, **run)
    assert programs("CartPole-v1", grid) == 1
    env, params = gymnax.make("CartPole-v1")
    for value in 0.2, 20:
        own, p = results.sel({f"env.{option}": value}).squeeze(), params.replace(**{option: value})
        p = p.replace(total_mass=3 + p.masspole, polemass_length=p.masspole * p.length)
        names = dict(zip(("x", "x_dot", "theta", "theta_dot"), own.obs.values, strict=True))
        state = env.reset_env(jnp.zeros(2, "uint32"), p)[1].replace(**names)
        expected = env.step_env(None, state, int(own.push), p)[0][3]
        np.testing.assert_allclose(own.spin, expected, rtol=1e-5)


@pytest.mark.parametrize("env", [Wage(), lambda rate=1.0, hours=2: Wage(rate, hours)])
def test_what_a_user_s_constructor_derives_follows_the_grid(env):
    results = wages(env, {"env.rate": [3, 5.5], "env.hours": [1, 4]}).squeeze("seed")
    assert results.w.isel(step=-1).values.tolist() == [[3, 12], [5.5, 22]]


def test_an_option_that_fixes_a_shape_or_a_limit_gets_a_program_for_each_value():
    assert programs(Wage(), {"env.rate": [1, 2, 3], "env.bonus": [0, 1], "env.hours": [1, 2]}) == 2
    results = sweep(sarsa, POLE, "CartPole-v1", episodes=2, grid={"env.max_steps": [2, 3]})
    assert results.episode_length.values.ravel().tolist() == [2, 2, 3, 3]


def test_a_gymnasium_option_is_varied_too():
    grid = {"env.sutton_barto_reward": [False, True]}
    results = sweep(sarsa, POLE, "gymnasium/CartPole-v1", episodes=1, grid=grid).squeeze()
    assert results.episode_return.values.tolist() == [results.episode_length[0], -1]


def test_an_option_follows_a_schedule_and_a_measure_sees_it():
    falling = fa.schedules.Linear(8, 2, steps=3)
    measure = WEIGHT | {"now": lambda state, env: env.rate}
    results = wages(Wage(), {"env.rate": [falling]}, measure=measure).squeeze()
    np.testing.assert_allclose([results.w, results.now], [[16, 12, 8, 4], [6, 4, 2, 2]], rtol=1e-6)
    made = fa.envs.make(lambda rate: Wage(rate), rate=falling)
    np.testing.assert_allclose(wages(lambda: made).w.squeeze(), [16, 12, 8, 4], rtol=1e-6)
    ends = wages(made, {"env.rate.end": [2, 5]}).w.isel(step=-1).squeeze()
    np.testing.assert_allclose(ends, [4, 10], rtol=1e-6)


def test_greedy_return_plays_each_run_s_own_environment():
    config, measure = sarsa.Config(TD.approximator), {"greedy": fa.greedy_return(sarsa)}
    results = sweep(sarsa, config, Wage(), steps=1, grid={"env.rate": [1, 10]}, measure=measure)
    assert results.greedy.values.ravel().tolist() == [4, 40]


def with_later_change():
    env = Wage()
    env.pay = 7
    return env


@pytest.mark.parametrize(
    ("env", "grid", "message"),
    [
        ("CartPole-v1", {"env.gravty": [1.0]}, "did you mean 'gravity'"),
        ("CartPole-v1", {"env.gravity": [1, "much"]}, "env.gravity must be one number"),
        (Wage(), {"env.colour": [1.0, 2.0]}, "colour changes nothing"),
        ("Breakout-MinAtar", {"env.sticky": [fa.schedules.Linear(0, 1, 3)]}, "cannot follow"),
        (with_later_change(), {"env.rate": [1.0]}, "give a function"),
        (Wage(), [{"gamma": 0}, {"gamma": 0.0}], "settings 0 and 1 of the grid repeat"),
        (Wage(), [], "list of dicts"),
    ],
)
def test_a_grid_that_cannot_work_is_refused(env, grid, message):
    with pytest.raises(fa.InputError, match=message):
        wages(env, grid)


def test_a_list_of_settings_has_one_dimension_and_each_field_along_it(tmp_path):
    grid = [{"step_size": 0.5, "env.rate": 4}, {"step_size": "0.25"}, {"env.rate": 3}]
    results = wages(Wage(), grid, out=tmp_path)
    assert results.w.dims == ("setting", "seed", "step")
    assert results.step_size.values.tolist() == [0.5, 0.25, 1]
    assert results["env.rate"].values.tolist() == [4, 1, 3]
    assert results.w.isel(step=0).values.ravel().tolist() == [4, 0.5, 6]
    for partial in False, True:
        xr.testing.assert_identical(fa.load(tmp_path, partial=partial), results)
    fa.analysis.to_csv(results, tmp_path / "all.csv")
    assert {"step_size", "env.rate"} < set(
        (tmp_path / "all.csv").read_text().split("\n")[0].split(",")
    )
    assert fa.load_state(tmp_path, td0, TD, Wage(rate=3)).params.tolist() == [6]


def test_random_search_repeats_grows_and_follows_its_distributions():
    fields = {"step_size": scipy.stats.loguniform(1e-3, 1), "lam": [0, 0.9], "gamma": 1}
    grid = fa.grids.random(2000, seed=3, **fields)
    assert (
        grid[:64] == fa.grids.random(64, seed=3, **fields) != fa.grids.random(64, seed=4, **fields)
    )
    assert scipy.stats.kstest([x["step_size"] for x in grid], fields["step_size"].cdf).pvalue > 1e-3
    assert np.mean([x["lam"] == 0 for x in grid]) == pytest.approx(0.5, abs=0.04)
    assert sorted(x["n"] for x in fa.grids.random(3, n=[1, 2, 3])) == [1, 2, 3]
    with pytest.raises(fa.InputError, match="only 3 distinct settings"):
        fa.grids.random(4, n=[1, 2, 3])


@pytest.mark.parametrize("kind", ["linear", "dqn"])
@pytest.mark.optimised
def test_a_grown_grid_runs_only_what_is_new_and_equals_the_whole(kind, tmp_path, started):
    def run(step_sizes, gammas, **options):
        grid = {"step_size": step_sizes, "gamma": gammas}
        return worker.sweep(kind, grid=grid, **{"seeds": 2, "steps": 100} | options)

    whole = run([0.001, 0.002, 0.004], [0.9, 1])
    run([0.004, 0.002], [1], out=tmp_path)
    started.clear()
    xr.testing.assert_identical(run([0.001, 0.002, 0.004], [0.9, 1], out=tmp_path), whole)
    new = [(0.001, 0.9), (0.001, 1), (0.002, 0.9), (0.004, 0.9)]
    assert started == [(*setting, seed) for setting in new for seed in (0, 1)]
    xr.testing.assert_identical(fa.load(tmp_path), whole)
    xr.testing.assert_identical(fa.load(tmp_path, partial=True), whole)

    started.clear()
    part = run([0.004, 0.001], [0.9], out=tmp_path)
    xr.testing.assert_identical(part, whole.sel(step_size=[0.004, 0.001], gamma=[0.9]))
    assert not started
    (learner, config, env), measure = worker.experiment(kind)
    for step_size in 0.001, 0.004:
        state = fa.load_state(
            tmp_path, learner, config.replace(step_size=step_size, gamma=1), env, seed=1
        )
        expected = whole.w.sel(step_size=step_size, gamma=1, seed=1, step=100)
        np.testing.assert_array_equal(measure["w"](state), expected)
    with pytest.raises(fa.InputError, match=r"grid.step_size was .* can only grow"):
        run([0.001, 0.008], [0.9, 1], out=tmp_path)


def test_a_grid_grows_by_a_field_an_option_or_a_list_and_with_seeds_and_steps(tmp_path, started):
    wages(Wage(), out=tmp_path)
    wages(Wage(), {"step_size": [0.5, 1]}, out=tmp_path)
    grid = [{"step_size": 0.25}, {"step_size": 1}, {"step_size": 0.5}]
    grown = wages(Wage(), grid, out=tmp_path, seeds=2, steps=6, points=6)
    assert started == [(0,), (0.5, 0), (0.25, 0), (0.25, 1), (1, 1), (0.5, 1)]
    xr.testing.assert_identical(grown, wages(Wage(), grid, seeds=2, steps=6, points=6))
    started.clear()
    for rates in [1, 2], [3, 2, 1]:
        results = wages(Wage(), {"env.rate": rates}, out=tmp_path / "rates")
    assert (started, results.w[:, 0, 0].values.tolist()) == ([(1, 0), (2, 0), (3, 0)], [6, 4, 2])


def test_a_stopped_growth_binds_nothing_and_edited_code_never_gets_old_numbers(tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    first = wages(Wage(), {"step_size": [1]}, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        wages(Wage(), {"step_size": [0.1, 1]}, out=tmp_path, callback=stop)
    xr.testing.assert_identical(fa.load(tmp_path), first)
    results = wages(Wage(), {"step_size": [0.5, 1]}, out=tmp_path)
    assert results.w[:, 0, 0].values.tolist() == [1, 2]
    with pytest.raises(fa.InputError, match="computation has changed"):
        wages(
            Wage(),
            {"step_size": [0.25, 0.5, 1]},
            out=tmp_path,
            measure={"w": lambda s: -s.params[0]},
        )


def test_the_base_config_may_differ_where_the_grid_replaces_it(tmp_path):
    config = sarsa_lambda.Config(TD.approximator)
    for lams in [0.5], [0, 0.5]:
        base = config.replace(lam=lams[0])
        results = sweep(sarsa_lambda, base, Wage(), steps=2, grid={"lam": lams}, out=tmp_path)
    assert results.lam.values.tolist() == [0, 0.5]

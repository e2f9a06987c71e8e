"""Learning from logged data."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest

import jaxrl_fa as fa
from jaxrl_fa.cli import main as cli
from jaxrl_fa.control import dqn, lspi, sarsa
from jaxrl_fa.prediction import lstd, td0, td_lambda
from jaxrl_fa.runner.loop import offline
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.plan import Plan
from tests.support import (
    KEY,
    LEARNERS,
    assert_close,
    configure,
    force_accelerator_loop,
    random_steps,
    scan,
    stack,
    start,
    sweep,
)

pytestmark = pytest.mark.slow

TABLE, LINEAR = fa.Linear(fa.features.OneHot(9)), fa.Linear(fa.features.Identity())
DATA = stack(random_steps(40, ends=["", "", "terminated", "", "", "", "", "truncated"] * 5))


def chain(obs, next_obs, **fields):
    rows = len(obs[0] if isinstance(obs, tuple) else obs)
    usual = {
        "reward": np.arange(rows) + 1,
        "terminated": [False] * rows,
        "truncated": [False] * rows,
    }
    return fa.Transition(obs=obs, next_obs=next_obs, **usual | fields)


def seen(learner, config, data, **options):
    """What the learner is given at each step."""

    def fields(_, t):
        return {name: x for name, x in vars(t).items() if x is not None and name != "extras"}

    results = sweep(learner, config, data, points=1000, track={"t": fields}, **options).sel(seed=0)
    return {name[2:]: x.values.tolist() for name, x in results.items() if name.startswith("t.")}


def save_csv(data, path, **columns):
    obs = {"obs": data.obs, "next_obs": data.next_obs}
    wide = {f"{name}_{i}": x for name in obs for i, x in enumerate(np.atleast_2d(obs[name].T))}
    flat = {x: getattr(data, x) for x in ("action", "reward", "terminated", "truncated")}
    pd.DataFrame(jax.device_get(wide | flat | columns)).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_can_be_run_over_data(name):
    data = DATA.replace(next_action=None, extras={"probability": np.ones(40)})
    config, budget = configure(LEARNERS[name], LINEAR), Budget.read(40, None, None, 10)
    plan = Plan(LEARNERS[name], config, data, seeds=1, budget=budget)
    assert plan.programs[0][0].run.state.num_actions in (3, None)


@pytest.mark.parametrize("name", ["sarsa-lambda", "n-step-td", "monte-carlo", "dqn", "pqn"])
def test_fit_equals_a_scan_of_update_across_windows_and_epochs(name, monkeypatch):
    monkeypatch.setattr(offline, "_WINDOW_BYTES", 500)
    learner = LEARNERS[name]
    config = configure(learner, LINEAR, step_size=0.05)
    twice = jax.tree.map(lambda x: np.concatenate([x, x]), DATA)
    expected = jax.jit(functools.partial(scan, learner))(start(learner, config, DATA.obs[0]), twice)
    state = fa.fit(learner, config, DATA, epochs=2)
    assert_close((state.step, state.params), (80, expected.params))


def test_a_batch_learner_takes_the_whole_log_at_each_epoch():
    config = lspi.Config(LINEAR, iterations=2)
    expected = start(lspi, config, DATA.obs[0])
    for _ in range(4):
        expected = lspi.update(expected, DATA)
    assert_close(fa.fit(lspi, config, DATA, epochs=2).params, expected.params, 1e-4)


def test_lstd_on_a_csv_equals_lstd_on_the_same_steps_online(tmp_path):
    env = fa.envs.make("CartPole-v1", max_steps=25)
    # With no regularization, A's condition number of 4e6 would magnify the features' rounding.
    fourier = fa.Linear(fa.features.Fourier(env.low, env.high, order=1))
    config = lstd.Config(fourier, lam=0.5, regularization=1)
    fields = "obs", "next_obs", "action", "reward", "terminated", "truncated"
    track = {name: lambda _, t, name=name: getattr(t, name) for name in fields}
    online = sweep(
        lstd,
        config,
        env,
        steps=600,
        points=600,
        policy="uniform",
        track=track,
        out=tmp_path / "run",
    )
    steps = fa.Transition(**{name: online[name].values[0].astype("f4") for name in fields})
    assert (steps.terminated.any(), steps.truncated.any()) == (True, True)
    fitted = fa.fit(lstd, config, fa.logged.read(save_csv(steps, tmp_path / "log.csv")))
    learnt = fa.load_state(tmp_path / "run", lstd, config, env)
    assert_close((fitted.a.total, fitted.b.total), (learnt.a.total, learnt.b.total))
    # A solve magnifies the last bit of those sums by the condition number, about 400 here.
    a = np.float64(learnt.a.total) + np.eye(16)
    exact = np.linalg.solve(a, np.float64(learnt.b.total))
    bound = np.linalg.cond(a) * np.finfo("f4").eps * np.linalg.norm(exact)
    assert np.linalg.norm(fitted.params - exact) < bound


@pytest.fixture(scope="module")
def logged_under_another_policy():
    rng = np.random.default_rng(0)
    mdp = fa.envs.FiniteMDP(rng.dirichlet(np.ones(4), (4, 2)), rewards=rng.normal(size=(4, 2)))
    behaviour = rng.dirichlet([5, 5], 4)
    data = jax.device_get(fa.collect(mdp, KEY, 200_000, behaviour))
    return mdp, behaviour, data.replace(extras={"probability": behaviour[data.obs, data.action]})


def test_off_policy_evaluation_from_a_log_finds_the_exact_values(logged_under_another_policy):
    mdp, behaviour, data = logged_under_another_policy
    config, policy = lstd.Config(fa.Linear(fa.features.OneHot(4)), gamma=0.8, lam=0.3), [0.9, 0.1]
    target, logged = (fa.exact.Problem(mdp, 0.8, each).values for each in (policy, behaviour))
    assert abs(target - logged).min() > 0.3
    from_logged = fa.fit(lstd, config, data, policy=policy).params
    np.testing.assert_allclose(from_logged, target, atol=0.03)
    given = fa.fit(lstd, config, data.replace(extras=None), policy=policy, behaviour=behaviour)
    assert_close(given.params, from_logged)
    np.testing.assert_allclose(fa.fit(lstd, config, data).params, logged, atol=0.03)


def test_the_command_line_evaluates_a_policy_from_a_log(
    logged_under_another_policy, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(cli, "_keep_compiled_code", lambda: None)
    mdp, _, data = logged_under_another_policy
    path = save_csv(data, tmp_path / "log.csv", chance=data.extras["probability"])
    command = f"train lstd --data {path} --columns probability=chance --policy 0.9,0.1 --gamma 0.8"
    assert cli.main(f"{command} --epochs 2 --seeds 1 --out {tmp_path}/run".split()) == 0
    assert "Mean start value" in capsys.readouterr().out
    results, exact = fa.load(tmp_path / "run"), fa.exact.Problem(mdp, 0.8, [0.9, 0.1]).values
    assert results.step[-1] == 400_000
    assert results.start_value[0, -1] == pytest.approx(exact[data.obs[0]], abs=0.03)


def test_an_episode_is_truncated_where_the_log_breaks_off():
    data = chain([0, 1, 5, 6, 0], [1, 2, 6, 7, 1], terminated=[False, False, False, True, False])
    given = seen(td_lambda, td_lambda.Config(TABLE), data, epochs=2)
    assert (given["obs"], given["truncated"]) == ([0, 1, 5, 6, 0] * 2, [0, 1, 0, 0, 1] * 2)


def test_a_tuple_of_columns_is_a_vector_as_it_is_online():
    data = chain((np.arange(3), np.ones(3)), (np.arange(3) + 1, np.ones(3)), reward=[1, 0, 0])
    # By hand: w is (0, 1), then (−1, 0), and then δ = 2 along (2, 1).
    assert fa.fit(td0, td0.Config(LINEAR, gamma=0, step_size=1), data).params.tolist() == [3, 2]


def test_the_next_action_is_the_logged_one_and_is_never_made_up():
    ends = {"terminated": [0, 0, 0, 0, 1, 0, 0], "truncated": [0, 0, 1, 0, 0, 0, 0]}
    data = chain([0, 1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6, 7], action=[0, 1, 2, 0, 1, 2, 0], **ends)
    given = seen(sarsa, sarsa.Config(TABLE), data)
    assert (given["obs"], given["truncated"]) == ([0, 1, 3, 4, 5], [0, 1, 0, 0, 1])
    assert np.delete(given["next_action"], 3).tolist() == [1, 2, 1, 0]


@pytest.mark.parametrize("loop", ["cpu", "accelerator"])
def test_a_sweep_with_several_streams_grows_by_epochs(loop, tmp_path, monkeypatch):
    monkeypatch.setattr(offline, "_WINDOW_BYTES", 900)
    if loop == "accelerator":
        force_accelerator_loop(monkeypatch.setattr)
    config = dqn.Config(LINEAR, num_envs=4, replay_capacity=40, learning_starts=4, target_period=8)
    options = {"measure": {"w": lambda s: s.params}, "track": {"paid": lambda _, t: t.reward}}
    run = functools.partial(sweep, dqn, config, seeds=3, grid={"gamma": [0.5, 0.9]}, **options)
    run(DATA, epochs=1, points=1, out=tmp_path)
    grown = run(DATA, epochs=3, points=3, out=tmp_path)
    assert grown.identical(run(DATA, epochs=3, points=3))
    assert_close(grown.paid.values, np.full((2, 3, 3), DATA.reward.mean()))
    assert len(np.unique(grown.w.sum(["w_dim_0", "w_dim_1"]))) == 18
    state = fa.load_state(tmp_path, dqn, config.replace(gamma=0.9), DATA, seed=2)
    assert_close(state.params, grown.w.values[1, 2, -1])
    with pytest.raises(fa.InputError, match="cannot affect episode_return"):
        fa.analysis.select(fa.analysis.scores(grown, "episode_return"))
    with pytest.raises(fa.InputError, match=r"protocol\.sha256"):
        run(DATA.replace(reward=DATA.reward + 1), epochs=3, points=3, out=tmp_path)


THREE = chain([0, 1, 2], [1, 2, 3], action=[0, 1, 0])


@pytest.mark.parametrize(
    ("learner", "data", "options", "message"),
    [
        (td0, THREE.replace(reward=[1, np.nan, 2]), {}, "data.reward has a NaN .* in row 1"),
        (td0, THREE.replace(next_obs=[1, 2, np.inf]), {}, "data.next_obs has a NaN .* in row 2"),
        (td0, THREE.replace(obs=[0, 1]), {}, r"data.obs has shape \(2,\), but there are 3"),
        (td0, THREE.replace(reward=1.0), {}, "a row for each transition"),
        (td0, THREE.replace(obs=[0, 1, 9]), {}, "out of range"),
        (td0, "log.csv", {}, "fa.logged.read"),
        (td0, THREE, {"epochs": 0.5}, "epochs must be a whole number"),
        (td0, THREE, {"policy": [0.5, 0.5]}, "probability of each logged action"),
        (td0, THREE, {"policy": [0.5, 0.5], "behaviour": [1, 0]}, "never takes an action"),
        (
            td0,
            THREE.replace(extras={"probability": [0.5, 0, 0.5]}),
            {"policy": [0.5, 0.5]},
            "not above 0",
        ),
        (sarsa, THREE.replace(obs=[4, 5, 6]), {}, "needs next_action"),
        (sarsa, THREE.replace(action=None), {}, "needs Transition.action"),
        (sarsa, THREE, {"num_actions": 1}, "an action is out of range"),
    ],
)
def test_refusals_name_the_cause(learner, data, options, message):
    with pytest.raises(fa.InputError, match=message):
        fa.fit(learner, learner.Config(TABLE), data, **options)

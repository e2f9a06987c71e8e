import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from jaxrl_fa._numerics import randomness
from jaxrl_fa._xla import cpu
from jaxrl_fa.control import dqn, q_learning, sarsa, sarsa_lambda
from jaxrl_fa.envs import FiniteMDP
from jaxrl_fa.prediction import monte_carlo, td0
from jaxrl_fa.runner.execution import wave
from jaxrl_fa.runner.loop.blocks import Layout
from jaxrl_fa.runner.planning import devices, placement
from tests.support import KEY, Compilations, assert_close, car_tiles, loop, sweep

pytestmark = pytest.mark.optimised

TABLE = fa.Linear(fa.features.OneHot(1))
CAR = sarsa_lambda.Config(car_tiles(), gamma=1, epsilon=0.01, step_size=0.05, trace="replacing")
WEIGHTS = {"w": lambda state: state.params}


def chain(length):
    """`length` steps that each pay 1."""
    return FiniteMDP(np.eye(length, length + 1, k=1), np.ones(length))


def test_results_have_the_grids_dimensions_and_say_how_they_were_made():
    results = sweep(
        sarsa_lambda,
        CAR,
        "MountainCar-v0",
        seeds=[7, 3],
        episodes="3",
        grid={"step_size": np.float32([0.1, 0.2]), "lam": (0, 0.5, 0.9)},
    )
    assert results.episode_return.sizes == {"step_size": 2, "lam": 3, "seed": 2, "episode": 3}
    assert results.sel(step_size=0.1, lam=0, seed=7).episode_length.values.tolist() == [200] * 3
    assert results.attrs["backend"].startswith(jax.default_backend())


@pytest.mark.parametrize("budget", [{"episodes": 12}, {"steps": 3000, "points": 7}])
@pytest.mark.parametrize("change", ["alone", "small chunks", "waves", "no kernel", "vmap"])
def test_a_run_depends_on_its_seed_alone(budget, change, monkeypatch):
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    options = {"seeds": 5, "grid": {"lam": [0.5, 0.9]}, "measure": WEIGHTS, **budget}
    config = sarsa_lambda.Config(
        car_tiles(), gamma=1, epsilon=0.01, step_size=1 / 16, trace="replacing"
    )
    usual = sweep(sarsa_lambda, config, env, **options)
    if change == "alone":
        options |= {"seeds": [3], "grid": {"lam": [0.9]}}
    elif change == "small chunks":
        monkeypatch.setattr(wave, "_CHUNK_SECONDS", 0)
        monkeypatch.setattr(wave, "_FIRST_TURNS", 7)
    elif change == "waves":
        monkeypatch.setattr(placement, "wave_size", lambda *_: 3)
    elif change == "no kernel":
        monkeypatch.setattr(cpu, "fits", lambda _: False)
        monkeypatch.setattr(placement, "_VMAP_WEIGHT_BYTES", 0)
    else:
        monkeypatch.setattr(
            placement, "layout", lambda *_: Layout(4, True, in_stretches="episodes" in budget)
        )
    other = sweep(sarsa_lambda, config, env, **options)
    usual = usual.sel(seed=other.seed, lam=other.lam)
    if change in ("no kernel", "vmap"):  # other code may round differently, and chaos does the rest
        first = {"episode" if "episodes" in budget else "step": 0}
        xr.testing.assert_allclose(usual.isel(first), other.isel(first), rtol=1e-3, atol=1e-3)
    else:
        xr.testing.assert_equal(usual, other)


@pytest.mark.parametrize("learner", [td0, monte_carlo])
def test_every_layout_gives_the_same_whole_curves_and_last_states(learner, monkeypatch):
    config = learner.Config(fa.Linear(fa.features.OneHot(19)), gamma=1, step_size=0.1)
    options = {
        "seeds": 5,
        "episodes": 600,
        "measure": WEIGHTS,
        "track": {"reward": lambda _, t: t.reward},
    }
    usual = sweep(learner, config, "RandomWalk19", **options)
    for layout in Layout(3, True, in_stretches=True), Layout(2, False):
        monkeypatch.setattr(placement, "layout", lambda *_, layout=layout: layout)
        xr.testing.assert_allclose(
            usual, sweep(learner, config, "RandomWalk19", **options), atol=1e-5
        )


def test_seeds_and_grids_as_users_type_them():
    grid = {"step_size": [np.float32(0.1), jnp.float32(0.2)]}
    for seeds in {5, 2}, (seed for seed in (2, 5)), jnp.array([2, 5]), {2: "a", 5: "b"}.keys():
        results = sweep(td0, td0.Config(TABLE), loop(), seeds=seeds, steps=1, grid=grid)
        assert results.sel(step_size=[0.1, 0.2]).seed.values.tolist() == [2, 5]


def test_train_gives_the_state_of_the_sweeps_run():
    results = sweep(
        sarsa_lambda, CAR, "MountainCar-v0", seeds=3, steps=500, points=1, measure=WEIGHTS
    )
    state = fa.train(sarsa_lambda, CAR, "MountainCar-v0", seed=2, steps=500)
    assert (state.step, state.params.tolist()) == (500, results.w[2, 0].values.tolist())


def test_seeds_share_no_randomness():
    config = dqn.Config(fa.Neural(fa.networks.MLP((4,))), epsilon=1, replay_capacity=64)
    measure = {
        "network": lambda state: state.params["head"]["kernel"],
        "actions": lambda state: state.replay.ring.records.action,
        "minibatch": lambda state: randomness.bits(state.key, 8) % 64,
    }
    results = sweep(
        dqn,
        config,
        FiniteMDP([[[1.0], [1.0]]], [[0, 1]]),
        seeds=8,
        steps=64,
        points=1,
        measure=measure,
    )
    assert [len(np.unique(results[name], axis=0)) for name in measure] == [8, 8, 8]


@pytest.mark.parametrize("learner", [td0, sarsa, q_learning, monte_carlo, dqn])
def test_a_looping_state_is_worth_ten_despite_its_time_limit(learner):
    extra = {"optimizer": "sgd", "learning_starts": 0, "target_period": 1} if learner is dqn else {}
    config = learner.Config(TABLE, gamma=0.9, step_size=0.5, **extra)
    assert learner.predict(
        fa.train(learner, config, loop(max_steps=2), steps=2000), 0
    ) == pytest.approx(10, rel=1e-4)


@pytest.mark.parametrize("learner", [td0, sarsa, dqn])
def test_a_truncated_step_bootstraps_from_its_true_successor(learner):
    env = fa.envs.make(chain(2), max_steps=1)
    extra = {"optimizer": "sgd", "learning_starts": 0, "train_period": 1} if learner is dqn else {}
    config = learner.Config(
        fa.Linear(fa.features.OneHot(2), [2, 10]), gamma=0.9, step_size=1, **extra
    )
    assert np.ravel(fa.train(learner, config, env, steps=1).params) == pytest.approx([10, 10])


def test_only_learners_that_need_the_next_action_act_before_they_update():
    env = FiniteMDP([[[1.0], [1.0]]], [[-10, -10]])
    values = fa.Linear(fa.features.OneHot(1), [[1], [0]])
    for learner, limit, second in (sarsa, None, 0), (q_learning, None, 1), (sarsa, 1, 1):
        config = learner.Config(values, epsilon=0, step_size=1)
        results = sweep(
            learner,
            config,
            fa.envs.make(env, max_steps=limit),
            steps=2,
            track={"action": lambda _, t: t.action},
        )
        assert results.action.values.tolist() == [[0, second]]


def test_points_average_the_episodes_that_ended_and_are_nan_if_none_did():
    config = td0.Config(fa.Linear(fa.features.OneHot(3)), gamma=1, step_size=0)
    results = sweep(
        td0,
        config,
        chain(3),
        steps=8,
        points=4,
        track={"state": lambda _, t: t.obs, "delta": td0.td_error},
    )
    np.testing.assert_array_equal(results.episode_return, [[np.nan, 3, 3, np.nan]])
    assert (results.step.values.tolist(), results.state.values.tolist()) == (
        [2, 4, 6, 8],
        [[0.5, 1, 1.5, 0.5]],
    )
    assert (results.delta == 1).all()


def test_unfinished_episodes_of_other_environments_do_not_count():
    # A quarter of episodes end at once for -200; the others never do.
    env = FiniteMDP([[[0, 0, 1]], [[0, 1, 0]]], [[-200], [0]], start=[0.25, 0.75])
    results = sweep(
        dqn,
        dqn.Config(fa.Linear(fa.features.OneHot(2)), num_envs=4, replay_capacity=8),
        env,
        seeds=20,
        steps=4,
        points=1,
    )
    returns = results.episode_return.values
    assert set(returns[~np.isnan(returns)]) == {-200}
    assert np.isnan(returns).any()


def test_scores_do_not_merge_across_a_truncation():
    results = sweep(td0, td0.Config(TABLE), loop(1.5, max_steps=2), episodes=2)
    assert results.episode_return.values.tolist() == [[3, 3]]


def test_long_sums_and_counts_stay_right():
    results = sweep(
        td0,
        td0.Config(TABLE),
        loop(0.1, max_steps=2**24 + 3),
        steps=2**24 + 3,
        points=1,
        measure={"late": lambda s: s.step - 2**24},
    )
    assert results.episode_return.item() == pytest.approx(0.1 * 2**24, rel=1e-6)
    assert (results.reward_per_step.item(), results.late.item()) == (
        pytest.approx(0.1, rel=1e-6),
        3,
    )


@pytest.mark.parametrize("budget", [{"episodes": 20}, {"steps": 20_000, "points": 10}])
def test_a_diverged_run_is_flagged_and_leaves_the_others_untouched(budget):
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    with pytest.warns(RuntimeWarning, match="3 of 6 runs diverged"):
        results = sweep(sarsa_lambda, CAR, env, seeds=3, grid={"step_size": [0.05, 5]}, **budget)
    assert results.diverged.values.tolist() == [[False] * 3, [True] * 3]
    assert results.episode_return[1, :, -1].isnull().all()
    xr.testing.assert_equal(
        results.isel(step_size=0, drop=True), sweep(sarsa_lambda, CAR, env, seeds=3, **budget)
    )


def test_divergence_far_from_where_a_run_stands_is_still_flagged():
    config = td0.Config(fa.Linear(fa.features.OneHot(2)), step_size=1e30)
    with pytest.warns(RuntimeWarning, match="diverged"):
        assert sweep(td0, config, FiniteMDP([[0, 1], [0, 1]], [1e30, 0]), steps=10).diverged.all()


def test_an_episode_that_never_ends_stops_at_the_step_limit():
    config, env = td0.Config(car_tiles()), fa.envs.make("MountainCar-v0", max_steps=None)
    with pytest.warns(RuntimeWarning, match="2 of 2 runs stopped.*step_limit=1,000,000"):
        results = sweep(td0, config, env, seeds=2, episodes=3, policy=lambda obs: 1)
    assert (
        results.unfinished.all() & results.episode_return.isnull().all() & ~results.diverged.any()
    )


def test_grids_reach_nested_and_static_fields_and_compile_once_for_each_shape():
    grid = {
        "approximator.features.tilings": [2, 4],
        "trace": ["Replacing"],
        "epsilon.steps": [10, 20, 30],
    }
    config = CAR.replace(epsilon=fa.schedules.Linear(1, 0, 1))
    measure = {"size": lambda state: state.params.size, "epsilon": lambda state: state.epsilon}
    with Compilations() as first:
        results = sweep(
            sarsa_lambda, config, "MountainCar-v0", steps=5, points=1, grid=grid, measure=measure
        )
    assert results["size"].values.ravel().tolist() == [3 * 81 * 2] * 3 + [3 * 81 * 4] * 3
    assert_close(results.epsilon.values[0].ravel(), 1 - 5 / np.array([10, 20, 30]))
    assert results.trace.values.tolist() == ["replacing"]
    assert 2 <= first.count <= 4  # a start and a loop for each number of tilings
    with Compilations() as second:
        sweep(
            sarsa_lambda,
            config.replace(lam=0.1),
            "MountainCar-v0",
            seeds=[9],
            steps=77,
            grid=grid | {"epsilon.steps": [1, 2, 3]},
            measure=measure,
        )
    assert second.count == 0


def test_a_grid_over_network_widths():
    config = q_learning.Config(fa.Neural(fa.networks.MLP()))
    measure = {"width": lambda state: state.params["head"]["kernel"].shape[1]}
    results = sweep(
        q_learning,
        config,
        "CartPole-v1",
        steps=1,
        grid={"approximator.module.hidden": [[3], [2, 5]]},
        measure=measure,
    )
    assert results.width.values.ravel().tolist() == [3, 5]


class Averaging(NamedTuple):
    rate: float
    mean: float = 0.0


def test_a_users_own_learner_runs_and_its_edits_are_seen():
    scale = 1

    def update(state, transition):
        return state._replace(
            mean=state.mean + state.rate * (scale * transition.reward - state.mean)
        )

    learner = types.SimpleNamespace(
        init=lambda config, key, obs: config, update=update, predict=lambda state, obs: state.mean
    )
    options = {
        "steps": 2,
        "grid": {"rate": [0.5, 1]},
        "measure": {"estimate": lambda state: state.mean},
    }
    assert sweep(learner, Averaging(0.1), loop(), **options).estimate.values.ravel().tolist() == [
        0.5,
        0.75,
        1,
        1,
    ]
    scale = 2
    assert sweep(learner, Averaging(0.1), loop(), **options).estimate.values.ravel().tolist() == [
        1,
        1.5,
        2,
        2,
    ]


def test_a_sweep_under_x64():
    with jax.enable_x64(True):
        results = sweep(
            td0, td0.Config(TABLE, gamma=0, step_size=1), loop(0.1), steps=2, measure=WEIGHTS
        )
    assert results.w.values.ravel().tolist() == [0.1, 0.1]


def test_gradients_are_computed_only_when_due_under_vmap():
    calls = []

    def noisy(obs):
        jax.debug.callback(lambda: calls.append(1))
        return obs

    def counted(period):
        config = dqn.Config(
            fa.Linear(noisy), train_period=period, learning_starts=0, replay_capacity=8
        )
        states = jax.vmap(lambda key: dqn.init(config, key, jnp.ones(1), 2))(
            jax.random.split(KEY, 3)
        )
        step = fa.Transition(
            obs=jnp.ones(1),
            action=0,
            reward=0,
            next_obs=jnp.ones(1),
            terminated=False,
            truncated=False,
        )
        calls.clear()
        jax.lax.fori_loop(
            0, 16, lambda _, s: jax.vmap(dqn.update, (0, None))(s, step), states
        ).step.block_until_ready()
        jax.effects_barrier()
        return len(calls)

    never = counted(1000)
    assert counted(1) - never == 4 * (counted(4) - never) > 0


def test_evaluation_does_not_favour_short_episodes():
    moves = np.eye(9, 10, k=1)[:, None]
    env = FiniteMDP(moves, np.ones((9, 1)), start=[0.5, *[0] * 7, 0.5])
    config = sarsa.Config(fa.Linear(fa.features.OneHot(9)))
    returns = fa.evaluate(sarsa, sarsa.init(config, KEY, 0, 1), env, KEY, episodes=2000)
    assert (set(returns.tolist()), returns.mean()) == ({1, 9}, pytest.approx(5, abs=0.4))
    results = sweep(
        sarsa,
        config,
        env,
        seeds=4,
        steps=2,
        measure={"greedy": fa.greedy_return(sarsa, env, episodes=2000)},
    )
    assert results.greedy.values == pytest.approx(np.full((4, 2), 5), abs=0.4)
    assert len(np.unique(results.greedy)) > 4


def test_the_callback_sees_results_grow(monkeypatch):
    monkeypatch.setattr(wave, "_FIRST_TURNS", 10)
    seen = []
    sweep(
        td0,
        td0.Config(TABLE),
        loop(),
        steps=100,
        callback=lambda results: seen.append(int(results.reward_per_step.count())),
    )
    assert (seen[0], seen[-1]) == (10, 100)


def test_a_run_that_cannot_fit_is_refused_with_its_sizes(monkeypatch):
    monkeypatch.setattr(devices.Workers, "free_memory", lambda _: 10**9)
    with pytest.raises(fa.InputError, match=r"needs 4\.2 GB, but only 1\.0 GB.*state.replay"):
        sweep(
            dqn,
            dqn.Config(fa.Neural(fa.networks.MLP()), replay_capacity=1e8),
            "CartPole-v1",
            steps=1,
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"lamda": [0]}}, "unknown field 'lamda'; did you mean 'lam'"),
        ({"grid": {"gamma": [0.5, 1.5]}}, "gamma must be between 0 and 1, not 1.5"),
        ({"grid": {"lam": [0, 0.0]}}, "repeat"),
        ({"grid": {"lam": []}}, "no values"),
        ({"env": "Pendulum-v1"}, "continuous action space"),
        ({"env": "CartPole-v1"}, "bounds for 2 dimensions"),
        ({"env": "MountainKar"}, "unknown environment"),
        ({"steps": None}, "either steps= or episodes="),
        ({"steps": 2**31}, "steps must be a whole number"),
        ({"seeds": [1, 1]}, "seed 1 is listed twice"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": jax.random.PRNGKey(42)}, "looks like a JAX key"),
        ({"seeds": KEY}, "looks like a JAX key"),
        ({"steps": None, "episodes": 1e8}, "episodes must be a whole number from 1 to 10,000,000"),
        ({"seeds": 10**6, "points": 10**6, "steps": 10**6}, "GB, more than half"),
        ({"measure": {"seed": len}}, "'seed' is already used"),
        ({"measure": {"a": len}, "track": {"a": len}}, "'a' is already used"),
        ({"measure": {"state": lambda state: state}}, "must return a number or one array"),
        ({"policy": "uniform"}, "are for prediction"),
        ({"learner": sarsa}, "needs a jaxrl_fa.control.sarsa.Config"),
        ({"learner": td0, "config": td0.Config(car_tiles())}, "policy= is needed"),
    ],
)
def test_bad_input_is_named_before_anything_is_compiled(changes, message):
    arguments = {
        "learner": sarsa_lambda,
        "config": CAR,
        "env": "MountainCar-v0",
        "steps": 10,
    } | changes
    if arguments["env"] != "MountainKar":
        arguments["env"] = fa.envs.make(arguments["env"])
    with Compilations() as compilations, pytest.raises(fa.InputError, match=message):
        sweep(**arguments)
    assert compilations.count == 0


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (
            td0.Config(fa.Linear(fa.features.OneHot(6))),
            {},
            "out of range for the features OneHot.*seed=0",
        ),
        (
            td0.Config(fa.Linear(fa.features.OneHot(7))),
            {"policy": lambda s: jnp.ones(2)},
            "do not sum to 1",
        ),
        (
            td0.Config(fa.Linear(fa.features.OneHot(7))),
            {"behaviour": [1, 0]},
            "behaviour never takes",
        ),
        (
            monte_carlo.Config(fa.Linear(fa.features.OneHot(7)), max_episode_steps=9),
            {},
            "longer than max_episode_steps",
        ),
    ],
)
def test_faults_inside_the_loop_are_reported(config, options, message):
    with pytest.raises(fa.InputError, match=message):
        sweep(
            td0 if isinstance(config, td0.Config) else monte_carlo,
            config,
            "Baird",
            steps=100,
            **{"policy": "uniform"} | options,
        )


def test_a_compilation_that_failed_is_tried_again(monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    config = td0.Config(fa.Linear(fa.features.OneHot(14)), gamma=1, step_size=1)
    with monkeypatch.context() as patch:
        patch.setattr(jax.stages.Lowered, "compile", out_of_memory)
        with pytest.raises(MemoryError):
            sweep(td0, config, chain(13), seeds=1, episodes=1)
    assert sweep(td0, config, chain(13), seeds=1, episodes=1).episode_return.item() == 13

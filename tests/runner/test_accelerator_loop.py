"""The loop for accelerators takes the same steps as the loop for CPUs, which is the reference here."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from gymnax.environments.classic_control import MountainCar

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa_lambda
from jaxrl_fa.prediction import td0
from jaxrl_fa.runner.execution import wave
from tests.support import (
    CONTROL,
    LEARNERS,
    PLAIN,
    assert_close,
    car_tiles,
    configure,
    force_accelerator_loop,
    sweep,
)

pytestmark = pytest.mark.slow

WEIGHTS = {"w": lambda state: jnp.concatenate([w.ravel() for w in jax.tree.leaves(state.params)])}
CAR = sarsa_lambda.Config(car_tiles(), gamma=1, epsilon=0.01, step_size=1 / 16, trace="replacing")


def maze():
    """Six states and two actions, whose episodes end after a few steps or at the time limit."""
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(7), (6, 2))
    return fa.envs.make(fa.envs.FiniteMDP(moves, rng.normal(size=(6, 2, 7))), max_steps=9)


def table():
    """Its first values differ, so that rounding breaks no tie."""
    return fa.Linear(fa.features.OneHot(6), np.random.default_rng(1).normal(size=6))


@pytest.fixture
def both(monkeypatch):
    """Calls a function with the loop for CPUs, and then with the loop for accelerators."""

    def call(function):
        on_cpu = function(device="cpu")
        with monkeypatch.context() as patch:
            force_accelerator_loop(patch.setattr)
            patch.setattr(wave, "_FIRST_TURNS", 37)
            return on_cpu, function(device=None)

    return call


@pytest.mark.parametrize("name", PLAIN)
def test_every_linear_learner_has_the_same_whole_curves(name, both):
    learner = LEARNERS[name]
    sizes = {"replay_capacity": 20, "rollout_steps": 5, "transitions": 30, "target_period": 7}
    settings = {"step_size": 0.05, "gamma": 0.9, "epsilon": 0.3, "regularization": 1, **sizes}
    config = configure(learner, table(), **settings)
    options = {"seeds": 3, "measure": WEIGHTS, "track": {"reward": lambda _, t: t.reward}}
    options |= {} if name in CONTROL else {"policy": [0.4, 0.6], "behaviour": "uniform"}
    # Half of the learners take each kind of budget, and each family has both.
    options |= {"episodes": 40} if list(LEARNERS).index(name) % 2 else {"steps": 200, "points": 7}
    expected, found = both(lambda device: sweep(learner, config, maze(), device=device, **options))
    # A GPU's division can miss the last bit of a mean. One more step would change it by over 1%.
    last_bit = 0 if jax.default_backend() == "cpu" else 1e-6
    xr.testing.assert_allclose(expected.episode_length, found.episode_length, rtol=last_bit, atol=0)
    xr.testing.assert_allclose(expected, found, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("budget", [{"episodes": 12}, {"steps": 3000, "points": 7}])
def test_tile_coding_on_mountain_car_has_the_same_whole_curves(budget, both):
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    options = {"seeds": 4, "grid": {"lam": [0.5, 0.9]}, "measure": WEIGHTS, **budget}
    # On a card, which rounds differently, the longer runs can drift apart from the CPU's.
    pinned = "cpu" if "episodes" in budget else None
    expected, found = both(
        lambda device: sweep(sarsa_lambda, CAR, env, device=pinned or device, **options)
    )
    xr.testing.assert_equal(expected.episode_length, found.episode_length)
    xr.testing.assert_allclose(expected, found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("num_envs", "periods"), [(1, [1, 3]), (4, [1, 3, 9]), (4, [2])])
def test_periods_that_a_grid_varies(num_envs, periods, both):
    config = dqn.Config(
        table(), num_envs=num_envs, replay_capacity=24, learning_starts=10, step_size=0.01
    )
    grid = {"train_period": periods, "target_period": [1, 11]}
    options = {"seeds": 2, "steps": 200, "points": 5, "grid": grid, "measure": WEIGHTS}
    expected, found = both(lambda device: sweep(dqn, config, maze(), device=device, **options))
    xr.testing.assert_allclose(expected, found, rtol=1e-4, atol=1e-5)


def test_a_period_that_a_users_rule_shortens_is_not_taken_from_the_config(both):
    def update(state, transition):
        config = state.config.replace(train_period=jnp.maximum(state.config.train_period - 1, 1))
        return dqn.update(state.replace(config=config), transition)

    learner = types.SimpleNamespace(init=dqn.init, update=update, act=dqn.act, predict=dqn.predict)
    config = dqn.Config(table(), num_envs=4, replay_capacity=24, learning_starts=0, train_period=8)
    states = both(lambda device: fa.train(learner, config, maze(), steps=80, device=device))
    assert_close(*states)


@pytest.mark.parametrize("name", ["monte-carlo-control", "dqn", "pqn", "stream-q"])
@pytest.mark.usefixtures("float32_products")
def test_a_run_that_finishes_first_is_saved_as_it_was_then(name, both, tmp_path):
    learner, env = LEARNERS[name], fa.envs.make("CartPole-v1", max_steps=30)
    network = fa.Neural(fa.networks.MLP((4,)))
    config = configure(
        learner, network, optimizer="adam", step_size=1e-3, epsilon=1, rollout_steps=4
    )

    def states(device):
        out = tmp_path / str(device)
        sweep(learner, config, env, seeds=3, episodes=4, out=out, device=device)
        return [fa.load_state(out, learner, config, env, seed=seed) for seed in range(3)]

    expected, found = both(states)
    assert len({int(state.step) for state in found}) > 1
    assert_close(expected, found, 1e-4)


def test_divergence_and_the_step_limit_stop_the_same_runs(both):
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    options = {"seeds": 2, "episodes": 5, "grid": {"step_size": [0, 0.05, 5]}, "step_limit": 2500}
    with pytest.warns(RuntimeWarning, match="diverged|stopped"):
        expected, found = both(
            lambda device: sweep(sarsa_lambda, CAR, env, device=device, **options)
        )
    assert expected.diverged[2].all() & expected.unfinished[0].all()
    xr.testing.assert_equal(expected, found)


class Rejecting(MountainCar):
    """A user's environment, whose reset draws until it likes what it gets."""

    def reset_env(self, key, params):
        def draw(carry):
            key, use = jax.random.split(carry[0])
            return key, MountainCar.reset_env(self, use, params)

        first = draw((key, None))
        return jax.lax.while_loop(lambda carry: carry[1][0][0] > -0.55, draw, first)[1]


@pytest.mark.parametrize("env", [Rejecting(), "PuddleWorld"], ids=["own", "puddle"])
def test_a_reset_that_draws_again(env, both):
    env = fa.envs.make(env, max_steps=5)
    config = td0.Config(fa.Linear(fa.features.TileCoding(env.low, env.high, 2, 2)))
    options = {"seeds": 8, "steps": 1000, "policy": "uniform", "track": {"obs": lambda _, t: t.obs}}
    expected, found = both(lambda device: sweep(td0, config, env, device=device, **options))
    xr.testing.assert_allclose(expected, found, rtol=1e-5, atol=1e-5)


def test_a_host_callback_is_called_once_for_each_step(monkeypatch):
    force_accelerator_loop(monkeypatch.setattr)
    calls = []

    def noted(_, t):
        jax.debug.callback(lambda: calls.append(1))
        return t.reward

    sweep(
        td0, td0.Config(table()), maze(), steps=10, points=2, policy="uniform", track={"r": noted}
    )
    jax.effects_barrier()
    assert len(calls) == 10


@pytest.mark.parametrize("first", ["cpu", "accelerator"])
def test_a_sweep_resumes_on_the_other_loop(first, monkeypatch, tmp_path):
    learner = LEARNERS["monte-carlo-control"]
    arguments = learner, configure(learner, table(), step_size=0.05), maze()
    options = {"seeds": 3, "measure": WEIGHTS}
    whole = sweep(*arguments, episodes=30, **options)
    for episodes in 10, 30:
        with monkeypatch.context() as patch:
            if (episodes == 10) == (first == "accelerator"):
                force_accelerator_loop(patch.setattr)
            if episodes == 30:
                patch.setattr(wave.Wave, "start", lambda _: pytest.fail("it started again"))
            resumed = sweep(*arguments, episodes=episodes, out=tmp_path, **options)
    xr.testing.assert_allclose(whole, resumed, rtol=1e-4, atol=1e-5)

"""Sweeps over simulators in worker processes."""

import functools
import signal
import subprocess
import sys

import gymnasium
import jax
import numpy as np
import psutil
import pytest

import jaxrl_fa as fa
from jaxrl_fa._config import cores
from jaxrl_fa.control import dqn, sarsa_lambda
from jaxrl_fa.envs.hosted.client import Client
from jaxrl_fa.envs.hosted.messages import Kind
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.prediction import monte_carlo
from tests.envs.gym_tasks import Clock, Faulty, Walk
from tests.support import force_accelerator_loop, sweep

pytestmark = pytest.mark.slow

TILES = fa.Linear(fa.features.Subset(fa.features.TileCoding([-5, 0], [5, 10]), [0, 1]))
CONFIG = sarsa_lambda.Config(TILES, step_size=0.01)
WEIGHTS = {"w": lambda state: state.params}


@pytest.fixture(autouse=True)
def no_worker_is_left():
    POOL.stop()  # an earlier test may have stepped a simulator by hand
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


def test_a_run_depends_on_its_seed_alone_and_one_exchange_serves_a_block(monkeypatch):
    sizes, fill = [], Client.fill

    def counting(self, kind, results, request):
        sizes.extend([request.size // request.shape[-1]] * (kind == Kind.STEP))
        fill(self, kind, results, request)

    monkeypatch.setattr(Client, "fill", counting)
    monkeypatch.setattr(cores, "count", lambda: 2)
    options = {"steps": 200, "points": 2, "measure": WEIGHTS}
    many = sweep(sarsa_lambda, CONFIG, Walk, seeds=5, grid={"lam": [0, 0.5, 0.9]}, **options)
    assert sizes == [15] * 200 or sizes == [8] * 400  # on an accelerator, or on two cores
    alone = sweep(sarsa_lambda, CONFIG, Walk, seeds=[3], **options)
    np.testing.assert_array_equal(alone.w[0], many.w.sel(lam=0.9, seed=3))
    assert len(np.unique(many.episode_return.sel(lam=0, step=100))) == 5


@pytest.mark.parametrize("loop", ["cpu", "accelerator"])
def test_runs_that_wait_for_each_other_resume_exactly(loop, tmp_path, monkeypatch):
    expected = sweep(sarsa_lambda, CONFIG, Walk, seeds=[4], episodes=12, measure=WEIGHTS)
    if loop == "accelerator":
        force_accelerator_loop(monkeypatch.setattr)
    run = functools.partial(sweep, sarsa_lambda, CONFIG, Walk, seeds=5, measure=WEIGHTS)
    run(episodes=5, out=tmp_path)
    resumed = run(episodes=12, out=tmp_path).sel(seed=[4])
    np.testing.assert_array_equal(resumed.episode_length, expected.episode_length)
    np.testing.assert_allclose(resumed.w, expected.w, atol=1e-6)
    assert not resumed.cut_episodes.any()


def test_several_environments_for_each_run_resume_exactly_with_a_greedy_measure(tmp_path):
    def build():
        return gymnasium.wrappers.NormalizeReward(Walk())

    config = dqn.Config(TILES, num_envs=3, learning_starts=9, replay_capacity=99, batch_size=4)
    measure = WEIGHTS | {"greedy": fa.greedy_return(dqn, Walk, episodes=2)}
    run = functools.partial(sweep, dqn, config, build, seeds=4, measure=measure)
    run(steps=33, points=1, out=tmp_path)
    resumed = run(steps=99, points=3, out=tmp_path)
    assert resumed.identical(run(steps=99, points=3))
    assert (np.isfinite(resumed.greedy).all(), resumed.w.any()) == (True, True)


def test_an_episode_that_cannot_be_saved_is_truncated_recorded_and_not_scored(tmp_path):
    config = monte_carlo.Config(fa.Linear(fa.features.OneHot(11)), gamma=1, step_size=1)
    track = {"truncated": lambda _, t: t.truncated, "next": lambda _, t: t.next_obs}
    run = functools.partial(sweep, monte_carlo, config, Clock, track=track, out=tmp_path)
    run(steps=13, points=13)
    results = run(steps=24, points=24).sel(seed=0)
    assert results.next.values.tolist() == [*range(1, 11), *range(1, 5), *range(1, 11)]
    assert np.flatnonzero(results.truncated).tolist() == [13]
    assert np.flatnonzero(results.cut_episodes).tolist() == [13]
    assert results.episode_return.dropna("step").values.tolist() == [10, 10]
    assert fa.analysis.scores(results.expand_dims("seed"), "episode_return").item() == 10


def test_after_a_cut_the_first_episodes_do_not_come_again(tmp_path):
    env, track = fa.envs.make(Walk, locked=True), {"its_seed": lambda _, t: t.obs[3]}
    run = functools.partial(sweep, sarsa_lambda, CONFIG, env, track=track, out=tmp_path)
    run(episodes=2)
    results = run(episodes=5)
    assert results.cut_episodes.values.tolist() == [[0, 0, 1, 0, 0]]
    assert results.its_seed[0, 0] == results.its_seed[0, 1] != results.its_seed[0, 4]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)gymnasium/Faulty raised KeyError: 'the reactor is too hot'.*gym_tasks.py"),
        ("kill", "the process that ran gymnasium/Faulty was killed by signal 9"),
        ("nan", "gymnasium/Faulty gave an observation with a NaN"),
        ("reward", "gave a reward that is a NaN or an infinity"),
        ("shape", r"gave an observation of shape \(1,\), where its space has \(4,\)"),
    ],
)
def test_a_fault_stops_the_sweep_with_its_message_and_loses_no_checkpoint(fault, message, tmp_path):
    trigger, out = tmp_path / "trigger", tmp_path / "out"
    env = fa.envs.make(Faulty, fault=fault, file=str(trigger))
    run = functools.partial(sweep, sarsa_lambda, CONFIG, env, steps=400, points=400)

    def go_wrong_later(results):
        trigger.touch()

    with pytest.raises(fa.InputError, match=message):
        run(out=out, checkpoint_seconds=0, callback=go_wrong_later)
    assert fa.load_state(out, sarsa_lambda, CONFIG, env).step == 1
    if fault == "kill":
        trigger.unlink()
        assert run(out=out).identical(run())


def test_an_edited_environment_never_gets_the_old_numbers(tmp_path):
    def paying(scale):
        return lambda: gymnasium.wrappers.TransformReward(Walk(), lambda reward: scale * reward)

    first = sweep(sarsa_lambda, CONFIG, paying(1), steps=20, out=tmp_path)
    assert sweep(sarsa_lambda, CONFIG, paying(1), steps=20, out=tmp_path).identical(first)
    for env in paying(2), paying(2)():
        with pytest.raises(fa.InputError, match="the computation has changed"):
            sweep(sarsa_lambda, CONFIG, env, steps=20, out=tmp_path)


SCRIPT = """
import signal, sys, time, gymnasium, jaxrl_fa as fa
from jaxrl_fa.control import q_learning

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it

class Slow(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.05)
        return self.env.step(action)

config = q_learning.Config(fa.Linear(fa.features.OneHot(500)))
fa.sweep(
    q_learning, config, Slow(gymnasium.make("Taxi-v4")), seeds=2, steps=2000, out=sys.argv[1],
    callback=lambda _: print(flush=True),
)
"""


def test_ctrl_c_saves_and_leaves_no_process_behind_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as script:
        script.stdout.readline()
        family = psutil.Process(script.pid).children(recursive=True)
        for process in script, *family:  # as a terminal or a job's scheduler would
            process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in script.communicate()[1]
    assert family
    assert not any(worker.is_running() for worker in family)
    assert fa.load(tmp_path / "out", partial=True).sizes["seed"] == 2


def test_the_form_of_a_call_to_the_host_for_accelerators_gives_the_same(monkeypatch):
    def two_runs():
        keys = jax.random.split(jax.random.key(0))
        with POOL.in_use():
            return jax.device_get(jax.jit(jax.vmap(lambda key: fa.collect(Walk, key, 20)))(keys))

    expected = two_runs()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda x, cpu, default: default(x))
    jax.tree.map(np.testing.assert_array_equal, two_runs(), expected)

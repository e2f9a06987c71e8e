"""What a sweep compiles to for an H100: `make gpu-check`. Nothing is run, so it needs no card."""

import types

import gpu_ours
import jax
import jax.numpy as jnp
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, sarsa
from jaxrl_fa.prediction import gradient_td, horde, td0, td_lambda
from jaxrl_fa.runner.loop.program import size_in_bytes
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.plan import Plan
from tests.gpu import h100
from tests.support import BATCH, CONTROL, LEARNERS, with_field

pytestmark = pytest.mark.h100

RUNS = 16
# After a stretch, these take one step that may hold loops: at an episode's end, or to train.
AT_AN_EPISODES_END = [*with_field("max_episode_steps"), "n-step-td", "n-step-sarsa"]
PQNS = ["pqn", "recurrent-pqn"]
ONE_ROLLOUT = {"minibatches": 1, "rollout_steps": 128}
PERIODIC = [*BATCH, *PQNS]


class Sweep:
    """A sweep's loops, from the outside in: `chunk` over pauses, `stretches`, and `steps`."""

    def __init__(self, learner, config, env, seeds=RUNS, steps=None, episodes=None, **options):
        arguments, options = (learner, config, env), options | {"seeds": seeds}
        compiled = fa.compile_for(
            h100.device(), *arguments, steps=steps, episodes=episodes, **options
        )
        self.text, self.outline = compiled.as_text(), h100.outline(compiled)
        (self.chunk,) = [each for each in h100.blocks(compiled).inner if each.trips is None]
        (self.stretches,) = [
            each for each in self.chunk.inner if each.kind == "loop" and each.loops()
        ]

        plan = Plan(*arguments, budget=Budget.read(steps, episodes, None, 10), **options)
        self.runs, program = plan.runs, plan.programs[0][0]
        self.state, driver = program.run.state, program.in_stretches(plan.runs)
        self.unroll, trips = driver.unroll, driver.length // driver.unroll
        self.steps = next(each for each in self.stretches.inner if each.trips == trips)

    def kernels_in_a_step(self):
        return self.steps.launches() / self.unroll

    def large_copies(self):
        """Copies as large as the largest array of the weights or of a buffer, in any of the loops.

        A branch that trains for many steps may copy the weights once, for the runs that sit it out.
        """
        names = {"params", "a", "replay", "episode", "rollout", "data"} & vars(self.state).keys()
        largest = [max(map(size_in_bytes, jax.tree.leaves(vars(self.state)[n]))) for n in names]
        training = [block for block in self.stretches.host_waits() if block.kind == "branch"]
        copies = self._kernels(
            lambda name, size: "copy" in name and size >= self.runs * min(largest), but=training
        )
        return [copy for copy in copies if not copy.shape.startswith("u32")]  # the packed counters

    def passes_over(self, array):
        """Kernels that write as much as this array of every run, other than in place."""
        large = self.runs * size_in_bytes(array)
        return self._kernels(
            lambda name, size: (
                size >= large and "scatter" not in name and "update_slice" not in name
            )
        )

    def _kernels(self, is_wanted, but=()):
        blocks = [block for block in (self.chunk, *self.chunk.descendants()) if block not in but]
        return [kernel for block in blocks for kernel in block.kernels if is_wanted(*kernel[:2])]


def check(sweep):
    assert not sweep.steps.host_waits(), sweep.outline
    assert not sweep.large_copies(), sweep.outline


@pytest.mark.parametrize("budget", ["steps", "episodes"])
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner(name, budget):
    # Copies are told by their size. A backward pass through time fills its sums by copying zeros,
    # so the recurrent learner needs a rollout that is larger than those.
    env = fa.envs.make("Breakout-MinAtar" if name == "recurrent-pqn" else "PuddleWorld")
    learner = LEARNERS[name]
    config = fa.presets.config(learner, env)
    if name in PQNS and budget == "episodes":
        config = config.replace(num_envs=1, **ONE_ROLLOUT if name == "recurrent-pqn" else {})
    options = {budget: 1000} | ({} if name in CONTROL else {"policy": "uniform"})
    sweep = Sweep(learner, config, env, **options)
    if name in BATCH:  # their iterations make new weights and matrices, once in 5,000 steps
        sweep.stretches.inner[:] = [sweep.steps]
    check(sweep)
    if name in PQNS:
        assert all(loop.trips for loop in sweep.stretches.loops()), sweep.outline
    if name not in AT_AN_EPISODES_END + PERIODIC:
        assert not sweep.stretches.host_waits(), sweep.outline


@pytest.mark.parametrize("preset", ["prioritised", "noisy", "c51", "quantile", "iqn"])
def test_dqns_descendants(preset):
    config = fa.presets.config(dqn, "CartPole-v1", preset=preset, replay_capacity=10**6)
    sweep = Sweep(dqn, config, "CartPole-v1", steps=1000)
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline
    assert not sweep.passes_over(sweep.state.replay.ring.records.reward), sweep.outline


@pytest.mark.parametrize("rule", ["IDBD", "Autostep", "ObGD"])
@pytest.mark.parametrize("learner", [td0, td_lambda])
def test_step_rules(learner, rule):
    config = fa.presets.config(learner, "PuddleWorld", step_rule=getattr(fa.step_rules, rule)())
    sweep = Sweep(learner, config, "PuddleWorld", steps=1000, policy="uniform")
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline
    assert learner is td_lambda or not sweep.passes_over(sweep.state.params), sweep.outline


@pytest.mark.parametrize("env", ["Tracking", "TraceConditioning"])
def test_tdrc_with_a_trace(env):
    config = fa.presets.config(gradient_td, env, method="tdrc", lam=0.5)
    sweep = Sweep(gradient_td, config, env, steps=1000)
    assert not sweep.stretches.host_waits(), sweep.outline


@pytest.mark.parametrize("learner", [td0, td_lambda])
def test_a_horde(learner):
    questions = [fa.Question(discount=[0.5, 0.9], policy=action) for action in range(4)]
    config = horde.Config(fa.presets.config(learner, "PuddleWorld"), questions)
    sweep = Sweep(horde, config, "PuddleWorld", steps=1000, policy="uniform")
    sweep.state = sweep.state.demons
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline
    assert learner is td_lambda or not sweep.passes_over(sweep.state.params), sweep.outline


@pytest.mark.parametrize(("num_envs", "periods"), [(1, [1, 4]), (10, [2, 10, 25])])
def test_periods_that_a_grid_varies(num_envs, periods):
    config = dqn.Config(fa.Neural(fa.networks.MLP()), num_envs=num_envs)
    grid = {"train_period": periods, "target_period": [1, 500]}
    sweep = Sweep(dqn, config, "CartPole-v1", steps=1000, grid=grid)
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline


def test_a_measure_that_plays_episodes_waits_only_at_its_points():
    config, env = fa.presets.config(sarsa, "MountainCar-v0"), "MountainCar-v0"
    sweep = Sweep(sarsa, config, env, episodes=50, measure={"greedy": fa.greedy_return(sarsa, env)})
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline


@pytest.mark.parametrize(
    ("workload", "runs", "most"),
    [
        ("tiles", 4096, 14),
        ("traces", 4096, 14),
        ("dqn", 16, 36),
        ("breakout", 16, 60),
        ("pqn", 1, 45),
    ],
)
def test_the_kernels_in_a_step_of_the_benchmarks(workload, runs, most):
    sweep = Sweep(*gpu_ours.build(workload, 10**6), seeds=runs, steps=10**6)
    check(sweep)
    print(f"{workload}: {sweep.kernels_in_a_step():g} kernels in a step")
    assert sweep.kernels_in_a_step() <= most, sweep.outline
    assert "cudnn" not in sweep.text.lower()
    if workload == "pqn":
        (epochs,) = [loop for loop in sweep.stretches.loops() if loop.loops()]
        print(f"pqn: {epochs.loops()[0].launches()} kernels in a gradient step")
        assert epochs.loops()[0].launches() <= 45, sweep.outline
    elif workload == "tiles":
        assert not sweep.passes_over(sweep.state.params), sweep.outline
    elif workload == "traces":  # one kernel moves the weights and decays the trace
        assert len(sweep.passes_over(sweep.state.trace)) == sweep.unroll, sweep.outline


@pytest.mark.parametrize(
    ("workload", "runs"), [("dqn", 1024), ("dqn-wide", 1), ("breakout", 1), ("breakout", 128)]
)
def test_no_step_passes_over_replay(workload, runs):
    learner, config, env = gpu_ours.build(workload, 10**6)
    sweep = Sweep(learner, config.replace(replay_capacity=10**6), env, seeds=runs, steps=10**6)
    check(sweep)
    assert not sweep.passes_over(sweep.state.replay.ring.records.reward), sweep.outline


@pytest.mark.parametrize("game", ["Asterix", "Freeway", "Seaquest", "SpaceInvaders"])
def test_the_other_minatar_games(game):
    env = fa.envs.make(f"{game}-MinAtar")
    sweep = Sweep(pqn, fa.presets.config(pqn, env), env, seeds=48, steps=10**6)
    check(sweep)
    assert "cudnn" not in sweep.text.lower()
    sweep.chunk = sweep.steps  # a training reorders the rollout once
    assert not sweep.passes_over(sweep.state.rollout.records.obs), sweep.outline


def test_a_sweep_over_logged_data():
    data = jax.device_get(fa.collect("CartPole-v1", jax.random.key(0), 100))
    sweep = Sweep(dqn, fa.presets.config(dqn, data), data, steps=1000)
    check(sweep)
    assert not sweep.stretches.host_waits(), sweep.outline


def with_rule(change):
    """A sweep of TD(0), whose new weights are `change(old, new, transition)`."""

    def update(state, t):
        new = td0.update(state, t)
        return new.replace(params=change(state.params, new.params, t))

    learner = types.SimpleNamespace(init=td0.init, update=update, predict=td0.predict)
    config = td0.Config(fa.Linear(fa.features.OneHot(50_000)))
    return Sweep(learner, config, "RandomWalk19", seeds=1, steps=1000)


def test_the_check_sees_a_loop_whose_length_data_decides():
    def halve(_, w, t):
        return w.at[0].set(jax.lax.while_loop(lambda x: x > 1, lambda x: x / 2, w[t.obs]))

    assert with_rule(halve).steps.host_waits()


def test_the_check_sees_a_branch_that_holds_a_loop():
    def smooth(_, w, t):
        looped = lambda x: jax.lax.fori_loop(0, 50, lambda _, x: jnp.cos(x), x)  # noqa: E731
        return w.at[0].set(jax.lax.cond(t.terminated, looped, jnp.sin, w[1]))

    assert with_rule(smooth).steps.host_waits()


def test_the_check_sees_a_copy_of_the_weights():
    assert with_rule(lambda old, w, _: w.at[jnp.arange(2)].add(old @ w)).large_copies()


def test_the_check_sees_cudnn():
    config = dqn.Config(fa.Neural(fa.networks.Conv(4, 8)))
    assert "cudnn" in Sweep(dqn, config, "Breakout-MinAtar", steps=1000).text.lower()

"""A step must not copy a weight table or a replay buffer. This reads the compiled code; it times nothing."""

import functools
import re
import types

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.prediction import horde, td0
from jaxrl_fa.runner.planning import placement
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.devices import Workers
from jaxrl_fa.runner.planning.plan import Plan
from tests.support import KEY, LEARNERS, configure, loop, scan, stack, start, step, sweep

pytestmark = pytest.mark.optimised

LARGE = 50_021
NAMES = ["td0", "n-step-td", "monte-carlo", "sarsa", "q-learning", "expected-sarsa", "replay-td"]
NAMES += ["gradient-td", "differential-sarsa"]
TRACES = ["td-lambda", "sarsa-lambda", "q-lambda", "emphatic-td", "true-online-td"]
TRACES += ["true-online-sarsa"]


@pytest.fixture(autouse=True)
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def copies_in_loops(compiled):
    """The copies of anything as large as the table, outside the program's entry."""
    inner = [part for part in compiled.as_text().split("\n\n") if not part.startswith("ENTRY")]
    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", "\n".join(inner))
    return [shape for shape in shapes if np.prod(list(map(int, shape.split(",")))) >= LARGE]


def config_of(name):
    size = 44 if name == "dqn" else LARGE
    return configure(LEARNERS[name], fa.Linear(fa.features.OneHot(size)), replay_capacity=LARGE)


TRACK = {"delta": td0.td_error, "value": lambda state, t: td0.predict(state, t.obs + 1).max()}


@pytest.mark.parametrize(
    ("name", "track"),
    [*((name, {}) for name in [*NAMES, *TRACES, "dqn"]), ("td0", TRACK), ("sarsa", TRACK)],
)
def test_a_sweep_updates_in_place(name, track):
    policy = None if hasattr(LEARNERS[name], "act") else "uniform"
    options = {"steps": 10, "policy": policy, "track": track}
    compiled = fa.compile_for("cpu", LEARNERS[name], config_of(name), "AccessControl", **options)
    assert not copies_in_loops(compiled)


@pytest.mark.parametrize("rule", ["IDBD", "Autostep", "ObGD", None])
def test_step_rules_and_hordes_touch_only_the_active_weights(rule):
    learner, config = td0, config_of("td0")
    if rule is None:
        learner, config = horde, horde.Config(config, fa.Question(discount=[0, 0.5, 0.9], policy=0))
    else:
        config = config.replace(step_rule=getattr(fa.step_rules, rule)())
    compiled = fa.compile_for("cpu", learner, config, "AccessControl", steps=10, policy="uniform")
    assert not copies_in_loops(compiled)

    t = step(0, 1.0, 1, extras={"probability": 0.5})
    own = jax.jit(functools.partial(scan, learner)).lower(start(learner, config, 0), stack([t] * 3))
    text = own.compile().as_text()
    assert not copies_in_loops(own.compile())
    assert not re.search(rf"\[{LARGE}[\d,]*\]\S* (add|multiply|exponential)\(", text)


def test_a_rule_that_reads_its_old_weights_after_writing_is_seen_to_copy():
    def update(state, t):
        new = td0.update(state, t)
        return new.replace(params=new.params.at[0].add(state.params @ new.params))

    learner = types.SimpleNamespace(init=td0.init, update=update, predict=td0.predict)
    options = {"steps": 10, "policy": "uniform"}
    assert copies_in_loops(
        fa.compile_for("cpu", learner, config_of("td0"), "AccessControl", **options)
    )


@pytest.mark.parametrize("name", [*NAMES, "dqn"])
def test_a_users_own_loop_updates_in_place(name):
    learner = LEARNERS[name]
    states = jax.eval_shape(
        jax.vmap(lambda _: start(learner, config_of(name), 0)), jax.random.split(KEY)
    )
    own = jax.jit(jax.vmap(functools.partial(scan, learner), (0, None)))
    assert not copies_in_loops(own.lower(states, stack([step(0, 1.0, 1)] * 3)).compile())


@pytest.mark.parametrize("wrap", [jax.lax.optimization_barrier, jax.checkpoint(jax.numpy.sin)])
def test_a_users_barrier_in_a_small_loop_compiles(wrap):
    def reward(_, t):
        turn = jax.grad(lambda x: wrap(x) ** 2)
        looped = jax.lax.fori_loop(0, 2 + t.obs, lambda _, x: 0 * turn(x) + x, t.reward)
        return jax.numpy.sort(jax.numpy.stack([looped, t.reward]))[0]  # a sort fits no kernel

    config = td0.Config(fa.Linear(fa.features.OneHot(1)), optimizer="adam")
    results = sweep(td0, config, loop(3.0), steps=4, policy="uniform", track={"reward": reward})
    assert (results.reward == 3).all()


def cores(count):
    workers = Workers.read("cpu")
    workers.devices = workers.devices[:1] * count
    return workers


def program_of(learner, env, **options):
    config, budget = fa.presets.config(learner, env), Budget.read(10, None, None, 10)
    return Plan(learner, config, env, seeds=1, budget=budget, **options).programs[0][0]


@pytest.mark.parametrize("name", ["lspi", "fitted-q", "dqn"])
def test_runs_that_call_lapack_are_not_vmapped_which_could_deadlock(name):
    layout = placement.layout(program_of(LEARNERS[name], "PuddleWorld"), 16, cores(2))
    assert layout.vmapped == (name == "dqn")


def test_as_many_runs_as_cores_get_a_core_each():
    layout = placement.layout(program_of(LEARNERS["sarsa"], "PuddleWorld"), 4, cores(4))
    assert layout.runs - layout.padding == 1

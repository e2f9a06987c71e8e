"""A step must not copy a weight table or a replay buffer. This reads the compiled code; it times nothing."""

import functools
import re

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.runner.budget import Budget
from jaxrl_fa.runner.plan import Plan
from tests.support import KEY, LEARNERS, configure, scan, stack, start, step

LARGE = 50_021
NAMES = ["td0", "n-step-td", "monte-carlo", "sarsa", "q-learning", "expected-sarsa", "replay-td"]

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="this is about XLA's CPU code"
)


def copies_in_loops(compiled):
    """The copies of anything as large as the table, outside the program's entry."""
    inner = [part for part in compiled.as_text().split("\n\n") if not part.startswith("ENTRY")]
    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* copy\(", "\n".join(inner))
    return [shape for shape in shapes if np.prod(list(map(int, shape.split(",")))) >= LARGE]


def config_of(name):
    size = 44 if name == "dqn" else LARGE
    return configure(LEARNERS[name], fa.Linear(fa.features.OneHot(size)), replay_capacity=LARGE)


@pytest.mark.parametrize("name", [*NAMES, "dqn"])
def test_a_sweep_updates_in_place(name):
    policy = None if hasattr(LEARNERS[name], "act") else "uniform"
    budget = Budget.read(10, None, None, 10)
    plan = Plan(
        LEARNERS[name], config_of(name), "AccessControl", seeds=1, budget=budget, policy=policy
    )
    program = plan.programs[0][0]
    assert not copies_in_loops(
        program.compiled(program.layout(1, 1, "cpu")).advance_on(jax.devices()[0])
    )


@pytest.mark.parametrize("name", [*NAMES, "dqn"])
def test_a_users_own_loop_updates_in_place(name):
    learner = LEARNERS[name]
    states = jax.eval_shape(
        jax.vmap(lambda _: start(learner, config_of(name), 0)), jax.random.split(KEY)
    )
    loop = jax.jit(jax.vmap(functools.partial(scan, learner), (0, None)))
    assert not copies_in_loops(loop.lower(states, stack([step(0, 1.0, 1)] * 3)).compile())

"""A time limit changes which states are visited, and cuts traces, but leaves the values alone."""

import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.envs import FiniteMDP
from jaxrl_fa.exact import Problem, expected_updates
from jaxrl_fa.prediction import lstd
from tests.support import KEY, sweep

GROUPS = fa.features.Aggregation(1000, 10)
SWAP = FiniteMDP([[0, 1], [1, 0]], [3, 0])


@pytest.fixture(scope="module")
def short_walk():
    return fa.envs.make("RandomWalk1000", max_steps=20)


def test_the_distribution_is_what_is_visited(short_walk):
    problem = Problem(short_walk, 1)
    visited = np.bincount(fa.collect(short_walk, KEY, 500_000).obs // 100) / 500_000
    assert problem.distribution.reshape(10, 100).sum(1) == pytest.approx(visited, abs=0.006)
    assert problem.values == pytest.approx(Problem("RandomWalk1000", 1).values)


@pytest.mark.parametrize("lam", [0, 0.8, 1])
@pytest.mark.slow
def test_the_fixed_point_is_lstds(short_walk, lam):
    config = lstd.Config(fa.Linear(GROUPS), gamma=1, lam=lam)
    measure = {"w": lambda state: state.params}
    w = sweep(lstd, config, short_walk, seeds=4, steps=1e6, points=1, measure=measure).w
    expected = Problem(short_walk, 1).fixed_point(GROUPS, lam)
    assert w.values.mean((0, 1)) == pytest.approx(expected, abs=0.025)


def test_three_steps_by_hand():
    # Each episode visits states 0, 1, 0. With one constant feature the traces are 1, 1.5 and 1.75.
    problem = Problem(fa.envs.make(SWAP, max_steps=3), gamma=0.5)
    assert (*problem.distribution, problem.average_reward) == pytest.approx((2 / 3, 1 / 3, 2))
    constant = fa.features.Table(np.ones((2, 1)))
    a, b = problem.system(constant, lam=1)
    assert (a.item(), b.item()) == pytest.approx((0.5 * 4.25 / 3, 3 * 2.75 / 3))
    emphatic = expected_updates(problem, constant, 0, sweeps=1, step_size=1, method="emphatic")
    assert emphatic[1] == pytest.approx(3 * 2.75 / 3)


def test_off_policy_traces_against_every_path():
    rng = np.random.default_rng(0)
    p, policy, behaviour = (rng.dirichlet(np.ones(n), m) for n, m in [(4, (3, 2)), (2, 3), (2, 3)])
    rewards, x = rng.normal(size=(3, 2)), np.vstack([rng.normal(size=(3, 2)), [0, 0]])

    def sums(s, trace, left):
        """The expected A and b side by side, and the expected number of steps."""
        system, steps = np.zeros((2, 3)), 0
        for action, after in np.ndindex(2, 4) if left and s < 3 else ():
            z = policy[s, action] / behaviour[s, action] * (0.9 * 0.7 * trace + x[s])
            later, more = sums(after, z, left - 1)
            chance = behaviour[s, action] * p[s, action, after]
            system += chance * (np.outer(z, [*(x[s] - 0.9 * x[after]), rewards[s, action]]) + later)
            steps += chance * (1 + more)
        return system, steps

    problem = Problem(fa.envs.make(FiniteMDP(p, rewards), max_steps=4), 0.9, policy, behaviour)
    found = np.column_stack(problem.system(fa.features.Table(x[:3]), lam=0.7))
    assert found == pytest.approx(np.divide(*sums(0, np.zeros(2), 4)), rel=1e-6)


@pytest.mark.parametrize(("name", "gamma"), [("RandomWalk19", 1), ("AccessControl", 0.9)])
def test_a_distant_limit_changes_almost_nothing(name, gamma):
    limited, free = (
        Problem(fa.envs.make(name, max_steps=limit), gamma, "uniform") for limit in (2e9, None)
    )
    groups = fa.features.Aggregation(len(free.values), 4)
    assert limited.distribution == pytest.approx(free.distribution, abs=1e-7)
    assert limited.fixed_point(groups, 0.9) == pytest.approx(
        free.fixed_point(groups, 0.9), abs=1e-6
    )


def test_rollouts_sample_every_time_of_an_episode_whatever_its_limit():
    corridor = FiniteMDP(np.roll(np.eye(101), 1, axis=1), np.zeros(101))
    truth = fa.exact.Rollouts(fa.envs.make(corridor, max_steps=101), 0.1, states=101, rollouts=2)
    assert sorted(truth.observations) == list(range(101))

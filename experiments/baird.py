"""Baird's counterexample, for figures 11.2, 11.5 and 11.6."""

from common import size

import jaxrl_fa as fa
from jaxrl_fa.envs import textbook

FEATURES, WEIGHTS = textbook.BAIRD_FEATURES, textbook.BAIRD_WEIGHTS
POLICIES = {"policy": textbook.BAIRD_POLICY, "behaviour": textbook.BAIRD_BEHAVIOUR}
PROBLEM = fa.exact.Problem("Baird", gamma=0.99, **POLICIES)


def sampled(learner, **settings):
    """The weights after each of 1,000 steps, for each seed."""
    config = learner.Config(fa.Linear(FEATURES, WEIGHTS), gamma=0.99, **settings)
    measure = {"weights": lambda state: state.params}
    results = fa.sweep(
        learner,
        config,
        "Baird",
        seeds=size(1000, 2),
        steps=1000,
        points=1000,
        measure=measure,
        **POLICIES,
    )
    return results.weights.values


def expected(**settings):
    """The weights before and after each of 1,000 sweeps."""
    return fa.exact.expected_updates(PROBLEM, FEATURES, WEIGHTS, sweeps=1000, **settings)


def errors(weights):
    """Root VE and root PBE."""
    values = PROBLEM.feature_matrix(FEATURES) @ weights
    return PROBLEM.value_error(values), PROBLEM.projected_bellman_error(values, FEATURES)


def draw(ax, weights, title, unit, with_errors=False):
    ax.plot(weights, label=[f"w{i}" for i in range(1, 9)])
    if with_errors:
        value_errors, bellman_errors = zip(*map(errors, weights[::10]), strict=True)
        ax.plot(range(0, len(weights), 10), value_errors, "k--", label="root VE")
        ax.plot(range(0, len(weights), 10), bellman_errors, "k:", label="root PBE")
    ax.set(title=title, xlabel=unit)
    ax.legend(fontsize="x-small", ncols=2)

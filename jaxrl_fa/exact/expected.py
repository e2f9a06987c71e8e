"""Expected (dynamic-programming) updates of linear weights: learning with the noise taken out."""

from typing import Any

import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.exact.problem import Problem
from jaxrl_fa.features import FeatureMap


def expected_updates(
    problem: Problem,
    features: FeatureMap,
    initial: Any,
    *,
    sweeps: int,
    step_size: float,
    method: str = "td",
    beta: float = 0.05,
) -> np.ndarray:
    """The weights before and after each of some sweeps over all states, a row each.

    Args:
        method: "td" for semi-gradient TD(0) (11.9), "tdc", "gtd2", or "emphatic" for one-step
            emphatic TD with an interest of 1.
        beta: the step size of gradient TD's second weights, which start at 0.
    """
    method = checks.one_of("td", "tdc", "gtd2", "emphatic")("method", method)
    alpha, beta = checks.non_negative("step_size", step_size), checks.non_negative("beta", beta)
    x, weighting = problem.feature_matrix(features), problem.distribution
    discounted = problem.gamma * problem.chain.moves
    if method == "emphatic":
        weighting = problem.expected_traces(weighting[None], problem.gamma)[0]
    weighted = x.T * weighting
    c, b = weighted @ x, weighted @ problem.chain.rewards
    a = c - weighted @ discounted @ x

    initial = checks.finite_array("initial", initial)
    if initial.shape not in ((), b.shape):
        raise checks.InputError(
            f"initial has shape {initial.shape}, but there are {len(b)} features"
        )
    weights, v = [initial + np.zeros_like(b)], np.zeros_like(b)
    for _ in range(checks.count("sweeps", sweeps)):
        td = b - a @ weights[-1]  # E[ρδx]
        direction = {"gtd2": a.T @ v, "tdc": td - (c - a).T @ v}.get(method, td)
        weights.append(weights[-1] + alpha * direction)
        v = v + beta * (td - c @ v) if method in ("tdc", "gtd2") else v
    return np.array(weights)

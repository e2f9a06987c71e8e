"""Expected (dynamic-programming) updates of linear weights: learning with the noise taken out."""

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa.exact.problem import Problem
from jaxrl_fa.features import FeatureMap


def expected_updates(
    problem: Problem,
    features: FeatureMap,
    initial: ArrayLike,
    *,
    sweeps: int,
    step_size: float,
    method: str = "td",
    beta: float = 0.05,
) -> np.ndarray:
    """Sweeps of a linear method's expected update over all states: learning without the noise.

    Args:
        problem: gives the dynamics, and the weighting of the states.
        features: x(s).
        initial: the first weights, or one number for all of them.
        sweeps: how many updates to make.
        step_size: α.
        method: "td" for semi-gradient TD(0) (11.9), "tdc", "gtd2", or "emphatic" for one-step
            emphatic TD with an interest of 1.
        beta: the step size of gradient TD's second weights, which start at 0.

    Returns:
        The first weights and those after each sweep, a row each.

    Examples:
        >>> import jaxrl_fa as fa
        >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[1]], rewards=[1]), gamma=0.5)
        >>> fa.exact.expected_updates(problem, fa.features.OneHot(1), 0, sweeps=2, step_size=1).tolist()
        [[0.0], [1.0], [1.5]]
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

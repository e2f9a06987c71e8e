"""Policy evaluation on a finite MDP, solved by linear algebra in float64."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._numerics import linear_systems
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.envs.registry import make
from jaxrl_fa.envs.tasks.finite import FiniteMDP
from jaxrl_fa.exact import answers, chains, estimates
from jaxrl_fa.exact.answers import Answers
from jaxrl_fa.exact.estimates import Estimate
from jaxrl_fa.features import FeatureMap, matrix
from jaxrl_fa.questions import Question, Questions

MAX_STATES = 10_000


class Problem:
    """A finite MDP, a policy and a discount, with everything that follows from them exactly.

    Arrays have an entry for each state, and 0 for terminal ones. A time limit shapes the visits
    and cuts the traces, but leaves the values alone, as learners bootstrap through it. The error
    methods take a learner's state or an array of values, and work as `measure=` functions.

    Args:
        env: a `FiniteMDP`, or the name of a built-in one.
        gamma: the discount, which must be the learner's.
        policy: the policy to evaluate, in any form of `fa.sweep` that gives probabilities.
        behaviour: the policy whose visits weight the states, if that is another.
        weighting: "uniform" or probabilities, to weight the states in place of their visits.

    Examples:
        Two states that take turns, of which the first pays 3:

        >>> import jaxrl_fa as fa
        >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
        >>> problem.values.tolist(), problem.distribution.tolist(), problem.average_reward
        ([4.0, 2.0], [0.5, 0.5], 1.5)
    """

    def __init__(
        self,
        env: EnvLike,
        gamma: float,
        policy: PolicyLike | None = None,
        behaviour: PolicyLike | None = None,
        weighting: str | ArrayLike | None = None,
    ) -> None:
        env = make(env)
        # An `Env` around a FiniteMDP may change its rewards or add a discount, so it does not count.
        mdp = env.gymnax if isinstance(env, GymnaxEnv) else None
        if not isinstance(mdp, FiniteMDP):
            raise checks.InputError(f"{env.name} is not a FiniteMDP; use fa.exact.Rollouts for it")
        if mdp.num_states > MAX_STATES:
            raise checks.InputError(
                f"{mdp.num_states:,} states are above the limit of {MAX_STATES:,}"
            )
        self.mdp, self.gamma = mdp, checks.fraction("gamma", gamma)
        self.policy = self.behaviour = chains.policy_table("policy", policy, env, mdp)
        if behaviour is not None:
            self.behaviour = chains.policy_table("behaviour", behaviour, env, mdp)
            uncovered = np.argwhere((self.policy > 0) & (self.behaviour == 0))
            if uncovered.size:
                state, action = uncovered[0]
                raise checks.InputError(
                    f"in state {state}, behaviour never takes policy's action {action}"
                )
        self.chain = chains.chain(mdp, self.policy)
        self._live = ~mdp.is_terminal_state[: mdp.num_states]
        self._weighting, self._limit = weighting, env.max_steps

    @functools.cached_property
    def values(self) -> np.ndarray:
        """v_π, from the Bellman equation (3.14)."""
        if self.gamma == 1 and (endless := chains.endless_states(self.chain)).size:
            raise checks.InputError(
                f"the policy never terminates from state {endless[0]}, so at gamma=1 it has no values"
            )
        return chains.solve(
            self._bellman_matrix(self.gamma), self.chain.rewards, "the value function"
        )

    @property
    def action_values(self) -> np.ndarray:
        """q_π (4.6), with a row for each state."""
        p = self.mdp.transitions
        return (p * self.mdp.rewards).sum(2) + self.gamma * p[:, :, : len(p)] @ self.values

    @functools.cached_property
    def distribution(self) -> np.ndarray:
        """μ: the share of the behaviour's steps that are spent in each state, or the given weighting."""
        if self._weighting is None:
            return chains.distribution(self._visited, self.mdp.start, self._limit)
        if isinstance(self._weighting, str):
            checks.one_of("uniform")("weighting", self._weighting)
            return self._live / self._live.sum()
        if np.shape(self._weighting) != self._live.shape:
            raise checks.InputError(
                f"weighting needs an entry for each of {len(self._live)} states"
            )
        return checks.probabilities("weighting", self._weighting)

    @property
    def average_reward(self) -> float:
        """r(π) (10.6): the policy's reward per step in the long run."""
        visits = chains.distribution(self.chain, self.mdp.start, self._limit)
        return float(visits @ self.chain.rewards)

    def answers(self, questions: Question | Iterable[Question]) -> Answers:
        """The values of a horde's questions. Their errors are weighted by `distribution`.

        Args:
            questions: those without a discount or a policy take this problem's.

        Examples:
            >>> import jaxrl_fa as fa
            >>> steps_left = fa.Question(lambda t: 1)
            >>> fa.exact.Problem("RandomWalk19", gamma=1).answers(steps_left).values[9].round(6).tolist()
            [100.0]
        """
        asked = Questions.of(questions)
        values = answers.solve(self.mdp, asked, self.gamma, self.policy)
        exact = np.zeros(asked.count)
        return Answers(
            values, exact, asked, self.gamma, self._covered, self.distribution * self._live
        )

    def feature_matrix(self, features: FeatureMap) -> np.ndarray:
        """The features of every state.

        Args:
            features: x(s).

        Returns:
            X, with a row for each state.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> problem.feature_matrix(fa.features.OneHot(2)).tolist()
            [[1.0, 0.0], [0.0, 1.0]]
        """
        return self._spread(matrix(features, np.flatnonzero(self._live)))

    def system(self, features: FeatureMap, lam: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The linear system (9.11) whose solution linear TD(λ) tends to.

        Args:
            features: x(s).
            lam: λ.

        Returns:
            A and b, for which the expected update is α (b − Aw).

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> a, b = problem.system(fa.features.OneHot(2))
            >>> a.tolist(), b.tolist()
            ([[0.5, -0.25], [-0.25, 0.5]], [1.5, 0.0])
        """
        x = self.feature_matrix(features)
        return self._system(x, x.T * self.distribution, lam)

    def fixed_point(self, features: FeatureMap, lam: float = 0.0) -> np.ndarray:
        """The TD fixed point (9.12).

        Args:
            features: x(s).
            lam: λ.

        Returns:
            Weights with Aw = b. With dependent features these are one choice of many.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> problem.fixed_point(fa.features.OneHot(2), lam=0.5).round(6).tolist()
            [4.0, 2.0]
        """
        x = self.feature_matrix(features)
        basis, to_weights = self._basis(x)  # in an orthonormal basis, A is far better conditioned
        a, b = self._system(x @ to_weights, basis.T * np.sqrt(self.distribution), lam)
        return to_weights @ chains.solve(a, b, "the TD fixed point")

    def best_fit(self, features: FeatureMap) -> np.ndarray:
        """The projection of the true values on some features.

        Args:
            features: x(s).

        Returns:
            Weights with the least value error.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> problem.best_fit(fa.features.Table([[1], [1]])).round(6).tolist()
            [3.0]
        """
        basis, to_weights = self._basis(self.feature_matrix(features))
        return to_weights @ (basis.T @ (np.sqrt(self.distribution) * self.values))

    def value_error(self, estimate: Estimate) -> float | jax.Array:
        """The root of VE (9.1): √Σ μ(s) [v_π(s) − v̂(s)]².

        Args:
            estimate: a prediction learner's state, or a value for each state.

        Returns:
            A float64 number, or under `jit` an array, which is NaN if the learner has another γ.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> round(float(problem.value_error([3, 3])), 6)
            1.0
        """
        return self._norm(self._values_of(estimate) - self.values)

    def bellman_error(self, estimate: Estimate) -> float | jax.Array:
        """The root of BE (11.19): the size of the expected TD error.

        Args:
            estimate: a prediction learner's state, or a value for each state.

        Returns:
            A float64 number, or under `jit` an array, which is NaN if the learner has another γ.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> round(float(problem.bellman_error([3, 3])), 6)
            1.5
        """
        return self._norm(self.expected_td_errors(estimate))

    def projected_bellman_error(
        self, estimate: Estimate, features: FeatureMap | None = None
    ) -> float | jax.Array:
        """The root of PBE (11.22), which is 0 at the TD fixed point.

        Args:
            estimate: a prediction learner's state, or a value for each state.
            features: those to project on; by default, those of the learner's `fa.Linear`.

        Returns:
            A float64 number, or under `jit` an array, which is NaN if the learner has another γ.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> constant = fa.features.Table([[1], [1]])
            >>> round(float(problem.projected_bellman_error([3, 3], constant)), 6)
            0.0
        """
        approximator = getattr(getattr(estimate, "config", None), "approximator", None)
        if (features := features or getattr(approximator, "features", None)) is None:
            raise checks.InputError(
                "the projected Bellman error needs linear features to project on"
            )
        basis, _ = self._basis(self.feature_matrix(features))
        projected = _times(basis.T * np.sqrt(self.distribution), self.expected_td_errors(estimate))
        return (projected**2).sum() ** 0.5

    def expected_td_errors(self, estimate: Estimate) -> np.ndarray | jax.Array:
        """δ̄(s) = E[R + γ v̂(S′) | s] − v̂(s) (11.17).

        Args:
            estimate: a prediction learner's state, or a value for each state.

        Returns:
            An entry for each state.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> problem.expected_td_errors([3, 3]).tolist()
            [1.5, -1.5]
        """
        values = self._values_of(estimate)
        return _times(self.chain.moves, self.gamma * values) + self.chain.rewards - values

    def expected_traces(self, weighted: np.ndarray, decay: float) -> np.ndarray:
        """The mean of the trace z ← decay ρ z + x at each state, with the last step's ρ.

        Args:
            weighted: μ(s) x(s) in column s.
            decay: γλ.

        Returns:
            μ(s) E[z | s] in column s.

        Examples:
            >>> import jaxrl_fa as fa
            >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
            >>> problem.expected_traces(problem.distribution[None], 0.5).round(6).tolist()
            [[1.0, 1.0]]
        """
        if decay == 0 or self._limit is None or self._weighting is not None:
            return chains.solve(self._bellman_matrix(decay).T, weighted.T, "the expected trace").T
        rows = weighted / np.where(self.distribution > 0, self.distribution, 1)
        decayed = decay * self.chain.moves
        return chains.cut_traces(self._visited, self.mdp.start, self._limit, rows, decayed)

    @property
    def _visited(self) -> chains.Chain:
        return chains.chain(self.mdp, self.behaviour)

    def _bellman_matrix(self, decay: float) -> np.ndarray:
        return np.eye(len(self._live)) - decay * self.chain.moves

    def _system(self, x: np.ndarray, test: np.ndarray, lam: float) -> tuple[np.ndarray, np.ndarray]:
        traces = self.expected_traces(test, self.gamma * checks.fraction("lam", lam))
        return traces @ (self._bellman_matrix(self.gamma) @ x), traces @ self.chain.rewards

    def _basis(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return linear_systems.column_space(np.sqrt(self.distribution)[:, None] * x)

    def _values_of(self, estimate: Estimate) -> Any:
        return estimates.values_at(estimate, self._covered, self.gamma) * self._live

    @property
    def _covered(self) -> np.ndarray:
        """Every state. Features need not cover terminal ones, so a live one stands in for them."""
        return np.where(self._live, np.arange(len(self._live)), self._live.argmax())

    def _spread(self, rows: np.ndarray) -> np.ndarray:
        full = np.zeros((len(self._live), rows.shape[1]))
        full[self._live] = rows
        return full

    def _norm(self, errors: Any) -> Any:
        return (errors**2 * self.distribution).sum() ** 0.5


def _times(a: np.ndarray, vector: Any) -> Any:
    """a @ vector, for a NumPy or a traced vector, and never in a GPU's reduced precision."""
    return (vector * a).sum(1)

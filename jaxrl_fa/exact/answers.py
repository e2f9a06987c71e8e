"""The true answers to a horde's questions."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks, eager
from jaxrl_fa.envs.tasks.finite import FiniteMDP
from jaxrl_fa.exact import chains
from jaxrl_fa.prediction import horde
from jaxrl_fa.questions import BAD_POLICY, Questions
from jaxrl_fa.transition import Obs, Transition, as_arrays


@dataclasses.dataclass(frozen=True, eq=False)
class Answers:
    """What `Problem.answers` and `Rollouts.answers` give.

    Attributes:
        values: a row for each state, and a column for each question.
        standard_error: for each question, that of Monte Carlo estimates; 0 for exact answers.

    Examples:
        >>> import jaxrl_fa as fa
        >>> problem = fa.exact.Problem(fa.envs.FiniteMDP([[0, 1], [1, 0]], [3, 0]), gamma=0.5)
        >>> problem.answers([fa.Question(), fa.Question(lambda t: 1, 0.75)]).values.tolist()
        [[4.0, 4.0], [2.0, 4.0]]
    """

    values: np.ndarray
    standard_error: np.ndarray
    _questions: Questions
    _gamma: float
    _observations: Obs
    _weights: np.ndarray

    def value_error(self, state: horde.State) -> np.ndarray | jax.Array:
        """The root of the weighted mean squared error of each answer. It works as a `measure=`.

        Args:
            state: that of a horde with these questions.

        Returns:
            An entry for each question. Under `jit` it is NaN where the horde's γ is another.

        Examples:
            >>> import jax, jaxrl_fa as fa
            >>> from jaxrl_fa.prediction import horde, td0
            >>> problem, ones = fa.exact.Problem("AccessControl", 0.5, "uniform"), fa.Question(lambda t: 1)
            >>> config = horde.Config(td0.Config(fa.Linear(fa.features.OneHot(44)), 0.5), ones)
            >>> problem.answers(ones).value_error(horde.init(config, jax.random.key(0), 0)).round(6).tolist()
            [2.0]
        """
        if not isinstance(state, horde.State) or state.config.asked != self._questions:
            raise checks.InputError("give the state of a horde that was asked these very questions")
        is_comparable = self._questions.have("discount") | (
            abs(state.config.gamma - self._gamma) < 1e-7
        )
        estimates = horde.predict(state, as_arrays(self._observations))
        if not eager.is_traced(state):
            if not is_comparable.all():
                raise checks.InputError(
                    f"the horde has gamma {state.config.gamma:g}, but the answers {self._gamma:g}"
                )
            return (self._weights @ (np.asarray(estimates) - self.values) ** 2) ** 0.5
        errors = ((estimates - self.values) ** 2 * self._weights[:, None]).sum(0) ** 0.5
        return jnp.where(is_comparable, errors, jnp.nan)


def solve(mdp: FiniteMDP, questions: Questions, gamma: float, policy: np.ndarray) -> np.ndarray:
    """v = c + Pγ v for each question, given the policy of those that have none."""
    count = mdp.num_states
    is_live = ~mdp.is_terminal_state[:count, None, None]
    s, a, next_s = np.nonzero(mdp.transitions * is_live)
    ends = mdp.is_terminal_state[next_s]
    steps = Transition(
        obs=s,
        action=a,
        reward=mdp.rewards[s, a, next_s],
        next_obs=next_s,
        terminated=ends,
        truncated=np.zeros_like(ends),
    )

    def read(t: Transition) -> tuple[jax.Array, ...]:
        return (
            questions.cumulants(t),
            questions.discounts(t, gamma),
            questions.chances(t.obs, t.action),
        )

    with jax.enable_x64(True):
        steps = as_arrays(steps)
        for fault, found in jax.vmap(lambda t: questions.faults(t, gamma))(steps).items():
            if found.any():
                raise checks.InputError(fault)
        cumulants, discounts, chances = map(np.asarray, jax.vmap(read)(steps))

    values = np.zeros((count, questions.count))
    for i, has_policy in enumerate(questions.have("policy")):
        p = mdp.transitions[s, a, next_s] * (chances[:, i] if has_policy else policy[s, a])
        if not np.allclose(np.bincount(s, p, count), is_live.ravel(), atol=1e-4):
            raise checks.InputError(BAD_POLICY)
        system = np.eye(count)
        np.subtract.at(system, (s[~ends], next_s[~ends]), (p * discounts[:, i])[~ends])
        expected = np.bincount(s, p * cumulants[:, i], count)
        values[:, i] = chains.solve(system, expected, f"question {i}, whose sum may never end,")
    return values

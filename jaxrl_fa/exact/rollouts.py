"""True values estimated by Monte Carlo, for environments that have no exact model."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import policies
from jaxrl_fa._config import checks
from jaxrl_fa.envs import playing
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.hosted.env import HostedEnv
from jaxrl_fa.envs.policy import PolicyLike, fixed_policy
from jaxrl_fa.envs.registry import make
from jaxrl_fa.exact import estimates
from jaxrl_fa.exact.answers import Answers
from jaxrl_fa.questions import BAD_POLICY, Question, Questions
from jaxrl_fa.transition import Obs, Transition


class Rollouts:
    """A sample of states, and the mean of many returns from each.

    Args:
        env: any but Gymnasium's. Like a learner's targets, returns run past its time limit, and take
            the `discount` of each of its steps.
        gamma: the discount, which must be the learner's.
        policy: the policy to evaluate, in any form that `fa.sweep` takes.
        behaviour: the policy whose visits are sampled, if that is another.
        states: how many to sample, one every `spacing` steps, or at the next spacing that shares
            no factor with the time limit.
        rollouts: how many returns to average from each.
        step_limit: the most steps that one return may take.
        seed: the source of all randomness.

    Attributes:
        observations: those of the sampled states.
        values: their estimated true values.
        standard_error: the root mean square error of those estimates; a value error near it
            cannot be told from 0.

    Examples:
        >>> import jaxrl_fa as fa
        >>> turns = fa.envs.FiniteMDP([[0, 1], [1, 0]], rewards=[3, 0])
        >>> rollouts = fa.exact.Rollouts(turns, gamma=0.5, states=2, rollouts=2, spacing=1)
        >>> rollouts.observations.tolist(), rollouts.values.round(3).tolist()
        ([0, 1], [4.0, 2.0])
    """

    def __init__(
        self,
        env: EnvLike,
        gamma: float,
        policy: PolicyLike | None = None,
        behaviour: PolicyLike | None = None,
        *,
        states: int = 500,
        rollouts: int = 50,
        spacing: int = 101,
        step_limit: int = playing.STEP_LIMIT,
        seed: int = 0,
    ) -> None:
        env, self.gamma = make(env), checks.fraction("gamma", gamma)
        if isinstance(env, HostedEnv):
            raise checks.InputError(f"{env.name} cannot be played many times from one state")
        target = fixed_policy("policy", policy, env)
        acting = target if behaviour is None else fixed_policy("behaviour", behaviour, env)
        states, spacing = checks.count("states", states), checks.count("spacing", spacing)
        rollouts, step_limit = (
            checks.whole("rollouts", rollouts, least=2),
            checks.count("step_limit", step_limit),
        )
        while math.gcd(spacing, env.max_steps or 1) > 1:  # or some times would never be sampled
            spacing += 1
        visit_key, play_key = jax.random.split(jax.random.key(checks.whole("seed", seed)))
        env_states, visits = playing.trajectory(env, acting, visit_key, states, every=spacing)

        unlimited = env.past_time_limit()
        if unlimited is not env:
            _check_same_task(env, unlimited, env_states, visits.action)

        self._env, self._policy, self._starts = unlimited, target, (env_states, visits.obs)
        self._keys, self._step_limit = jax.random.split(play_key, (rollouts, states)), step_limit

        self._player = playing.Player(lambda _, key, obs: target.sample(key, obs), target.faults)
        play = jax.vmap(functools.partial(self._play, self._player, gamma=self.gamma))
        self.observations = jax.device_get(visits.obs)
        self.values, error = self._average(jax.jit(play))
        self.standard_error = float(error)

    def answers(self, questions: Question | Iterable[Question]) -> Answers:
        """Estimates for a horde's questions at the same states. Those with one policy share rollouts.

        Args:
            questions: those without a discount or a policy take the ones given here.

        Examples:
            >>> import jaxrl_fa as fa
            >>> turns = fa.envs.FiniteMDP([[0, 1], [1, 0]], rewards=[3, 0])
            >>> rollouts = fa.exact.Rollouts(turns, gamma=0.5, states=2, rollouts=2, spacing=1)
            >>> rollouts.answers(fa.Question(discount=[0, 0.5])).values.round(3).tolist()
            [[3.0, 4.0], [0.0, 2.0]]
        """
        asked = Questions.of(questions)
        if asked.have("policy").any() and self._env.num_actions is None:
            raise checks.InputError("a question's policy needs discrete actions")
        shares_with = asked.first_with_same_policy(jax.tree.map(lambda x: x[0], self._starts[1]))

        def play(leader: jax.Array, key: jax.Array, start: Any) -> Any:
            def signals(t: Transition) -> tuple[jax.Array, jax.Array, playing.Faults]:
                discounts = asked.discounts(t, self.gamma) * (shares_with == leader)
                return asked.cumulants(t), discounts, asked.faults(t, self.gamma)

            return self._play(self._player_of(asked, leader), key, start, signals=signals)

        play_all = jax.jit(jax.vmap(play, (None, 0, 0)))
        values, errors = np.zeros((len(self.values), asked.count)), np.zeros(asked.count)
        for leader in np.unique(shares_with):
            mean, error = self._average(functools.partial(play_all, leader))
            theirs = shares_with == leader
            values[:, theirs], errors[theirs] = mean[:, theirs], error[theirs]
        weights = np.full(len(values), 1 / len(values))
        return Answers(values, errors, asked, self.gamma, self.observations, weights)

    def value_error(self, estimate: estimates.Estimate) -> float | jax.Array:
        """The root mean squared error over the sampled states. It works as a `measure=` function.

        Args:
            estimate: a prediction learner's state, or a value for each of `observations`.

        Returns:
            A float64 number, or under `jit` an array, which is NaN if the learner has another γ.

        Examples:
            >>> import jaxrl_fa as fa
            >>> turns = fa.envs.FiniteMDP([[0, 1], [1, 0]], rewards=[3, 0])
            >>> rollouts = fa.exact.Rollouts(turns, gamma=0.5, states=2, rollouts=2, spacing=1)
            >>> round(float(rollouts.value_error([3, 3])), 3)
            1.0
        """
        errors = estimates.values_at(estimate, self.observations, self.gamma) - self.values
        return (errors**2).mean() ** 0.5

    def _player_of(self, asked: Questions, index: jax.Array) -> playing.Player:
        """The policy of one of the questions."""
        if not asked.have("policy").any():
            return self._player
        has_own, actions = (
            jnp.asarray(asked.have("policy"))[index],
            jnp.arange(self._env.num_actions),
        )

        def own(obs: Obs) -> jax.Array:
            return jax.vmap(asked.chances, (None, 0))(obs, actions)[:, index]

        def choose(_: None, key: jax.Array, obs: Obs) -> jax.Array:
            return jnp.where(has_own, policies.sample(key, own(obs)), self._policy.sample(key, obs))

        def faults(obs: Obs, action: jax.Array) -> playing.Faults:
            is_unsound = asked.policy_faults(obs, jnp.ones(len(actions), bool))[BAD_POLICY]
            return self._policy.faults(obs, action) | {
                f"{BAD_POLICY} of {self._env.name}": is_unsound
            }

        return playing.Player(choose, faults)

    def _play(self, player: playing.Player, key: jax.Array, start: Any, **how: Any) -> Any:
        return playing.play_out(
            self._env, player, key, start, self._step_limit, as_target=True, **how
        )

    def _average(self, play_all: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray]:
        """The mean return from each state, and the standard error of those means."""
        returns = []
        for keys in self._keys:
            row, faults = play_all(keys, self._starts)
            playing.raise_any(faults)
            returns.append(np.asarray(row, np.float64))
            if np.isnan(returns[-1]).any():
                other_cause = (
                    ", or a wrapper cut an episode short" if self._env.resets_itself else ""
                )
                raise checks.InputError(
                    f"the policy did not terminate within step_limit={self._step_limit:,} steps"
                    f"{other_cause}; lower gamma"
                )
        return np.mean(returns, 0), np.sqrt(np.var(returns, 0, ddof=1).mean(0) / len(returns))


def _check_same_task(env: Env, unlimited: Env, states: Any, actions: jax.Array) -> None:
    def outcomes(env: Env) -> list[jax.Array]:
        out = jax.jit(jax.vmap(env.step, (None, 0, 0)))(jax.random.key(0), states, actions)
        return jax.tree.leaves((out.obs, out.reward, out.discount))

    pairs = zip(outcomes(env), outcomes(unlimited), strict=True)
    if not all(np.allclose(a, b, atol=1e-6) for a, b in pairs):
        raise checks.InputError(
            f"{env.name} shows or pays something else without its time limit, so no return can "
            "run past that; make it with max_steps=None"
        )

"""True values estimated by Monte Carlo, for environments that have no exact model."""

import math
from typing import Any

import jax
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.envs import playing
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.hosted.env import HostedEnv
from jaxrl_fa.envs.policy import PolicyLike, fixed_policy
from jaxrl_fa.envs.registry import make
from jaxrl_fa.exact import estimates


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

        player = playing.Player(lambda _, key, obs: target.sample(key, obs), target.faults)

        def play(key: jax.Array, start: tuple[Any, Any]) -> Any:
            return playing.play_out(
                unlimited, player, key, start, step_limit, gamma=self.gamma, as_target=True
            )

        play_all, returns = jax.jit(jax.vmap(play)), np.zeros((rollouts, states))
        for row, keys in zip(returns, jax.random.split(play_key, returns.shape), strict=True):
            row[:], faults = play_all(keys, (env_states, visits.obs))
            playing.raise_any(faults)
            if np.isnan(row).any():
                other_cause = ", or a wrapper cut an episode short" if env.resets_itself else ""
                raise checks.InputError(
                    f"the policy did not terminate within step_limit={step_limit:,} steps"
                    f"{other_cause}; lower gamma"
                )
        self.observations, self.values = jax.device_get(visits.obs), returns.mean(0)
        self.standard_error = float(np.sqrt(returns.var(0, ddof=1).mean() / rollouts))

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

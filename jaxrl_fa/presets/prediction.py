"""What a prediction learner evaluates on each environment, and what it is measured against."""

from typing import Any

from jaxrl_fa import envs, exact
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.presets import environments


def prediction_arguments(
    env: EnvLike,
    gamma: float,
    policy: PolicyLike | None = None,
    behaviour: PolicyLike | None = None,
) -> dict[str, Any]:
    """The arguments of `fa.sweep` that set a prediction problem.

    Args:
        env: what `fa.envs.make` returns or accepts.
        gamma: the discount of the true values, which should be the config's.
        policy: the policy to evaluate. By default it is the problem's own, or else a random one.
        behaviour: the policy that acts, if it is another.

    Returns:
        `policy`, `behaviour` and `measure`. On a finite problem, that has the exact `value_error`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> arguments = fa.presets.prediction_arguments("RandomWalk19", gamma=1)
        >>> arguments["policy"], list(arguments["measure"])
        ('uniform', ['value_error'])
    """
    env = envs.make(env)
    if policy is None:
        known = environments.preset_of(env.name)
        policy = random_policy(env) if known.policy is None else known.policy
        behaviour = known.behaviour if behaviour is None else behaviour
    measure = {}
    if isinstance(getattr(env, "gymnax", None), envs.FiniteMDP):
        measure["value_error"] = exact.Problem(env, gamma, policy, behaviour).value_error
    return {"policy": policy, "behaviour": behaviour, "measure": measure}


def random_policy(env: Any) -> Any:
    """Uniformly random actions, discrete or continuous."""
    return "uniform" if env.num_actions else lambda key, _: env.action_space.sample(key)

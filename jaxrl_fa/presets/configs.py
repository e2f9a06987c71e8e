"""A whole config for a learner and an environment."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_fa import envs, exact, protocols, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import fields_of
from jaxrl_fa.approximators import Approximator
from jaxrl_fa.envs import playing
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.tasks import textbook
from jaxrl_fa.learner import Config, EpisodeConfig
from jaxrl_fa.presets import approximators, published
from jaxrl_fa.schedules import DelayedLinear
from jaxrl_fa.transition import Obs

_UNDISCOUNTED = ("RandomWalk19", "RandomWalk1000", "BoyanChain", "TicTacToe", "2048")

# The share of an error that one step should remove. Longer traces and returns need smaller steps.
_SHARES = {
    "monte_carlo": 0.03,
    "lambda_return": 0.1,
    "n_step_td": 0.15,
    "n_step_sarsa": 0.15,
    "td_lambda": 0.1,
    "sarsa_lambda": 0.2,
    "q_lambda": 0.2,
    "true_online_td": 0.1,
    "true_online_sarsa": 0.3,
    "emphatic_td": 0.01,
    "replay_td": 1.0,
}
_ONE_STEP_SHARE = 0.3
_SAMPLE_STEPS = 1_000


def config(
    learner: Any,
    env: Any,
    *,
    approximator: str | Approximator | None = None,
    candidates: int | None = None,
    preset: str | None = None,
    **settings: Any,
) -> Any:
    """A config that learns on this environment. They are starting points, not the best there are.

    Args:
        learner: a built-in one, or yours if its `Config` extends `fa.learner.Config`. One that
            extends a built-in learner's gets that learner's settings.
        approximator: one of your own, or a kind: "table", "tiles", "fourier", "radial",
            "identity" or "network". A linear one's step size is scaled to its features.
        candidates: for continuous actions, how many evenly spaced ones along each dimension.
        preset: for DQN on Atari, a name from `ATARI`; by default "sticky".
        settings: any other fields of the config.
    """
    kind = _config_class(learner)
    env, name = envs.make(env), approximators.short_name(learner)
    if not isinstance(approximator, Approximator):
        approximator = approximators.build(learner, env, approximator, candidates)
    defaults = _published(name, env, preset)
    if env.name in _UNDISCOUNTED:
        defaults["gamma"] = 1.0
    if env.name == "2048" and protocols.is_controller(learner):
        defaults["epsilon"] = 0.0
    is_batch = protocols.is_batch(learner)
    is_online_control = (
        protocols.is_controller(learner) and not is_batch and name not in approximators.DEEP
    )
    if env.name == "MountainCar-v0" and is_online_control:
        defaults["epsilon"] = 0.0  # values start too high, which explores better than chance
    if env.name == "PuddleWorld" and is_batch:
        defaults["regularization"] = 30.0  # early data misses the goal, and a full step blows up
    if issubclass(kind, EpisodeConfig) and env.max_steps is not None:
        defaults["max_episode_steps"] = min(env.max_steps, 30_000)
    if name not in (*approximators.DEEP, "fitted_q") and "step_size" in fields_of(kind):
        defaults |= _step_size(learner, env, approximator)
    if name == "gradient_td":  # a small β keeps it almost as fast as TD, unless TD would diverge
        defaults["beta"] = defaults["step_size"] * (10 if env.name == "Baird" else 0.02)
    if name == "lstd" and not hasattr(getattr(env, "gymnax", None), "transitions"):
        defaults["regularization"] = 0.1  # smooth features are nearly dependent at first
    if isinstance(defaults.get("epsilon"), DelayedLinear) and "learning_starts" in settings:
        delay = checks.whole("learning_starts", settings["learning_starts"])
        defaults["epsilon"] = defaults["epsilon"].replace(delay=delay)
    defaults = {field: value for field, value in defaults.items() if field in fields_of(kind)}
    return _build(kind, defaults | settings | {"approximator": approximator})


def prediction_arguments(
    env: Any, gamma: float, policy: Any = None, behaviour: Any = None
) -> dict[str, Any]:
    """`policy`, `behaviour` and, on a finite problem, the `measure` of value error, for `fa.sweep`."""
    env = envs.make(env)
    if policy is None and env.name == "Baird":
        policy = textbook.BAIRD_POLICY
        behaviour = textbook.BAIRD_BEHAVIOUR if behaviour is None else behaviour
    if policy is None:
        policy = _random_policy(env)
    measure = {}
    if isinstance(getattr(env, "gymnax", None), envs.FiniteMDP):
        measure["value_error"] = exact.Problem(env, gamma, policy, behaviour).value_error
    return {"policy": policy, "behaviour": behaviour, "measure": measure}


def _config_class(learner: Any) -> type[Config]:
    kind = getattr(learner, "Config", None)
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise checks.InputError(
            "presets need a learner, such as jaxrl_fa.control.dqn, with a Config class that extends "
            f"fa.learner.Config, but {getattr(learner, '__name__', learner)!r} has none"
        )
    return kind


def _build(kind: type[Config], values: dict[str, Any]) -> Config:
    if unknown := values.keys() - fields_of(kind).keys():
        raise checks.unknown("field", min(unknown), fields_of(kind))
    try:
        inspect.signature(kind).bind(**values)
    except TypeError as error:
        raise checks.InputError(f"no preset knows this field, so pass it too: {error}") from None
    return kind(**values)


def _published(name: str, env: Env, preset: str | None) -> dict[str, Any]:
    if name == "dqn" and env.name.startswith("ALE/"):
        chosen = published.ATARI[checks.one_of(*published.ATARI)("preset", preset or "sticky")]
        if chosen.protocol != "sticky" and getattr(env, "has_default_protocol", False):
            raise checks.InputError(
                f"the preset {preset!r} goes with another protocol than the default; pass "
                f"fa.envs.make({env.name!r}, protocol={chosen.protocol!r}) here and to the sweep"
            )
        return dict(chosen.settings)
    if preset is not None:
        raise checks.InputError("presets are for dqn on Atari games")
    if env.name.startswith("ALE/"):
        return dict(published.ATARI_WITHOUT_REPLAY.get(name, {}))
    if env.name.endswith("MinAtar"):
        return dict(published.MINATAR.get(name, {}))
    return dict(published.MOUNTAIN_CAR_DQN) if (name, env.name) == ("dqn", "MountainCar-v0") else {}


def _step_size(learner: Any, env: Env, approximator: Approximator) -> dict[str, Any]:
    """α = share / xᵀx (9.19)."""
    is_control = protocols.is_controller(learner)
    share = _SHARES.get(approximators.short_name(learner), _ONE_STEP_SHARE)
    if not approximator.is_linear:
        return {"step_size": share / 300} | (
            {"optimizer": "adam"} if "optimizer" in fields_of(learner.Config) else {}
        )
    # Steps are smaller where the aim is to settle, not to track a changing policy.
    noise = 1 if is_control and not env.is_continuing else 0.1
    length = max(_squared_length(env, approximator, is_control), 1)
    return {"step_size": float(f"{noise * share / length:.3g}")}


def _squared_length(env: Env, approximator: Approximator, is_control: bool) -> float:
    """xᵀx at a first observation. Dense features may grow from there, so their mean counts too."""
    count = env.num_actions if approximator.candidates is None else len(approximator.candidates)

    @jax.jit
    def measure(key: jax.Array) -> jax.Array:
        first = env.reset(key)[1]
        params = approximator.init(key, first, count if is_control else None)

        def features(obs: Obs) -> vectors.Vector:
            return approximator.gradient(
                params, obs, approximator.action(0) if is_control else None
            )

        if isinstance(x := features(first), vectors.Sparse):
            return jnp.square(x.values).sum()
        seen = playing.collect(env, key, _SAMPLE_STEPS, _random_policy(env)).obs
        mean = jax.lax.map(lambda obs: jnp.square(features(obs)).sum(), seen).mean()
        return jnp.fmax(jnp.square(x).sum(), mean)

    return float(measure(jax.random.key(0)))


def _random_policy(env: Any) -> Any:
    return "uniform" if env.num_actions else lambda key, _: env.action_space.sample(key)

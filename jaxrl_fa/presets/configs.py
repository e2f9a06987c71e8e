"""A whole config, put together from the records of a learner and an environment."""

import inspect
from typing import Any, cast

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import fields_of
from jaxrl_fa.approximators import Approximator, Neural, stages
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.learner import Config, EpisodeConfig
from jaxrl_fa.prediction import horde
from jaxrl_fa.presets import approximators, budget, environments, learners, step_sizes
from jaxrl_fa.presets.environments import Fields
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.schedules import DelayedLinear

_REPLACES = {
    "exploration": "epsilon",
    "step_rule": "optimizer",
    "distribution": "loss",
    "target": "double",
}
"""For each part, the field that it takes the place of. A config refuses both at once."""

_LONGEST_EPISODE = 30_000
_DEFAULT_PROTOCOL = "sticky"


def config(
    learner: Learner[C, S],
    env: EnvLike,
    *,
    approximator: str | Approximator | None = None,
    candidates: int | None = None,
    preset: str | None = None,
    steps: float | None = None,
    **settings: object,
) -> C:
    """A config that learns on this environment. It is a starting point, not the best there is.

    Args:
        learner: a built-in one, or yours if its `Config` extends `fa.learner.Config`. One that
            extends a built-in learner's gets that learner's settings.
        env: what `fa.envs.make` returns or accepts.
        approximator: one of your own, or a kind: "table", "tiles", "fourier", "radial",
            "identity", "encoded" or "network". A linear one's step size is scaled to its features.
        candidates: for continuous actions, how many evenly spaced ones along each dimension.
        preset: for DQN, one of its descendants: "prioritised", "noisy", "c51", "quantile" or
            "iqn". On Atari it may also be a name from `ATARI`, and is "sticky" by default.
        steps: the length of a run. Schedules that their authors state as a share of the run are
            scaled to it; by default they are for the authors' length.
        **settings: any other fields of the config. A part takes the place of the preset's value:
            `exploration` of its `epsilon`, `step_rule` of its `optimizer`, `distribution` of its
            `loss`, and `target` of its `double`.

    Returns:
        An instance of the learner's `Config`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = fa.presets.config(sarsa_lambda, "MountainCar-v0", lam=0.8)
        >>> config.approximator.features.tilings, config.step_size, config.lam
        (8, 0.025, 0.8)
    """
    if learner is cast(Any, horde):
        raise checks.InputError(
            "a horde has no preset of its own: write horde.Config(fa.presets.config(td_lambda, env), "
            "questions), with any prediction learner"
        )
    kind, env = learners.config_class(learner), envs.make(env)
    if not isinstance(approximator, Approximator):
        approximator = approximators.build(learner, env, approximator, candidates)
    defaults = {**_of_learner(learner, env, preset), **_of_environment(learner, env)}
    defaults = budget.resolved(defaults, checks.optional(checks.count)("steps", steps))
    if defaults.pop("noisy", False):
        approximator = _with_noise(approximator)
    if "step_size" in fields_of(kind):
        defaults |= step_sizes.suited_to(learner, env, approximator)
    if isinstance(defaults.get("epsilon"), DelayedLinear) and "learning_starts" in settings:
        delay = checks.whole("learning_starts", settings["learning_starts"])
        defaults["epsilon"] = defaults["epsilon"].replace(delay=delay)
    replaced = {field for part, field in _REPLACES.items() if settings.get(part) is not None}
    if str(settings.get("method")).lower() == "tdrc":  # which has one step size
        replaced.add("beta")
    kept = {name: defaults[name] for name in (fields_of(kind).keys() & defaults) - replaced}
    return cast(C, _build(kind, kept | settings | {"approximator": approximator}))


def _of_learner(learner: Learner[C, S], env: Env, preset: str | None) -> Fields:
    if (chosen := learners.named_preset(learner, env.name, preset)) is not None:
        if chosen.protocol != _DEFAULT_PROTOCOL and getattr(env, "has_default_protocol", False):
            raise checks.InputError(
                f"the preset {preset!r} goes with another protocol than the default; pass "
                f"fa.envs.make({env.name!r}, protocol={chosen.protocol!r}) here and to the sweep"
            )
        return chosen.settings
    known = learners.preset_of(learner)
    has_model = hasattr(getattr(env, "gymnax", None), "transitions")
    general = {} if has_model else known.unless_finite
    own = environments.look_up(known.settings, env.name, {})
    return {**general, **own, **learners.changes(learner, env.name, preset)}


def _with_noise(approximator: Approximator) -> Approximator:
    if not isinstance(stages.unmasked(approximator), Neural):
        raise checks.InputError(
            'the preset "noisy" needs a network, as from approximator="network"'
        )
    return stages.with_network(approximator, lambda network: network.replace(noisy=True))


def _of_environment(learner: Learner[C, S], env: Env) -> Fields:
    known = environments.preset_of(env.name)
    is_control, is_batch = protocols.is_controller(learner), protocols.is_batch(learner)
    fields = dict(known.settings)
    if is_control:
        fields |= known.control
    if is_batch:
        fields |= known.batch
    elif is_control and not learners.preset_of(learner).is_deep:
        fields |= known.online_control
    if issubclass(learners.config_class(learner), EpisodeConfig) and env.max_steps is not None:
        fields["max_episode_steps"] = min(env.max_steps, _LONGEST_EPISODE)
    return fields


def _build(kind: type[Config], values: dict[str, Any]) -> Config:
    if unknown := values.keys() - fields_of(kind).keys():
        raise checks.unknown("field", min(unknown), fields_of(kind))
    try:
        inspect.signature(kind).bind(**values)
    except TypeError as error:
        raise checks.InputError(f"no preset knows this field, so pass it too: {error}") from None
    return kind(**values)

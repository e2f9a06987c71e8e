"""What presets know of each built-in learner. To add one, add a record."""

import dataclasses
from collections.abc import Mapping

from jaxrl_fa import networks
from jaxrl_fa._config import checks
from jaxrl_fa.approximators import Approximator, Neural
from jaxrl_fa.learner import Config
from jaxrl_fa.presets import descendants, published
from jaxrl_fa.presets.environments import (
    ATARI,
    CRAFTAX_PIXELS,
    EVERY,
    LANDER,
    MINATAR,
    PACKAGES,
    Fields,
    look_up,
)
from jaxrl_fa.protocols import C, Learner, S, name_of
from jaxrl_fa.schedules import Linear


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearnerPreset:
    """One learner's record. Its tables are keyed like `ENVIRONMENTS`.

    Attributes:
        error_share: how much of an error one step should remove, which sets the step size. Longer
            traces and returns need less. None leaves the step size to `settings` or the config.
        is_deep: it takes a network wherever states are not numbered.
        coding: the kind of features for an observation of a few bounded numbers.
        networks: its own, in place of the environment's.
        settings: fields of its config.
        named: presets that `preset=` chooses among, in place of `settings`. The first is the default.
        changes: what a descendant of DQN changes in DQN's settings.
        variants: such changes, which `preset=` chooses among.
        step_ratios: further step sizes, as multiples of the main one.
        unless_finite: fields for problems that have no finite model.
    """

    error_share: float | None = 0.3
    is_deep: bool = False
    coding: str = "tiles"
    networks: Mapping[str, Approximator] = dataclasses.field(default_factory=dict)
    settings: Mapping[str, Fields] = dataclasses.field(default_factory=dict)
    named: Mapping[str, Mapping[str, published.NamedPreset]] = dataclasses.field(
        default_factory=dict
    )
    changes: Mapping[str, Fields] = dataclasses.field(default_factory=dict)
    variants: Mapping[str, Mapping[str, Fields]] = dataclasses.field(default_factory=dict)
    step_ratios: Mapping[str, Mapping[str, float]] = dataclasses.field(default_factory=dict)
    unless_finite: Fields = dataclasses.field(default_factory=dict)


_DQN = LearnerPreset(
    is_deep=True,
    error_share=None,
    networks={LANDER: Neural(networks.MLP((128, 128)))},
    settings={
        MINATAR: published.DQN_MINATAR,
        LANDER: published.DQN_LANDER,
        "MountainCar-v0": {"n": 4, "epsilon": Linear(1, 0.02, 30_000)},
    },
)
_PQN = LearnerPreset(
    is_deep=True,
    error_share=None,
    networks={
        EVERY: Neural(networks.MLP(layer_norm=True)),
        **dict.fromkeys(PACKAGES, Neural(networks.Mixed(layer_norm=True))),
        MINATAR: Neural(networks.MinAtar(layer_norm=True)),
        ATARI: Neural(networks.Nature(layer_norm=True)),
    },
    settings={
        **dict.fromkeys(PACKAGES, published.PQN_PACKAGES),
        MINATAR: published.PQN_MINATAR,
        ATARI: published.PQN_ATARI,
    },
)

_STREAM = LearnerPreset(
    is_deep=True,
    error_share=None,
    networks={
        EVERY: Neural(networks.Streaming(), head_init=networks.sparse_init),
        MINATAR: Neural(networks.Streaming((128,), filters=16), head_init=networks.sparse_init),
        **dict.fromkeys(
            (ATARI, CRAFTAX_PIXELS),
            Neural(networks.StreamingAtari(), head_init=networks.sparse_init),
        ),
    },
    settings={MINATAR: published.STREAM_Q_MINATAR, ATARI: published.STREAM_Q_ATARI},
)
_QRC_ACROBOT = {
    "step_size": 2e-4,
    "lam": 0.9,
    "secondary_ratio": 1,
    "epsilon": Linear(1, 0.01, 2000),
}

LEARNERS = {
    "monte_carlo": LearnerPreset(error_share=0.03),
    "lambda_return": LearnerPreset(error_share=0.1),
    "n_step_td": LearnerPreset(error_share=0.15),
    "n_step_sarsa": LearnerPreset(error_share=0.15),
    "td_lambda": LearnerPreset(error_share=0.1),
    "sarsa_lambda": LearnerPreset(error_share=0.2),
    "q_lambda": LearnerPreset(error_share=0.2),
    "true_online_td": LearnerPreset(error_share=0.1),
    "true_online_sarsa": LearnerPreset(error_share=0.3),
    "swift_td": LearnerPreset(error_share=0.1),
    "emphatic_td": LearnerPreset(error_share=0.01),
    "replay_td": LearnerPreset(error_share=1.0),
    # A small β keeps it almost as fast as TD, unless TD would diverge.
    "gradient_td": LearnerPreset(step_ratios={EVERY: {"beta": 0.02}, "Baird": {"beta": 10}}),
    # Smooth features are nearly dependent at first.
    "lstd": LearnerPreset(coding="radial", unless_finite={"regularization": 0.1}),
    "lspi": LearnerPreset(coding="radial"),
    "fitted_q": LearnerPreset(coding="radial", error_share=None),
    "dqn": dataclasses.replace(_DQN, named={ATARI: published.ATARI}, variants=descendants.OF_DQN),
    "munchausen": dataclasses.replace(_DQN, changes=descendants.MUNCHAUSEN),
    "rainbow": dataclasses.replace(_DQN, changes=descendants.RAINBOW),
    "pqn": _PQN,
    "recurrent_pqn": dataclasses.replace(
        _PQN, settings={EVERY: published.RECURRENT_PQN, **_PQN.settings}
    ),
    "stream_q": _STREAM,
    "qrc": dataclasses.replace(_STREAM, settings={**_STREAM.settings, "Acrobot-v1": _QRC_ACROBOT}),
}
"""By the name of the module. Prediction and control learners of one name share a record."""


def config_class(learner: Learner[C, S]) -> type[Config]:
    """A learner's `Config`."""
    kind = getattr(learner, "Config", None)
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise checks.InputError(
            "presets need a learner, such as jaxrl_fa.control.dqn, with a Config class that extends "
            f"fa.learner.Config, but {name_of(learner)!r} has none; for a rule of your own, write "
            "fa.learner.ForControl(name, update, Config=Config)"
        )
    return kind


def lineage(learner: Learner[C, S]) -> list[str]:
    """The built-in learners whose `Config` this one has or extends, nearest first."""
    modules = (kind.__module__.rpartition(".") for kind in config_class(learner).__mro__)
    packages = "jaxrl_fa.control", "jaxrl_fa.prediction"
    return [name for package, _, name in modules if package in packages]


def preset_of(learner: Learner[C, S]) -> LearnerPreset:
    """The record of the nearest in a learner's lineage that has one, or else the defaults."""
    return next((LEARNERS[name] for name in lineage(learner) if name in LEARNERS), LearnerPreset())


def named_preset(
    learner: Learner[C, S], env_name: str, preset: str | None
) -> published.NamedPreset | None:
    """The one that `preset=` names, or the default; None if there is none, or it names a variant."""
    known = preset_of(learner)
    named = look_up(known.named, env_name, {})
    if preset is None:
        return next(iter(named.values()), None)
    if not (named or known.variants):
        owners = (name for name, each in LEARNERS.items() if each.named or each.variants)
        raise checks.InputError(f"preset= is only for {', '.join(owners)}")
    for envs, table in known.named.items():
        if not named and str(preset).lower() in table:
            raise checks.InputError(
                f"preset={preset!r} is only for {lineage(learner)[0]} on {envs}"
            )
    return named.get(checks.one_of(*named, *known.variants)("preset", preset))


def changes(learner: Learner[C, S], env_name: str, preset: str | None) -> Fields:
    """What the learner, or the variant that `preset=` names, changes in its `settings`."""
    known = preset_of(learner)
    if preset is None:
        return look_up(known.changes, env_name, {})
    return look_up(known.variants[checks.one_of(*known.variants)("preset", preset)], env_name, {})

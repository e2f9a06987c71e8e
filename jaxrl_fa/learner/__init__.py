"""What every learner is made of: a config, a state, and the plumbing around its update rule."""

from jaxrl_fa.learner.batch import BatchConfig, read_batch
from jaxrl_fa.learner.config import Config, ControlConfig, GradientConfig, LinearConfig, TraceConfig
from jaxrl_fa.learner.episodes import EpisodeConfig, EpisodeState
from jaxrl_fa.learner.interface import act, checked_by_caller, predict, update_rule
from jaxrl_fa.learner.reading import example
from jaxrl_fa.learner.replaying import ReplayConfig, ReplayState
from jaxrl_fa.learner.state import BaseState, State

__all__ = [
    "BaseState",
    "BatchConfig",
    "Config",
    "ControlConfig",
    "EpisodeConfig",
    "EpisodeState",
    "GradientConfig",
    "LinearConfig",
    "ReplayConfig",
    "ReplayState",
    "State",
    "TraceConfig",
    "act",
    "checked_by_caller",
    "example",
    "predict",
    "read_batch",
    "update_rule",
]

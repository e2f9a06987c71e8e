"""What every learner is made of: a config, a state, and the plumbing around its update rule."""

from jaxrl_fa.learner.assembly import ForControl, ForPrediction
from jaxrl_fa.learner.batch import BatchConfig, read_batch
from jaxrl_fa.learner.config import (
    BufferConfig,
    Config,
    ControlConfig,
    GradientConfig,
    LinearConfig,
    TraceConfig,
)
from jaxrl_fa.learner.episodes import EpisodeConfig, EpisodeState
from jaxrl_fa.learner.interface import act, predict, update_rule
from jaxrl_fa.learner.reading import example
from jaxrl_fa.learner.replaying import Minibatch, ReplayConfig, ReplayState
from jaxrl_fa.learner.state import BaseState, State

__all__ = [
    "BaseState",
    "BatchConfig",
    "BufferConfig",
    "Config",
    "ControlConfig",
    "EpisodeConfig",
    "EpisodeState",
    "ForControl",
    "ForPrediction",
    "GradientConfig",
    "LinearConfig",
    "Minibatch",
    "ReplayConfig",
    "ReplayState",
    "State",
    "TraceConfig",
    "act",
    "example",
    "predict",
    "read_batch",
    "update_rule",
]

"""What every learner is made of: a config, a state, and the plumbing around its update rule."""

from jaxrl_fa.learner.config import Config, ControlConfig, GradientConfig, TraceConfig
from jaxrl_fa.learner.interface import act, predict, update_rule
from jaxrl_fa.learner.replaying import ReplayConfig, ReplayState
from jaxrl_fa.learner.state import State

__all__ = [
    "Config",
    "ControlConfig",
    "GradientConfig",
    "ReplayConfig",
    "ReplayState",
    "State",
    "TraceConfig",
    "act",
    "predict",
    "update_rule",
]

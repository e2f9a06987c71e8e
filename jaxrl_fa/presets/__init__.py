"""Working settings for each built-in environment: what the command line uses unless told otherwise."""

from jaxrl_fa.presets.configs import config
from jaxrl_fa.presets.prediction import prediction_arguments
from jaxrl_fa.presets.published import ATARI

__all__ = ["ATARI", "config", "prediction_arguments"]

"""Experience replay as immutable pytrees."""

from jaxrl_fa.replay.buffer import Replay
from jaxrl_fa.replay.ring import Ring

__all__ = ["Replay", "Ring"]

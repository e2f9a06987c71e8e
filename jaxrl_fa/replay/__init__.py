"""Experience replay as immutable pytrees."""

from jaxrl_fa.replay.buffer import Replay
from jaxrl_fa.replay.priorities import Priorities, Uniform
from jaxrl_fa.replay.prioritised import Prioritised
from jaxrl_fa.replay.ring import Ring

__all__ = ["Priorities", "Prioritised", "Replay", "Ring", "Uniform"]

"""What a learner's state says of itself at each point, and when that calls for a warning."""

from typing import Any, NamedTuple

import jax

from jaxrl_fa.learner import BaseState


class Limit(NamedTuple):
    most: float
    advice: str


LIMITS = {
    "support_clipping": Limit(
        0.1,
        "returns fall outside the Categorical's support, so the values are biased; widen low and "
        "high, or scale the rewards",
    )
}
"""By the name of the variable. A grid may have one at only some of its settings."""


def of(state: Any, key: jax.Array) -> dict[str, jax.Array]:
    """The diagnostics of any learner's state."""
    return state.diagnostics(key) if isinstance(state, BaseState) else {}

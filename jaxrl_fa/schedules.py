"""Numbers that change with `state.step`, the count of transitions given to `update`."""

from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, Settings

_Value = Annotated[float, checks.non_negative, LEAF]
_Steps = Annotated[float, checks.positive, LEAF]


class Schedule(Settings):
    """A pytree that gives a number for each step. Its values stay between `start` and `end`."""

    bounds: ClassVar[tuple[str, ...]] = ("start", "end")

    def __call__(self, step: ArrayLike) -> jax.Array:
        raise NotImplementedError


class Linear(Schedule):
    """A straight line from `start` to `end` over `steps` steps, and `end` from then on."""

    start: _Value
    end: _Value
    steps: _Value

    def __call__(self, step: ArrayLike) -> jax.Array:
        left = jnp.maximum(self.steps - jnp.asarray(step), 0) / jnp.maximum(self.steps, 1)
        return self.end + left * (self.start - self.end)


class DelayedLinear(Linear):
    """`start` for the first `delay` steps, and then a straight line to `end` over `steps` more."""

    delay: _Value

    def __call__(self, step: ArrayLike) -> jax.Array:
        return super().__call__(jnp.maximum(jnp.asarray(step) - self.delay, 0))


class Exponential(Schedule):
    """From `start` toward `end`, closing half of the gap every `half_life` steps."""

    start: _Value
    end: _Value
    half_life: _Steps

    def __call__(self, step: ArrayLike) -> jax.Array:
        return self.end + (self.start - self.end) * jnp.exp2(-jnp.asarray(step) / self.half_life)


class InverseTime(Schedule):
    """start / (1 + t / steps) ^ power, which meets the conditions (2.7) if ½ < power ≤ 1."""

    bounds = ("start",)

    start: _Value
    steps: _Steps
    power: _Value = 1.0

    def __call__(self, step: ArrayLike) -> jax.Array:
        return self.start / (1 + jnp.asarray(step) / self.steps) ** self.power


def value_at(setting: float | Schedule, step: ArrayLike) -> jax.Array:
    """The value at `step` of a setting that is either a number or a schedule."""
    return jnp.asarray(setting(step) if isinstance(setting, Schedule) else setting, float)


def tick(clock: jax.Array, steps: int, period: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """How many periods end within the next `steps` steps, and the clock after them."""
    return jnp.divmod(clock + steps, jnp.asarray(period, jnp.int32))


def ticks_between(steps: int, period: ArrayLike) -> tuple[int, int]:
    """The fewest and the most periods that `tick` can count, in any run."""
    shortest, longest = xla.range_of(period, otherwise=(1, checks.MAX_COUNT))
    return steps // longest, -(-steps // shortest)


def or_schedule(check: checks.Check) -> checks.Check:
    """The check for a number that passes `check`, or a schedule whose values all do."""

    def check_either(name: str, value: Any) -> Any:
        if not isinstance(value, Schedule):
            if callable(value):
                raise checks.InputError(
                    f"{name} takes a number or one of fa.schedules, not a function"
                )
            return check(name, value)
        for bound in value.bounds:
            number = getattr(value, bound, None)
            if isinstance(number, float):
                check(f"{name}.{bound}", number)
        return value

    return check_either

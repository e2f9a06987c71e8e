"""Numbers that change with `state.step`, the count of transitions given to `update`.

An optax schedule, or any other function of the step, serves wherever one of these does.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._config.sampled import Sampled
from jaxrl_fa._config.settings import LEAF, Settings

_Value = Annotated[float, checks.non_negative, LEAF]
_Steps = Annotated[float, checks.positive, LEAF]

StepFunction = Callable[[jax.Array], ArrayLike]
"""Any schedule: one of this module's, one of optax's, or a function of your own."""


class Schedule(Settings):
    """A pytree that gives a number for each step.

    Subclass it for a schedule whose numbers a grid can sweep in one compiled program.

    Attributes:
        bounds: the fields between which its values stay, `("start", "end")` unless a subclass
            says otherwise. They are checked against the range of the setting.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_fa as fa
        >>> class Drop(fa.schedules.Schedule):
        ...     start: float
        ...     end: float
        ...
        ...     def __call__(self, step):
        ...         return jnp.where(step < 100, self.start, self.end)
        >>> float(Drop(1.0, 0.25)(100))
        0.25
    """

    bounds: ClassVar[tuple[str, ...]] = ("start", "end")

    def __call__(self, step: ArrayLike) -> jax.Array:
        """The value after `step` transitions."""
        raise NotImplementedError


class Linear(Schedule):
    """A straight line from `start` to `end`, and `end` from then on.

        value(t) = end + (start − end) · max(1 − t / steps, 0)

    Attributes:
        start: the value at step 0.
        end: the value from step `steps` on.
        steps: how many transitions the line takes.

    Examples:
        >>> import jaxrl_fa as fa
        >>> epsilon = fa.schedules.Linear(1.0, 0.5, steps=100)
        >>> [float(epsilon(step)) for step in (0, 50, 1000)]
        [1.0, 0.75, 0.5]
    """

    start: _Value
    end: _Value
    steps: _Value

    def __call__(self, step: ArrayLike) -> jax.Array:
        left = jnp.maximum(self.steps - jnp.asarray(step), 0) / jnp.maximum(self.steps, 1)
        return self.end + left * (self.start - self.end)


class DelayedLinear(Linear):
    """`start` for a while, and then a straight line to `end`.

        value(t) = Linear(start, end, steps)(max(t − delay, 0))

    Attributes:
        start: the value until step `delay`.
        end: the value from step `delay + steps` on.
        steps: how many transitions the line takes.
        delay: how many transitions pass before it begins.

    Examples:
        >>> import jaxrl_fa as fa
        >>> epsilon = fa.schedules.DelayedLinear(1.0, 0.5, steps=100, delay=20)
        >>> [float(epsilon(step)) for step in (20, 70, 120)]
        [1.0, 0.75, 0.5]
    """

    delay: _Value

    def __call__(self, step: ArrayLike) -> jax.Array:
        return super().__call__(jnp.maximum(jnp.asarray(step) - self.delay, 0))


class Exponential(Schedule):
    """From `start` toward `end`, closing half of the gap every `half_life` steps.

        value(t) = end + (start − end) · 2^(−t / half_life)

    Attributes:
        start: the value at step 0.
        end: the limit.
        half_life: in transitions.

    Examples:
        >>> import jaxrl_fa as fa
        >>> round(float(fa.schedules.Exponential(1.0, 0.2, half_life=10)(20)), 3)
        0.4
    """

    start: _Value
    end: _Value
    half_life: _Steps

    def __call__(self, step: ArrayLike) -> jax.Array:
        return self.end + (self.start - self.end) * jnp.exp2(-jnp.asarray(step) / self.half_life)


class InverseTime(Schedule):
    """A decay to 0 that meets the conditions for convergence (2.7) if ½ < power ≤ 1.

        value(t) = start / (1 + t / steps)^power

    Attributes:
        start: the value at step 0.
        steps: the transitions after which it has halved, if `power` is 1.
        power: the exponent. Default 1.

    Examples:
        >>> import jaxrl_fa as fa
        >>> float(fa.schedules.InverseTime(0.5, steps=10)(30))
        0.125

    References:
        Sutton and Barto, Reinforcement Learning: An Introduction (2018), section 2.5.
    """

    bounds = ("start",)

    start: _Value
    steps: _Steps
    power: _Value = 1.0

    def __call__(self, step: ArrayLike) -> jax.Array:
        return self.start / (1 + jnp.asarray(step) / self.steps) ** self.power


def _sampled(name: str, value: StepFunction) -> Sampled:
    return value if isinstance(value, Sampled) else Sampled(name, checks.function(name, value))


class Function(Schedule):
    """What a config makes of an optax schedule, or of any other function of the step.

    The function is given the count of transitions as an int32, whereas inside an optax optimiser
    it would count gradient steps. Results name it by its first and last values and a hash of
    those between. Its numbers are not leaves, so in a grid each function is compiled apart.

    Attributes:
        function: from the step to one number. JAX must be able to trace it.

    Examples:
        >>> import optax
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.prediction import td0
        >>> table = fa.Linear(fa.features.OneHot(3))
        >>> config = td0.Config(table, step_size=optax.linear_schedule(0.5, 0.0, 100))
        >>> float(config.step_size(50))
        0.25
    """

    bounds = ()

    function: Annotated[StepFunction, _sampled]

    def __call__(self, step: ArrayLike) -> jax.Array:
        return jnp.asarray(self.function(jnp.asarray(step)))


def value_at(setting: ArrayLike | StepFunction, step: ArrayLike) -> jax.Array:
    """The value of a setting that is either a number or a schedule.

    Args:
        setting: a field of a config, such as `state.config.step_size`.
        step: the count of transitions, `state.step`.

    Examples:
        >>> from jaxrl_fa import schedules
        >>> float(schedules.value_at(0.5, 7))
        0.5
        >>> float(schedules.value_at(schedules.Linear(1, 0, 8), 6))
        0.25
    """
    return jnp.asarray(setting(jnp.asarray(step)) if callable(setting) else setting, float)


def tick(clock: jax.Array, steps: int, period: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Advance a clock that counts transitions toward something done every `period` of them.

    Args:
        clock: the transitions since a period last ended.
        steps: how many transitions have just come.
        period: the length of a period, in transitions.

    Returns:
        How many periods end within those transitions, and the clock after them.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxrl_fa import schedules
        >>> due, clock = schedules.tick(jnp.int32(3), steps=8, period=4)
        >>> int(due), int(clock)
        (2, 3)
    """
    return jnp.divmod(clock + steps, jnp.asarray(period, jnp.int32))


def ticks_between(steps: int, period: ArrayLike) -> tuple[int, int]:
    """The fewest and the most periods that `tick` can count, in any run.

    Args:
        steps: how many transitions come at a time.
        period: the length of a period. Outside a sweep its range is unknown, so any is allowed for.

    Examples:
        >>> from jaxrl_fa import schedules
        >>> schedules.ticks_between(8, period=3)  # in a sweep, (2, 3)
        (0, 8)
    """
    shortest, longest = xla.range_of(period, otherwise=(1, checks.MAX_COUNT))
    return steps // longest, -(-steps // shortest)


def or_schedule(check: checks.Check) -> checks.Check:
    """The check for a field that takes a number or a schedule.

    It turns a plain function of the step into a `Function`, and checks a sample of its values.

    Args:
        check: takes the field's name and a number, and returns the number or raises `InputError`.

    Examples:
        >>> from jaxrl_fa import schedules
        >>> check = schedules.or_schedule(lambda name, number: float(number))
        >>> check("beta", 1)
        1.0
        >>> float(check("beta", lambda step: 1 / (1 + step))(3))
        0.25
    """

    def check_either(name: str, value: object) -> object:
        if not callable(value):
            return check(name, value)
        schedule = value if isinstance(value, Schedule) else Function(_sampled(name, value))
        if isinstance(schedule, Function):
            for step, extreme in _sampled(name, schedule.function).extremes:
                check(f"{name} at step {step:,}", extreme)
        for bound in schedule.bounds:
            number = getattr(schedule, bound, None)
            if isinstance(number, float):
                check(f"{name}.{bound}", number)
        return schedule

    return check_either

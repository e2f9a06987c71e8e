"""Checks for values that users type. Each takes a name and a value, and returns it cleaned."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Check = Callable[[str, Any], Any]

MAX_COUNT = 2**31 - 1


class InputError(ValueError):
    """A value that cannot be used. The message names it and says why.

    Examples:
        >>> import jaxrl_fa as fa
        >>> try:
        ...     fa.features.OneHot(0)
        ... except fa.InputError as error:
        ...     print(error)
        n must be a whole number from 1 to 2,147,483,647, not 0
    """


def unknown(kind: str, name: Any, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is close."""
    known = list(known)
    close = difflib.get_close_matches(str(name), known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def real(name: str, value: Any) -> float:
    """A finite number. Text such as "1e-3" counts, as YAML and command lines give it."""
    try:
        if np.ndim(value) != 0 or np.asarray(value).dtype == bool:
            raise TypeError
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number, not {value!r}") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, not {value}")
    return number


def _real_where(holds: Callable[[float], bool], requirement: str) -> Check:
    def check(name: str, value: Any) -> float:
        number = real(name, value)
        if not holds(number):
            raise InputError(f"{name} must be {requirement}, not {value}")
        return number

    return check


fraction = _real_where(lambda x: 0 <= x <= 1, "between 0 and 1")
positive_fraction = _real_where(lambda x: 0 < x <= 1, "above 0 and at most 1")
non_negative = _real_where(lambda x: x >= 0, "0 or more")
positive = _real_where(lambda x: x > 0, "above 0")


def whole(name: str, value: Any, least: int = 0, most: int = MAX_COUNT) -> int:
    """A whole number that fits JAX's 32-bit counters. 1e5 counts."""
    number = real(name, value)
    if not number.is_integer() or not least <= number <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return int(number)


def count(name: str, value: Any) -> int:
    """A whole number from 1 up."""
    return whole(name, value, least=1)


def flag(name: str, value: Any) -> bool:
    """True or false."""
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return text in ("true", "1")


def one_of(*options: str) -> Check:
    """One of some names, whatever the letter case and with `-` and `_` alike."""

    def plain(text: Any) -> str:
        return str(text).strip().lower().replace("_", "-")

    def check(name: str, value: Any) -> str:
        for option in options:
            if plain(option) == plain(value):
                return option
        raise unknown(name, value, options)

    return check


def optional(check: Check) -> Check:
    """None, or a value that passes `check`."""
    return lambda name, value: None if str(value).lower() == "none" else check(name, value)


def each(check: Check) -> Check:
    """A tuple of values that each pass `check`. A lone value becomes a tuple of one."""

    def check_all(name: str, values: Any) -> tuple[Any, ...]:
        if not isinstance(values, list | tuple | range):
            values = np.atleast_1d(values).tolist()
        return tuple(check(f"{name}[{i}]", value) for i, value in enumerate(values))

    return check_all


def function(name: str, value: Any) -> Callable[..., Any]:
    """Something to call; a class is taken for an instance that was never built."""
    if isinstance(value, type):
        raise InputError(f"{name} needs an instance: write {value.__name__}(...)")
    if not callable(value):
        raise InputError(f"{name} must be a function, not {value!r}")
    return value


def finite_array(name: str, value: Any) -> np.ndarray:
    """A float64 copy of an array with no NaN or infinity."""
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise InputError(f"{name} has a NaN or an infinity at index {where}")
    return array


def probabilities(name: str, value: Any) -> np.ndarray:
    """An array that is a probability distribution along its last axis."""
    array = np.atleast_1d(finite_array(name, value))
    if (array < 0).any():
        raise InputError(
            f"{name} has a negative probability at {np.argwhere(array < 0)[0].tolist()}"
        )
    totals = array.sum(-1, keepdims=True)
    wrong = np.argwhere(abs(totals - 1) > 1e-5)  # leaves room for float32 input
    if len(wrong):
        row = name + "".join(f"[{i}]" for i in wrong[0][:-1])
        raise InputError(f"the probabilities of {row} sum to {totals[tuple(wrong[0])]:g}, not 1")
    return array / totals


def required_arguments(function: Callable[..., Any]) -> int:
    """How many arguments a function has that have no default."""
    arguments = inspect.signature(function).parameters.values()
    return sum(argument.default is argument.empty for argument in arguments)

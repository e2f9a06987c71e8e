"""Arrays that are checked as they grow, a chunk at a time."""

from collections.abc import Callable

import jax
import numpy as np

from jaxrl_fa._config import checks

Place = Callable[[int, int], str]
"""How a message names a value, from its row in the chunk and its position in that row."""

FLAGS = ("terminated", "truncated", "done")
MISSING = "the value is missing or NaN"

_RANGES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "probability": (lambda x: (x > 0) & (x <= 1), "above 0 and at most 1"),
    "discount": (lambda x: (x >= 0) & (x <= 1), "between 0 and 1"),
    "ratio": (lambda x: x >= 0, "0 or more"),
}


def default_float() -> np.dtype:
    """float32, unless x64 is on."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def first(wrong: np.ndarray, place: Place) -> str:
    """The place of the first true value."""
    return place(*divmod(int(wrong.argmax()), wrong[0].size))


def refuse(wrong: np.ndarray, values: np.ndarray, place: Place, problem: str) -> None:
    """Raise an error for the first wrong value, which `problem` may show as {}."""
    if wrong.any():
        value = values.flat[wrong.argmax()]
        raise checks.InputError(f"{first(wrong, place)}: {problem.format(value)}")


def numeric(values: np.ndarray, name: str) -> np.ndarray:
    """An array as it was stored, if it holds real numbers."""
    if values.dtype.kind not in "biuf":
        raise checks.InputError(f"{name} must hold numbers, not {values.dtype.name}")
    return values


def _check_finite(values: np.ndarray, place: Place) -> None:
    if values.dtype.kind == "f":
        refuse(np.isnan(values), values, place, MISSING)
        refuse(np.isinf(values), values, place, "{} is not finite")


def flags(values: np.ndarray, place: Place) -> np.ndarray:
    """Zeros and ones as bools."""
    _check_finite(values, place)
    refuse((values != 0) & (values != 1), values, place, "{:g} is neither true nor false")
    return values.astype(bool)


class Growing:
    """One field's values. They are int32 for as long as every chunk is whole, and then floats."""

    def __init__(self, field: str) -> None:
        self.field = field
        self.whole = field.removeprefix("next_") in ("obs", "action")
        self.too_large: str | None = None
        self.dtype = np.dtype(bool)
        self.shape: tuple[int, ...] | None = None
        # A bytearray grows in place, where joining a list of chunks would hold the data twice.
        self.buffer = bytearray()

    def append(self, values: np.ndarray, whole: bool, place: Place) -> None:
        """Add rows, of which none may be missing or out of the field's range."""
        if self.shape not in (None, values.shape[1:]):
            raise checks.InputError(f"{place(0, 0)}: the shape is no longer {self.shape}")
        self.shape = values.shape[1:]
        _check_finite(values, place)
        self.whole &= whole
        dtype = self._dtype_for(values, place)
        with np.errstate(over="ignore"):
            cast = values.astype(dtype, order="C", copy=False)
        if dtype.kind == "f":
            refuse(np.isinf(cast), values, place, f"{{}} is too large for {dtype}")
        if self.field in _RANGES:
            holds, requirement = _RANGES[self.field]
            problem = f"{self.field} must be {requirement}, not {{}}"
            refuse(~holds(values), values, place, problem)
            refuse(~holds(cast), values, place, f"{{}} is too small for {dtype}")
        if dtype != self.dtype:
            earlier = np.frombuffer(self.buffer, self.dtype).astype(dtype)
            self.buffer, self.dtype = bytearray(), dtype  # freed before the next copy is made
            self.buffer += earlier.data
        self.buffer += cast.data

    def _dtype_for(self, values: np.ndarray, place: Place) -> np.dtype:
        if self.field in (*FLAGS, "legal"):
            return np.dtype(bool)
        if not self.whole or self.too_large:
            return default_float()
        if values.dtype in (bool, np.uint8) and values.ndim > 2:
            return np.promote_types(values.dtype, self.dtype)  # images stay compact
        if int(values.min()) >= -(2**31) and int(values.max()) < 2**31:
            return np.dtype(np.int32)
        # Not yet an error: a fraction further down would show that these are floats.
        self.too_large = first((values < -(2**31)) | (values >= 2**31), place)
        return default_float()

    def finish(self) -> np.ndarray:
        """All the rows."""
        if self.whole and self.too_large:
            raise checks.InputError(
                f"{self.too_large}: the whole number does not fit int32; number the values from 0, "
                "or scale them to floats"
            )
        return np.frombuffer(self.buffer, self.dtype).reshape(-1, *self.shape or ())

"""Reading traced programs."""

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

_IN_PLACE = ("scatter", "dynamic_update_slice", "reshape", "optimization_barrier")
_CALLS_WITH_RESULTS = ("pure_callback", "io_callback", "buffer_callback")


def equations(jaxpr: core.Jaxpr, platform: str) -> Iterator[core.JaxprEqn]:
    """Every operation that a platform would run, those inside loops and calls included."""
    for equation in jaxpr.eqns:
        yield equation
        for called in inner(equation, platform):
            yield from equations(called, platform)


def inner(equation: core.JaxprEqn, platform: str) -> list[core.Jaxpr]:
    """The programs that an operation would run on a platform."""
    called = list(core.jaxprs_in_params(equation.params))
    if platforms := equation.params.get("branches_platforms"):
        return [
            next(j for j, on in zip(called, platforms, strict=True) if not on or platform in on)
        ]
    return called


def callbacks(jaxpr: core.Jaxpr) -> tuple[Any, ...]:
    """The Python functions that a program calls as it runs."""
    return tuple(
        equation.params.get("callback")
        for equation in equations(jaxpr, "cpu")
        if "callback" in equation.primitive.name
    )


def host_functions(jaxpr: core.Jaxpr) -> list[Any]:
    """The Python functions whose results a program uses, as they were given to JAX."""
    return [
        getattr(equation.params["callback"], "callback_func", equation.params["callback"])
        for equation in equations(jaxpr, "cpu")
        if equation.primitive.name in _CALLS_WITH_RESULTS and equation.outvars
    ]


def size(jaxpr: core.Jaxpr) -> int:
    """How many operations a program has."""
    return sum(1 for _ in equations(jaxpr, "cuda"))


def uses(jaxpr: core.Jaxpr, primitive: str) -> int:
    """How many operations of that name a program has."""
    return sum(equation.primitive.name == primitive for equation in equations(jaxpr, "cuda"))


def holds_a_loop(jaxpr: core.Jaxpr) -> bool:
    """Whether any loop is left in a program once those that ask for it are unrolled."""
    return any(
        equation.primitive.name == "while"
        or (
            equation.primitive.name == "scan"
            and 0 < equation.params["unroll"] < equation.params["length"]
        )
        for equation in equations(jaxpr, "cuda")
    )


def holds_a_branch(jaxpr: core.Jaxpr) -> bool:
    """Whether a program chooses between branches as it runs, and not merely by platform."""
    return any(
        equation.primitive.name == "cond" and not equation.params.get("branches_platforms")
        for equation in equations(jaxpr, "cuda")
    )


def numbers_computed(jaxpr: core.Jaxpr) -> int:
    """A rough measure of work: the sizes of all results, less the arrays that are only written into."""
    return sum(
        getattr(result.aval, "size", 0)
        for equation in equations(jaxpr, "cuda")
        if not equation.primitive.name.startswith(_IN_PLACE) and not inner(equation, "cuda")
        for result in equation.outvars
    )


def origins(jaxpr: core.Jaxpr) -> list[int | str | None]:
    """For each result: the number of the argument that it is, or else the operation that made it."""
    found: dict[int, int | str | None] = {id(x): number for number, x in enumerate(jaxpr.invars)}
    for equation in jaxpr.eqns:
        made: list[int | str | None] = [equation.primitive.name] * len(equation.outvars)
        if equation.primitive.name == "jit":
            made = [
                found.get(id(equation.invars[origin])) if isinstance(origin, int) else origin
                for origin in origins(equation.params["jaxpr"].jaxpr)
            ]
        found.update(zip(map(id, equation.outvars), made, strict=True))
    return [found.get(id(x)) for x in jaxpr.outvars]


def fingerprint(*programs: core.ClosedJaxpr) -> str:
    """A hash of what some programs compute: their operations, shapes and constants.

    Unlike the identity of a Python function, it changes when a global that the function reads
    does, and it is the same in the next process.
    """
    digest = hashlib.sha256()
    for program in programs:
        for part in _parts(program):
            digest.update(part if isinstance(part, bytes) else part.encode())
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[str | bytes]:
    if hasattr(value, "eqns"):
        yield from _parts(getattr(value, "consts", ()))
        yield from _jaxpr_parts(getattr(value, "jaxpr", value))
    elif isinstance(value, tuple | list):
        yield f"({len(value)}"
        for item in value:
            yield from _parts(item)
    elif isinstance(value, jax.core.Tracer):  # of an outer trace, so equal to nothing else
        yield f"tracer {id(value)}"
    elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _parts(jax.random.key_data(value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        yield from (_type_name(array.dtype, array.shape), array.tobytes())
    elif " at 0x" not in (text := repr(value)):  # rules for autodiff and vmap have only an address
        yield text


def _jaxpr_parts(jaxpr: core.Jaxpr) -> Iterator[str | bytes]:
    numbers: dict[Any, int] = {}

    def variables(atoms: Any) -> Iterator[str | bytes]:
        for atom in atoms:
            if isinstance(atom, core.Literal):
                yield from _parts(atom.val)
            else:
                yield f"%{numbers.setdefault(atom, len(numbers))}"
            yield _type_name(getattr(atom.aval, "dtype", None), getattr(atom.aval, "shape", None))

    yield from variables([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        yield from variables([*equation.invars, *equation.outvars])
        for name in sorted(equation.params.keys() - {"name", "debug_info"}):
            yield from _parts(equation.params[name])
    yield from variables(jaxpr.outvars)


@functools.cache  # printing a dtype is slow
def _type_name(dtype: Any, shape: Any) -> str:
    return f":{dtype}{shape}"

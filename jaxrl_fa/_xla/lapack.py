"""Calling LAPACK from loops that run on every core."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from threadpoolctl import threadpool_limits

from jaxrl_fa._xla.interpreting import bind, evaluate, interpreted
from jaxrl_fa._xla.jaxprs import equations

_PRIMITIVES = frozenset(
    """
    cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr qr schur svd
    triangular_solve tridiagonal tridiagonal_solve
    """.split()  # noqa: SIM905
)


def is_called(jaxpr: core.Jaxpr) -> bool:
    """Whether a program calls LAPACK on a CPU."""
    return any(equation.primitive.name in _PRIMITIVES for equation in equations(jaxpr, "cpu"))


def one_thread_each(factorises: bool) -> contextlib.AbstractContextManager[Any]:
    """For running loops on all cores, where LAPACK's own threads would fight them."""
    return threadpool_limits(1, "blas") if factorises else contextlib.nullcontext()


def one_matrix_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` itself, with a loop in place of each call of LAPACK on a batch.

    A batched call waits for XLA's thread pool from inside it, so one on each core is a deadlock.
    """
    return interpreted(function, _apply)


def _apply(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
    primitive, params = equation.primitive, equation.params
    if primitive.name not in _PRIMITIVES:
        return bind(primitive, inputs, {name: _inside(x) for name, x in params.items()})

    def factorise(inputs: list[Any]) -> list[Any]:
        if max(x.ndim for x in inputs) > 2:
            return jax.lax.map(factorise, inputs)
        return list(bind(primitive, inputs, params))

    return factorise(inputs)


def _inside(param: Any) -> Any:
    """A parameter of an operation, with the bodies of its loops, branches and calls rewritten."""
    if isinstance(param, tuple) and any(hasattr(part, "eqns") for part in param):
        return jax.tree.map(_inside, param)
    if not hasattr(param, "eqns"):
        return param
    program = param if isinstance(param, core.ClosedJaxpr) else core.ClosedJaxpr(param, ())
    if not is_called(program.jaxpr):
        return param
    rewritten = jax.make_jaxpr(lambda *args: evaluate(program, list(args), _apply))(
        *program.in_avals
    )
    return rewritten if program is param else rewritten.jaxpr

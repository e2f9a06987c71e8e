"""Running a traced program again, with some of its operations done in another way."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

Apply = Callable[[core.JaxprEqn, list[Any]], list[Any]]
"""Gives the results of one operation from its inputs."""


def interpreted(function: Callable[..., Any], apply: Apply) -> Callable[..., Any]:
    """`function`, with each of its operations done by `apply`."""

    def rewritten(*args: Any) -> Any:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        results = evaluate(program, jax.tree.leaves(args), apply)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return rewritten


def inlined(function: Callable[..., Any], apply: Apply) -> Callable[..., Any]:
    """`interpreted`, with the operations inside each `jit` written out and done by `apply` too."""

    def through_calls(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        if equation.primitive.name == "jit":
            return evaluate(equation.params["jaxpr"], inputs, through_calls)
        return apply(equation, inputs)

    return interpreted(function, through_calls)


def evaluate(program: core.ClosedJaxpr, args: list[Any], apply: Apply) -> list[Any]:
    """The results of a program whose operations are done by `apply`."""
    jaxpr = program.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *args], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        with equation.ctx.manager:
            results = apply(equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def bind(primitive: core.Primitive, inputs: list[Any], params: dict[str, Any]) -> list[Any]:
    """The results of an operation done in the usual way."""
    result = primitive.bind(*inputs, **primitive.get_bind_params(params))
    return result if primitive.multiple_results else [result]

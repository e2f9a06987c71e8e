"""Steering XLA's GPU compiler. With few runs, a step's time goes by its number of kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxrl_fa._xla import jaxprs
from jaxrl_fa._xla.interpreting import bind, inlined
from jaxrl_fa._xla.target import target

T = TypeVar("T")

# Above this many numbers in a step, its time goes by bytes, and unrolling only slows compilation.
_MOST_NUMBERS_TO_UNROLL = 2**27
_MOST_OPERATIONS_TO_UNROLL = 2000


def unroll(step: core.Jaxpr, runs: int) -> int:
    """How many steps to compile in a row. More than two would more than double the compilation."""
    is_small = runs * jaxprs.numbers_computed(step) <= _MOST_NUMBERS_TO_UNROLL
    is_short = jaxprs.size(step) <= _MOST_OPERATIONS_TO_UNROLL
    # In jax 0.10, the second copy of a branch copies the weights whenever it is not taken.
    return 2 if is_small and is_short and not jaxprs.holds_a_branch(step) else 1


def loop(turn: Callable[[T], T], value: T, length: int, unroll: int) -> T:
    """`length` turns, of which `unroll` are compiled in a row."""

    def one_turn(value: T, _: None) -> tuple[T, None]:
        # Where XLA can merge one turn into the next, it copies the weights that both of them read.
        return jax.lax.optimization_barrier(turn(value)) if unroll > 1 else turn(value), None

    return jax.lax.scan(one_turn, value, length=length, unroll=unroll)[0]


def with_reads_only_if(needed: jax.Array, function: Callable[..., T]) -> Callable[..., T]:
    """`function`, for a result that is thrown away unless it is `needed`.

    Runs side by side all do the work. With many, its time goes by how much of their tables it
    reads, so those that need no result read one entry again and again.
    """

    def apply(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        if equation.primitive.name == "gather":
            inputs = [inputs[0], jnp.where(needed, inputs[1], 0)]
        return bind(equation.primitive, inputs, equation.params)

    return inlined(function, apply) if target.value.accelerator_runs else function


def options(unrolled: bool) -> dict[str, Any]:
    """The GPU compiler's options for a loop.

    Never add `xla_gpu_enable_command_buffer=+WHILE`: with these, a sweep has hung on an H100.
    """
    # Without the analysis of regions, a branch that is not taken copies all that the other changes.
    in_place = {"xla_gpu_copy_insertion_use_region_analysis": True}
    return in_place | ({"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"} if unrolled else {})

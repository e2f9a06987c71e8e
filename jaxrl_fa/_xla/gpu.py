"""Steering XLA's GPU compiler. With few runs, a step's time goes by its number of kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.extend import core

from jaxrl_fa._xla import jaxprs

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


def options(unrolled: bool) -> dict[str, Any]:
    """The GPU compiler's options for a loop.

    Never add `xla_gpu_enable_command_buffer=+WHILE`: with these, a sweep has hung on an H100.
    """
    # Without the analysis of regions, a branch that is not taken copies all that the other changes.
    in_place = {"xla_gpu_copy_insertion_use_region_analysis": True}
    return in_place | ({"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"} if unrolled else {})

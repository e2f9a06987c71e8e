"""Steering XLA's CPU compiler, above all to compile a whole loop into one kernel.

XLA's CPU runtime launches each operation by itself, which costs more than all the arithmetic of
a linear learner. An experimental attribute makes it emit a loop as one function instead, as long
as the loop holds only operations that its plain code generator knows. This is the only module
that uses it, and results do not depend on it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.scheduling_groups import xla_metadata_call
from jax.extend import core

from jaxrl_fa._xla.interpreting import bind, inlined
from jaxrl_fa._xla.jaxprs import equations, inner, origins
from jaxrl_fa._xla.ordering import LARGE, after
from jaxrl_fa._xla.target import target

_KNOWN = frozenset(
    """
    abs acos add add_any and argmax argmin asin atan atan2 bitcast_convert_type broadcast_in_dim
    cbrt ceil clamp closed_call clz concatenate cond convert_element_type copy copy_p cos cosh
    cumlogsumexp cummax cummin cumprod cumsum custom_jvp_call custom_vjp_call custom_vmap_call div
    dynamic_slice dynamic_update_slice empty eq erf erf_inv erfc exp exp2 expm1 floor gather ge gt
    integer_pow iota is_finite jit le le_to log log1p logistic lt lt_to max min mul ne neg nextafter
    not one_minus_square optimization_barrier or pad platform_index population_count pow random_bits
    random_fold_in random_seed random_split random_unwrap random_wrap reduce_and reduce_max
    reduce_min reduce_or reduce_precision reduce_prod reduce_sum reduce_window_sum reduce_xor rem
    reshape rev round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign
    sin sinh slice split sqrt square squeeze stack stop_gradient sub tan tanh threefry2x32 tile
    transpose unstack while xor
    """.split()  # noqa: SIM905
)

# Above this many multiplications, a product of two matrices is faster in a library.
_SMALL_PRODUCT = 2048

_MOST_UNROLLED = 32

_PRODUCTS_ONLY = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"

RUN_ONCE = {"xla_backend_optimization_level": 1}
"""Options for code that takes longer to compile than to run, such as that for the first weights."""

LEAST_MAPPED_RUNS = 2
"""XLA unrolls a `lax.map` over one run, and may then round differently."""


def fits(jaxpr: core.Jaxpr) -> bool:
    """Whether a loop over this program can be one kernel, and gains from it."""
    return all(map(_fits, equations(jaxpr, "cpu")))


def options(fused: bool, keep_barriers: bool, round_as_vmap: bool, vmapped: bool) -> dict[str, Any]:
    """The CPU compiler's options for a loop.

    Args:
        round_as_vmap: give a run the same bits with and without `vmap`.
        vmapped: whether this loop is the one with it.
    """
    # Never add `xla_cpu_copy_insertion_use_region_analysis`: a fused loop then computes wrongly.
    if fused:  # calls to the YNNPACK library cannot be part of a kernel
        return {"xla_cpu_experimental_ynn_fusion_type": ""}
    # XLA would drop the barriers before it orders reads and writes, and then copy arrays.
    chosen = {"xla_disable_hlo_passes": "cse_barrier_expander"} if keep_barriers else {}
    if round_as_vmap:  # XLA would give a sum to YNNPACK once the whole batch of runs is large
        chosen["xla_cpu_experimental_ynn_fusion_type"] = _PRODUCTS_ONLY
    if round_as_vmap and not vmapped:  # XLA would pass these small operations between threads
        chosen["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    return chosen


def with_reciprocals(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` itself, but that it multiplies by 1 / c where it would divide an array by a number c.

    XLA does that under `vmap` only, so an optimiser would round differently there.
    """

    def apply(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        if equation.primitive.name == "div":
            x, divisor = map(jnp.asarray, inputs)
            if x.ndim and not divisor.ndim and jnp.issubdtype(x.dtype, jnp.floating):
                return [x * (1 / divisor)]
        return bind(equation.primitive, inputs, equation.params)

    return inlined(function, apply) if target.value.cpu_loop else function


def sum_in_order(x: jax.Array) -> jax.Array:
    """`x.sum(0)` over a few rows. A reduction of products would round differently under `vmap`."""
    return functools.reduce(jnp.add, x)


def can_keep_barriers(jaxpr: core.Jaxpr) -> bool:
    """XLA makes a kernel of any loop over under 1 kB, and aborts if a barrier is left in it."""
    is_safe = any(map(_is_large_product, jaxpr.eqns)) or not any(
        map(_may_be_small_barrier, jaxpr.eqns)
    )
    return is_safe and all(can_keep_barriers(each) for x in jaxpr.eqns for each in inner(x, "cpu"))


def fuse(loop: Callable[..., Any]) -> Callable[..., Any]:
    """`loop` as one kernel. Compile the caller with `options`.

    `loop` must close over no traced value. If it does, JAX passes its constants as arguments,
    XLA folds them back in, and jax 0.10 aborts on a large argument that is left unused.
    """
    return xla_metadata_call(loop, xla_cpu_small_call="true", inlineable="false")


def for_one_kernel(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step` itself, in the form that is fastest inside a fused loop.

    XLA merges nothing into a call, and LLVM later inlines it. So a sine in a call is computed once,
    and not again for each use, and writes in one can be unrolled with no copy of their array.
    """

    def apply(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        primitive, params = equation.primitive, equation.params
        if _is_short_loop_of_writes(equation):
            params = params | {"unroll": params["length"]}
        elif primitive.name not in ("sin", "cos") or jnp.ndim(inputs[0]):
            return bind(primitive, inputs, params)
        return list(fuse(lambda inputs: bind(primitive, inputs, params))(inputs))

    return inlined(step, apply)


def touching(arguments: Any, x: jax.Array) -> jax.Array:
    """`x`. In a fused loop, this uses some arguments that its work may leave unused."""
    return after([leaf.ravel()[:1].astype(float) for leaf in jax.tree.leaves(arguments)], x)


def _fits(equation: Any) -> bool:
    name = equation.primitive.name
    if name.startswith("scatter"):  # XLA turns a scatter at one index into a slice update
        return math.prod(equation.invars[1].aval.shape[:-1]) == 1
    if name == "dot_general":
        left, right = (operand.aval for operand in equation.invars)
        (contracted, _), _ = equation.params["dimension_numbers"]
        multiplications = equation.outvars[0].aval.size * math.prod(
            left.shape[i] for i in contracted
        )
        is_matrix_by_vector = multiplications <= max(
            left.size, right.size, equation.outvars[0].aval.size
        )
        return is_matrix_by_vector or multiplications <= _SMALL_PRODUCT
    return name in _KNOWN


def _is_short_loop_of_writes(equation: Any) -> bool:
    if equation.primitive.name != "scan" or not 0 < equation.params["length"] <= _MOST_UNROLLED:
        return False
    return origins(equation.params["jaxpr"].jaxpr) in (["scatter"], ["scatter-add"])


def _is_large_product(equation: Any) -> bool:
    sizes = (x.aval.size for x in (*equation.invars, *equation.outvars))
    return equation.primitive.name == "dot_general" and max(sizes) >= LARGE


def _may_be_small_barrier(equation: Any) -> bool:
    if equation.primitive.name == "optimization_barrier":
        return sum(operand.aval.size for operand in equation.invars) < LARGE
    return bool(equation.params.get("prevent_cse"))  # `jax.checkpoint` adds its barriers later

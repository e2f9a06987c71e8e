"""Every workaround for the compiler, each behind a name that says what it achieves.

Each equals a plain form that its docstring gives. Putting that in its place would make things
slower, never wrong, and would touch no other folder.
"""

from jaxrl_fa._xla.callbacks import call_host
from jaxrl_fa._xla.control_flow import in_any_run, repeat, short_loop, when
from jaxrl_fa._xla.convolution import convolve
from jaxrl_fa._xla.cpu import sum_in_order, with_reciprocals
from jaxrl_fa._xla.gpu import with_reads_only_if
from jaxrl_fa._xla.indexing import (
    add_at,
    get,
    overwrite_at,
    pick,
    put,
    set_at,
    take,
    totals_by_index,
    weighted_sum,
    weighted_sum_in_row,
)
from jaxrl_fa._xla.masking import in_place, map_in_place, map_last, only_if, select
from jaxrl_fa._xla.ordering import after, finished, stored
from jaxrl_fa._xla.packing import clip_by_norm, fold
from jaxrl_fa._xla.products import matmul, matmul_by_rows
from jaxrl_fa._xla.target import range_of
from jaxrl_fa._xla.trigonometry import cos_pi

__all__ = [
    "add_at",
    "after",
    "call_host",
    "clip_by_norm",
    "convolve",
    "cos_pi",
    "finished",
    "fold",
    "get",
    "in_any_run",
    "in_place",
    "map_in_place",
    "map_last",
    "matmul",
    "matmul_by_rows",
    "only_if",
    "overwrite_at",
    "pick",
    "put",
    "range_of",
    "repeat",
    "select",
    "set_at",
    "short_loop",
    "stored",
    "sum_in_order",
    "take",
    "totals_by_index",
    "weighted_sum",
    "weighted_sum_in_row",
    "when",
    "with_reads_only_if",
    "with_reciprocals",
]

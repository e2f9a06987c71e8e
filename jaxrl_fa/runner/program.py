"""From an experiment and a config to compiled code for a block of runs."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import checks, vectors
from jaxrl_fa.runner import chunk, kernel, tracing
from jaxrl_fa.runner.learners import check_stable
from jaxrl_fa.runner.run import Experiment, Run

# On CPU a block is sized to stay in a core's cache; see `Program.layout`.
_CPU_BLOCK = 32
_VMAP_WEIGHT_BYTES = 160_000
_BLOCK_BYTES = 2**26
_LOG_BYTES = 2**20


def size_in_bytes(tree: Any) -> int:
    """The memory that a pytree of arrays, or of their shapes, takes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Layout(NamedTuple):
    """How the runs of a block are batched: side by side under `vmap`, or one after another.

    `spare` of its places are left as padding.
    """

    runs: int
    vmapped: bool
    fused: bool
    spare: int = 0


class Program:
    """An experiment traced for configs of one structure. Tracing finds faults before compiling.

    Attributes:
        run: the shapes of one `Run`.
        point: the shapes of the values at one point.
        factorises: whether it calls LAPACK.
        keeps_barriers: whether it can be compiled with its optimization barriers.
        fingerprint: a hash of all that a run computes.
    """

    def __init__(self, experiment: Experiment, config: Any) -> None:
        self.experiment = experiment
        numbers, structure = jax.tree.flatten(config)

        def start(numbers: list[jax.Array], seed: jax.Array) -> Run:
            return experiment.start(jax.tree.unflatten(structure, numbers), seed)

        def step(run: Run) -> Run:
            with vectors.for_kernel(True):
                return experiment.step(run)

        # Each is traced once, here; the loops built from them reuse these traces.
        self.start = jax.jit(start, inline=True)
        self.step = jax.jit(step, inline=True)
        self.summarise = jax.jit(lambda run: experiment.summarise(run), inline=True)
        self.values_are_finite = jax.jit(lambda run: experiment.values_are_finite(run), inline=True)

        started = self.start.trace([as_number(n) for n in numbers], np.uint32(0))
        self.run: Run = started.out_info
        stepped, summarised = self.step.trace(self.run), self.summarise.trace(self.run)
        check_stable(self.run.state, stepped.out_info.state)
        self.point: dict[str, Any] = summarised.out_info
        traces = started, stepped, summarised, self.values_are_finite.trace(self.run)
        self.fingerprint = tracing.fingerprint(*(traced.jaxpr for traced in traces))
        # What a host callback computes is not in the trace, so code is shared only with its like.
        self._callbacks = tuple(
            equation.params.get("callback")
            for traced in traces
            for equation in tracing.cpu_equations(traced.jaxpr.jaxpr)
            if "callback" in equation.primitive.name
        )
        self._fits_kernel = kernel.fits(stepped.jaxpr.jaxpr)
        self.factorises = any(kernel.factorises(each.jaxpr.jaxpr) for each in traces)
        self.keeps_barriers = all(kernel.can_keep_barriers(each.jaxpr.jaxpr) for each in traces[1:])

    @property
    def by_episodes(self) -> bool:
        return self.experiment.by_episodes

    @property
    def num_envs(self) -> int:
        return math.prod(self.run.episode_length.shape)

    @property
    def weight_bytes(self) -> int:
        """The size of what one run's update works on at every step, more or less."""
        return size_in_bytes(getattr(self.run.state, "__dict__", {}).get("params", self.run.state))

    @property
    def slots(self) -> int:
        """How many points a chunk can log."""
        return min(
            max(_LOG_BYTES // size_in_bytes(self.point), 1), 512 if self.by_episodes else 128
        )

    def layout(self, runs: int, workers: int, platform: str) -> Layout:
        """The fastest way to batch `runs` runs for some workers.

        An accelerator wants the widest `vmap`. A CPU is fastest on one run at a time if the loop
        is one kernel. If not, `vmap` shares the cost of each launch while the weights stay in
        cache, unless runs would wait for each other's episodes.
        """
        vmapped, fused, most = True, False, runs
        if platform == "cpu":
            weights = self.weight_bytes
            width = _VMAP_WEIGHT_BYTES // max(weights * self.num_envs, 1)
            fused = self._fits_kernel
            vmapped = not fused and not self.by_episodes and width > 1 and not self.factorises
            most = min(_CPU_BLOCK, width if vmapped else _BLOCK_BYTES // size_in_bytes(self.run))
        blocks = workers * math.ceil(runs / (workers * max(most, 1)))
        size = math.ceil(runs / blocks)
        if size == 1 and 2 * size_in_bytes(self.run) <= _BLOCK_BYTES:
            # XLA unrolls a loop over one run, and may then round differently.
            return Layout(2, vmapped=False, fused=fused, spare=1)
        return Layout(size, vmapped and size > 1, fused)

    def compiled(self, layout: Layout) -> "Compiled":
        """The jitted functions, shared with any earlier program that computes the same."""
        layout = layout._replace(spare=0)
        return _compiled(
            _Key((self.fingerprint, self._callbacks, self.by_episodes, layout), self, layout)
        )


class Compiled(NamedTuple):
    """Compiled functions on a block of runs, which is the flat list of the leaves of its `Run`.

    A block of one run has no leading axis, because taking that away would copy its replay buffer.
    """

    start: Callable[..., list[jax.Array]]
    advance_on: Callable[[Any], Callable[..., tuple[list[jax.Array], list[jax.Array]]]]


@dataclasses.dataclass(frozen=True)
class _Key:
    identity: tuple[Any, ...]
    program: Program = dataclasses.field(compare=False)
    layout: Layout = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _compiled(key: _Key) -> Compiled:
    program, layout = key.program, key.layout
    structure = jax.tree.structure(program.run)

    def each_run(function: Callable[..., Any], *block: Any) -> Any:
        if layout.vmapped:
            return jax.vmap(function)(*block)
        return (
            jax.lax.map(lambda run: function(*run), block) if layout.runs > 1 else function(*block)
        )

    def start(numbers: list[jax.Array], seeds: jax.Array, is_padding: jax.Array) -> list[jax.Array]:
        runs = each_run(program.start, numbers, seeds)
        return jax.tree.leaves(runs.replace(unfinished=is_padding))

    def advance(
        block: list[jax.Array], goal: chunk.Goal
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        fuse = kernel.fuse if layout.fused else lambda loop: loop
        runs, log = each_run(
            lambda run: chunk.advance(program, run, goal, in_company=layout.vmapped, fuse=fuse),
            jax.tree.unflatten(structure, block),
        )
        return jax.tree.leaves(runs), jax.tree.leaves(log)

    @functools.cache
    def advance_on(device: Any) -> Callable[..., Any]:
        # Compiling here, and not at a worker's first call, keeps the caller's thread-local settings.
        def placed(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(
                shape, dtype, sharding=jax.sharding.SingleDeviceSharding(device)
            )

        runs = (layout.runs,) if layout.runs > 1 else ()
        block = [placed(runs + leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(program.run)]
        goal = chunk.Goal(*(placed(shape, np.int32) for shape in ((), (), (program.slots,))))
        options = (
            kernel.options(layout.fused, program.keeps_barriers)
            if device.platform == "cpu"
            else None
        )
        return jax.jit(advance, donate_argnums=0).lower(block, goal).compile(options)

    return Compiled(jax.jit(start), advance_on)


def as_number(value: Any) -> np.ndarray:
    """A leaf of a config as an array of JAX's own precision."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise checks.InputError(
            f"a config must be a pytree of numbers, but it holds {value!r}; mark that field static "
            "or derive the config from fa.learner.Config"
        )
    return array.astype(jnp.result_type(array))

"""An experiment, traced for the configs that can share compiled code."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import check_stable
from jaxrl_fa._xla import cpu, jaxprs, lapack
from jaxrl_fa._xla.masking import only_if
from jaxrl_fa._xla.ordering import scaling_last
from jaxrl_fa._xla.target import Range, Target, known_ranges, target
from jaxrl_fa.envs.hosted.env import HostedEnv
from jaxrl_fa.learner import ReplayState
from jaxrl_fa.runner.loop import carrying
from jaxrl_fa.runner.loop.drivers import InStretches
from jaxrl_fa.runner.loop.run import Experiment, Run, Setting

_LOG_BYTES = 2**20


def size_in_bytes(tree: Any) -> int:
    """The memory that a pytree of arrays, or of their shapes, takes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class Program:
    """An experiment traced for settings of one structure. Tracing finds faults before compiling.

    Args:
        carries_on: whether runs begin from saved states.

    Attributes:
        run: the shapes of one `Run`.
        window: over logged data, the shapes of the window that its steps need.
        point: the shapes of the values at one point.
        fingerprint: a hash of all that a run computes, on any device.
        identity: equal for programs that can share compiled code.
        host_functions: the Python functions whose results it uses as it runs.
        numbers_computed: a rough measure of the work in one step of one run.
        fits_kernel: whether its steps can be one CPU kernel.
        factorises: whether it calls LAPACK.
        keeps_barriers: whether a CPU can compile it with its optimization barriers.
    """

    def __init__(
        self, experiment: Experiment, settings: Sequence[Setting], carries_on: bool = False
    ) -> None:
        self.experiment = experiment
        numbers, structure = jax.tree.flatten(settings[0])
        numbers = [as_number(number) for number in numbers]

        def start(numbers: list[jax.Array], seed: jax.Array, saved: carrying.Saved | None) -> Run:
            return experiment.start(jax.tree.unflatten(structure, numbers), seed, saved)

        def step(run: Run) -> Run:
            with target(Target(cpu_loop=True)):
                return scaling_last(experiment.step)(run)

        # Each is traced once, here; the loops built from them reuse these traces.
        self.start = jax.jit(start, inline=True)
        self.step = jax.jit(step, inline=True)
        self.summarise = jax.jit(lambda run: experiment.summarise(run), inline=True)
        self.values_are_finite = jax.jit(lambda run: experiment.values_are_finite(run), inline=True)

        started = self.start.trace(numbers, np.uint32(0), None)
        if carries_on:
            leaves = list(carrying.carried(started.out_info.state).values())
            started = self.start.trace(numbers, np.uint32(0), carrying.Saved(leaves, np.uint32(0)))
        self.run: Run = started.out_info
        self.window = experiment.window_shapes(self.run.episode_length.shape)
        self._moving_run = self.run.replace(window=self.window)
        stepped, summarised = self.step.trace(self._moving_run), self.summarise.trace(self.run)
        check_stable("update", self.run.state, stepped.out_info.state)
        self.point: dict[str, Any] = summarised.out_info
        traces = started, stepped, summarised, self.values_are_finite.trace(self.run)
        self.fingerprint = jaxprs.fingerprint(*(traced.jaxpr for traced in traces))
        # What a host callback computes is not in the trace, so code is shared only with its like.
        callbacks = tuple(jaxprs.callbacks(traced.jaxpr.jaxpr) for traced in traces)
        self.host_functions = [
            f for each in traces for f in jaxprs.host_functions(each.jaxpr.jaxpr)
        ]
        self.identity = self.fingerprint, callbacks, self.by_episodes
        self.numbers_computed = jaxprs.numbers_computed(stepped.jaxpr.jaxpr)
        self.fits_kernel = cpu.fits(stepped.jaxpr.jaxpr)
        self.factorises = any(lapack.is_called(each.jaxpr.jaxpr) for each in traces)
        self.keeps_barriers = all(cpu.can_keep_barriers(each.jaxpr.jaxpr) for each in traces[1:])
        self._steps_on_host = bool(jaxprs.callbacks(stepped.jaxpr.jaxpr))

        self._settings, self._traces = settings, (started, stepped)
        self._in_stretches: dict[int, InStretches] = {}

    @property
    def by_episodes(self) -> bool:
        return self.experiment.by_episodes

    @property
    def is_hosted(self) -> bool:
        return isinstance(self.experiment.env, HostedEnv)

    @property
    def is_linear(self) -> bool:
        return getattr(getattr(self._settings[0].config, "approximator", None), "is_linear", False)

    @property
    def keeps_replay(self) -> bool:
        return isinstance(self.run.state, ReplayState)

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

    def step_if(self, run: Run, allowed: jax.Array) -> Run:
        """`step`, for runs side by side on a CPU of which some must wait."""
        with target(Target(cpu_loop=True)):
            return only_if(allowed, self.experiment.step, run)

    def in_stretches(self, runs: int) -> InStretches:
        """The driver for so many runs side by side on an accelerator, traced at its first use."""
        if runs not in self._in_stretches:
            ranges = self._ranges()

            def step(run: Run) -> Run:
                leaves = jax.tree.leaves(run)
                with known_ranges((leaves[i], known) for i, known in ranges.items()):
                    return self.experiment.step(run)

            self._in_stretches[runs] = InStretches(
                step, self._moving_run, runs, self.by_episodes, self._steps_on_host
            )
        return self._in_stretches[runs]

    def _ranges(self) -> dict[int, Range]:
        """For each leaf of a run that is one of the config's integers and never changes, its range."""
        at_start, after_a_step = (jaxprs.origins(each.jaxpr.jaxpr) for each in self._traces)
        columns = zip(*map(jax.tree.leaves, self._settings), strict=True)
        ranges: dict[Any, Range] = {
            number: (int(column.min()), int(column.max()))
            for number, column in enumerate(map(np.array, columns))
            if column.dtype.kind == "i"
        }
        return {
            leaf: ranges[number]
            for leaf, number in enumerate(at_start)
            if number in ranges and after_a_step[leaf] == leaf
        }


def is_key(array: jax.Array | np.ndarray | jax.ShapeDtypeStruct) -> bool:
    """Whether an array holds typed random keys."""
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def as_number(value: Any) -> np.ndarray:
    """A leaf of a config as an array of JAX's own precision."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise checks.InputError(
            f"a config must be a pytree of numbers, but it holds {value!r}; mark that field static "
            "or derive the config from fa.learner.Config"
        )
    return array.astype(jnp.result_type(array))

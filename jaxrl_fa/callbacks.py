"""Loggers for a sweep's `callback=`. Each logs the mean over the seeds of every setting."""

import collections
import os
import re
import time
import uuid
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from jaxrl_fa._config import checks, extras
from jaxrl_fa.analysis import runs
from jaxrl_fa.analysis.settings import as_rows, values_of
from jaxrl_fa.runner.loop import episodes
from jaxrl_fa.runner.planning import hosts

__all__ = ["TensorBoard", "WandB"]

_LONGEST_NAME = 200  # a folder's name may have 255 bytes

_Points = Mapping[int, Mapping[str, float]]
"""For some steps or episodes, the mean of each variable."""


class TensorBoard:
    """Writes a sweep's learning curves for `tensorboard --logdir folder`. It needs that extra.

    Each setting is one of TensorBoard's runs, so a variable's chart compares the settings.

    Args:
        folder: where to write. A sweep that is run again or resumed replaces its earlier curves.

    Examples:
        >>> import os, jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> log, grid = fa.callbacks.TensorBoard("logs"), {"lam": [0, 0.9]}
        >>> _ = fa.sweep(sarsa_lambda, config, "CartPole-v1", episodes=3, grid=grid, callback=log)
        >>> sorted(os.listdir("logs"))
        ['lam=0', 'lam=0.9']
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._events = extras.load("tensorboard.compat.proto.event_pb2", "tensorboard")
        self._records = extras.load("tensorboard.summary.writer.record_writer", "tensorboard")
        self._folder, self._sweeps = Path(folder).absolute(), _Sweeps()
        if self._folder.is_file():
            raise checks.InputError(f"{folder} is a file; TensorBoard needs a folder")
        # TensorBoard reads a run's files in the order of their names.
        self._file_name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"

    def __call__(self, results: xr.Dataset) -> None:
        """Write what is new in `results`. No file is left open, so a grid may have any size."""
        for news in self._sweeps.news(results):
            names = f"{news.sweep}/{news.setting}".split("/")
            self._append(self._folder.joinpath(*map(_folder_name, names)), news.points)

    def _append(self, folder: Path, points: _Points) -> None:
        event, session, now = self._events.Event, self._events.SessionLog, time.time()
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / self._file_name).open("ab") as file:
            events = []
            if not file.tell():
                events.append(event(wall_time=now, file_version="brain.Event:2"))
                # This tells TensorBoard to forget what earlier files hold.
                events.append(event(wall_time=now, session_log=session(status=session.START)))
            for position, means in points.items():
                values = [{"tag": name, "simple_value": x} for name, x in means.items()]
                events.append(event(wall_time=now, step=position, summary={"value": values}))
            writer = self._records.RecordWriter(file)
            for each in events:
                writer.write(each.SerializeToString())


@runtime_checkable
class _Run(Protocol):
    """What is used of a `wandb.Run`."""

    def log(self, data: dict[str, float]) -> object: ...

    def define_metric(self, name: str, step_metric: str) -> object: ...


class WandB:
    """Logs a sweep's learning curves to Weights & Biases, each as `variable/setting`.

    They are plotted against `step` or `episode`, so the run's own counter is free for other uses.

    Args:
        run: what `wandb.init` returned. You finish it.

    Examples:
        >>> import os
        >>> os.environ["WANDB_ERROR_REPORTING"] = "false"  # so that this example sends nothing
        >>> import wandb, jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> with wandb.init(mode="offline") as run:
        ...     log = fa.callbacks.WandB(run)
        ...     _ = fa.sweep(sarsa_lambda, config, "CartPole-v1", episodes=3, callback=log)
        ...     run.summary["episode"]
        3
    """

    def __init__(self, run: _Run) -> None:
        if not isinstance(run, _Run):
            extras.load("wandb", "wandb")  # if it is missing, that is the thing to say
            raise checks.InputError(f"WandB needs the run that wandb.init() returns, not {run!r}")
        self._run, self._sweeps, self._defined = run, _Sweeps(), set[str]()

    def __call__(self, results: xr.Dataset) -> None:
        """Log what is new in `results`, with one row for all the settings at a point."""
        rows: dict[int, dict[str, float]] = collections.defaultdict(dict)
        for news in self._sweeps.news(results):
            axis = _key(news.sweep, runs.time_axis(results))
            for position, means in news.points.items():
                rows[position][axis] = position
                for variable, mean in means.items():
                    key = _key(news.sweep, variable, news.setting)
                    rows[position][key] = mean
                    if key not in self._defined:
                        self._run.define_metric(key, step_metric=axis)
                        self._defined.add(key)
        for position in sorted(rows):
            self._run.log(rows[position])


class _News(NamedTuple):
    """The points of one setting that are still to log, in order. A name may be empty."""

    sweep: str
    setting: str
    points: _Points


class _Sweeps:
    """Tells apart the sweeps that one logger is given."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Sweep] = {}
        self._labels: collections.Counter[str] = collections.Counter()

    def news(self, results: xr.Dataset) -> Iterator[_News]:
        if not hosts.is_first():
            return
        if (identity := _identity(results)) not in self._known:
            label = str(results.attrs.get("label") or "")
            self._labels[label] += 1
            if (count := self._labels[label]) > 1:  # or two curves would run into one
                label = f"{label or 'sweep'} ({count})"
            self._known[identity] = _Sweep(label, results)
        yield from self._known[identity].news(results)


class _Sweep:
    """How far each curve of one sweep has been logged."""

    def __init__(self, name: str, results: xr.Dataset) -> None:
        self._name, self._settings = name, _setting_names(results)
        self._axis = runs.time_axis(results)
        dims = {*results.diverged.dims, self._axis}
        self._scalars = [str(name) for name, x in results.items() if set(x.dims) == dims]
        self._flags = [flag for flag in ("diverged", "unfinished") if flag in results]
        # For each setting, the points that all its seeds have passed, and those of each curve.
        self._passed = np.zeros(len(self._settings), int)
        self._logged = {x: self._passed.copy() for x in self._scalars if x not in episodes.NAMES}

    def news(self, results: xr.Dataset) -> Iterator[_News]:
        """Only the settings that have moved on are read, and only from where they were."""
        positions = results[self._axis].values
        status = as_rows(results[self._flags].assign(reached=self._reached(results)))
        reached = status.reached.values
        passed = np.where(runs.failed(status), len(positions), reached).min(-1)
        moved = np.flatnonzero(passed > self._passed)
        if not moved.size:
            return
        start = min(logged[moved].min() for logged in self._logged.values())
        # With one point that no run has reached, `curves` takes no episode for a run's last.
        window = {self._axis: slice(start, reached[moved].max() + 1)}
        rows = as_rows(results[self._scalars + self._flags].isel(window)).isel(setting=moved)
        with np.errstate(invalid="ignore", over="ignore"):
            means = {name: runs.curves(rows, name).values.mean(1) for name in self._logged}
        flags = {flag: status[flag].values for flag in self._flags}

        for row, setting in enumerate(moved):
            points: dict[int, dict[str, float]] = collections.defaultdict(dict)
            for name, logged in self._logged.items():
                # A mean is NaN until every seed has its value, and from then on never changes.
                known = start + np.flatnonzero(~np.isnan(means[name][row]))
                for point in known[known >= logged[setting]]:
                    points[int(positions[point])][name] = float(means[name][row, point - start])
                    logged[setting] = point + 1
            # A failed run ends its setting's curves, and a curve of the failures says why.
            for flag, failed in flags.items():
                ends = reached[setting, failed[setting]]
                first = max(self._passed[setting], ends.min(initial=len(positions)))
                for point in range(first, passed[setting]):
                    share = (ends <= point).sum() / reached.shape[1]
                    points[int(positions[point])][flag] = float(share)
            self._passed[setting] = passed[setting]
            if points:
                yield _News(self._name, self._settings[setting], dict(sorted(points.items())))

    def _reached(self, results: xr.Dataset) -> xr.Variable:
        """How many points each run has passed: all up to its last with a value."""
        sure = "episode_length" if self._axis == "episode" else "ongoing_steps"  # never NaN
        dims = results.diverged.dims
        seen = np.logical_or.reduce(
            [
                ~np.isnan(results[name].transpose(*dims, self._axis).values)
                for name in ([sure] if sure in results else self._scalars)
            ]
        )
        count = seen.shape[-1] - seen[..., ::-1].argmax(-1)
        return xr.Variable(dims, np.where(seen.any(-1), count, 0))


def _identity(results: xr.Dataset) -> Hashable:
    """What stays the same while a sweep runs, and differs between sweeps."""
    attrs = (str(results.attrs.get(x)) for x in ("label", "learner", "env", "config", "protocol"))
    coordinates = (
        (name, x.values.tobytes() if x.dtype.kind in "biuf" else tuple(map(str, x.values.flat)))
        for name, x in results.coords.items()
    )
    return tuple(attrs), frozenset(coordinates), frozenset(results)


def _setting_names(results: xr.Dataset) -> list[str]:
    """Such as "lam=0.9,step_size=0.1". A long one is cut, and any that are then alike are numbered."""
    names = [
        ",".join(f"{k}={x:.6g}" if isinstance(x, float) else f"{k}={x}" for k, x in values.items())
        for values in values_of(as_rows(results.diverged))
    ]
    names = [name.encode()[:_LONGEST_NAME].decode(errors="ignore") for name in names]
    counts = collections.Counter(names)
    return [name if counts[name] == 1 else f"{name}#{i}" for i, name in enumerate(names)]


def _folder_name(name: str) -> str:
    """With a code for each character that some file system would refuse or read as a path."""
    return re.sub(r'[\x00-\x1f<>:"\\|?*%]|\.$', lambda x: f"%{ord(x[0]):02X}", name)


def _key(*names: str) -> str:
    """A name for Weights & Biases, which reads a slash as a section and a star as a pattern."""
    return "/".join(filter(None, names)).replace("*", "×")

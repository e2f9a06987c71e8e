"""The folder that an experiment is saved in. It only ever holds that one experiment."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xarray as xr

from jaxrl_fa import _files as files
from jaxrl_fa._config import checks
from jaxrl_fa.runner.planning import hosts
from jaxrl_fa.runner.planning.grid import SETTING
from jaxrl_fa.runner.planning.plan import FORMAT, Plan
from jaxrl_fa.runner.storage import records
from jaxrl_fa.runner.storage.checkpoints import Checkpoints
from jaxrl_fa.runner.storage.records import changes, differences
from jaxrl_fa.runner.storage.table import check_size

STUDY = "study.json"
"""The file that marks the folder of a study."""

_RECORD, _RESULTS, _LOCK = "experiment.json", "results.nc", "sweep.lock"
_CHECKPOINTS = "checkpoints"
_REQUEST = "seeds", "marks", "length", "points", "grid", "columns", "numbers"


class Folder:
    """`experiment.json` says what is in it, `results.nc` has the results, `checkpoints/` the states."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def record(self) -> dict[str, Any] | None:
        """What the folder says of its experiment, or None if it has none."""
        path = self.path / _RECORD
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            check_format(path, record["jaxrl_fa_format"])
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise checks.InputError(f"{path} is damaged, or was not written by jaxrl_fa") from None
        return record

    def finished(self, plan: Plan, new: dict[str, Any]) -> xr.Dataset | None:
        """The saved results, if they have all that `plan` asks for. `new` is its record.

        This writes nothing.
        """
        refuse_other_files(self.path, _RECORD, _LOCK)
        if (old := self.record()) is None:
            return None
        self._refuse(changes(old, new))
        done = old.get("finished")
        if not done or not np.isin(plan.seeds, done["seeds"]).all():
            return None
        places = {old["computations"][number]: i for i, number in enumerate(done["numbers"])}
        is_same_grid = list(places) == new["computations"] and all(
            done[key] == new[key] for key in ("grid", "columns")
        )
        if not (is_same_grid or places.keys() > set(new["computations"])):
            return None
        try:
            results = read_results(self.path)
        except checks.InputError:  # missing or damaged, and the checkpoints can replace them
            return None
        was_asked = (done["length"], done["points"]) == (new["length"], new["points"])
        positions = done["marks"] if was_asked and done["marks"] else plan.budget.positions
        has_seeds = np.isin(plan.seeds, results.seed).all()
        has_points = np.array_equal(results[plan.budget.axis], positions)
        # A crash can leave newer results beside the record.
        saved = {name: x.values.tolist() for name, x in results.diverged.coords.items()}
        has_grid = saved == dict(done["grid"] + done["columns"], seed=saved["seed"])
        if not (has_seeds and has_points and has_grid):
            return None
        if is_same_grid:
            return results
        return _some_settings(results, [places[name] for name in new["computations"]], plan)

    def has_results(self) -> bool:
        """Whether some sweep has finished here."""
        return (self.path / _RESULTS).exists()

    def check_can_grow(self, plan: Plan, new: dict[str, Any]) -> None:
        """Refuse a plan of another experiment, or one whose results would lose some of the saved ones."""
        if (old := self.record()) is None:
            return
        self._refuse(changes(old, new))
        if (done := old.get("finished")) is None:
            return
        if not set(new["computations"]).issuperset(old["computations"][n] for n in done["numbers"]):
            self._refuse(records.unlike_settings(old, new) or ["a saved grid can only grow"])
        if new["length"] < done["length"]:
            self._refuse(
                [f"its runs are {done['length']:,} {new['axis']}s long, not {new['length']:,}"]
            )
        if new["length"] == done["length"]:
            self._refuse(differences("points", done["points"], new["points"]))
        if np.any(np.mod(done["marks"], plan.stride)):
            self._refuse([f"its points do not fall on multiples of num_envs={plan.stride}"])

    @contextlib.contextmanager
    def claimed(self, plan: Plan, record: dict[str, Any]) -> Iterator[None]:
        """Hold the folder, and widen `plan` to take in the seeds and points of its finished results.

        A request that was stopped binds nothing, though its checkpoints are used where they suit.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:
                if hosts.is_first():
                    stack.enter_context(filelock.FileLock(self.path / _LOCK, blocking=False))
            except filelock.Timeout:
                raise checks.InputError(f"another sweep is still running in {self.path}") from None
            if (old := self.record()) is not None:
                self.check_can_grow(plan, record)
                if "finished" in old:
                    _extend(old["finished"], plan)
                    record = record | {"finished": old["finished"]}
                plan.place(began_on=old["backend"].split()[0])
            new = records.joined(old or {}, record, plan)
            plan.numbers = np.array(new["numbers"])
            check_size(plan.runs, len(plan.budget.positions), plan.point)
            new |= {
                "backend": str(plan.workers),
                "seeds": plan.seeds.tolist(),
                "marks": plan.budget.positions.tolist() if plan.budget.axis == "step" else [],
            }
            if hosts.is_first() and new != old:
                self._write_record(new)
            yield

    def waves(self) -> list[Checkpoints]:
        """The waves that earlier sweeps saved."""
        return Checkpoints.all_in(self.path / _CHECKPOINTS, self._finished_at())

    def new_wave(self, settings: np.ndarray, seeds: np.ndarray) -> Checkpoints:
        """The place for the checkpoints of some runs."""
        return Checkpoints.create(self.path / _CHECKPOINTS, self._finished_at(), settings, seeds)

    def write_results(self, results: xr.Dataset) -> None:
        """Replace `results.nc`, and only then record the request as finished."""
        if hosts.is_first():
            checked = {
                name: {"fletcher32": True}
                for name, x in results.variables.items()
                if x.dtype.kind in "biuf"
            }
            # HDF5 does not survive a full disk, so it writes to memory and Python writes the file.
            with files.replacing(self.path / _RESULTS) as file:
                file.write(results.to_netcdf(engine="h5netcdf", encoding=checked))
            record = self.record() or {}
            self._write_record(record | {"finished": {name: record[name] for name in _REQUEST}})

    def _finished_at(self) -> int:
        return (self.record() or {}).get("finished", {}).get("length", 0)

    def _write_record(self, record: dict[str, Any]) -> None:
        files.write_text(self.path / _RECORD, json.dumps(record, indent=1))

    def _refuse(self, reasons: list[str]) -> None:
        if reasons:
            raise checks.InputError(
                f"{self.path} holds a different experiment, so use another folder: {'; '.join(reasons)}"
            )


def _extend(done: dict[str, Any], plan: Plan) -> None:
    plan.seeds = np.concatenate([done["seeds"], plan.seeds[~np.isin(plan.seeds, done["seeds"])]])
    if plan.budget.axis == "step":
        later = plan.budget.positions[plan.budget.positions > done["length"]]
        plan.budget = dataclasses.replace(
            plan.budget, positions=np.concatenate([done["marks"], later])
        )


def _some_settings(results: xr.Dataset, places: list[int], plan: Plan) -> xr.Dataset:
    """The settings at some places in the grid of `results`, laid out as the grid of `plan`."""
    dims, grid = results.diverged.dims[:-1], plan.grid
    shape = [len(axis) for axis in grid.coordinates.values()]
    indices = np.unravel_index(places, results.diverged.shape[:-1])
    bare = results.drop_vars([n for n, x in results.coords.items() if set(x.dims) & set(dims)])
    bare = bare.rename({dim: f"{dim}/" for dim in dims})
    chosen = {
        f"{dim}/": xr.Variable(list(grid.coordinates), index.reshape(shape))
        for dim, index in zip(dims, indices, strict=True)
    }
    columns = {name: (SETTING, column) for name, column in grid.columns.items()}
    return (
        bare.isel(chosen)
        .assign_coords(grid.coordinates | columns)
        .assign_attrs(config=plan.attrs()["config"])
    )


def refuse_other_files(path: Path, mark: str, *harmless: str) -> None:
    """Refuse a path to save in, unless it is new or empty, or has the file that marks it as ours."""
    if path.is_file():
        raise checks.InputError(f"{path} is a file; out must be a folder")
    names = {each.name for each in path.glob("*")} - {mark + files.PARTIAL, *harmless}
    if names and mark not in names:
        some = ", ".join(sorted(names)[:3])
        raise checks.InputError(f"{path} holds other files ({some}); use a new or empty folder")


def no_results(path: Path) -> checks.InputError:
    """The error for a folder without them."""
    if (path / STUDY).exists():
        return checks.InputError(
            f"{path} holds a study, which fa.load_study opens; each of its sweeps has a folder inside"
        )
    hint = " yet; run its sweep again to finish it, or load it with partial=True"
    return checks.InputError(f"{path} has no results" + (hint if (path / _RECORD).exists() else ""))


def read_results(path: Path) -> xr.Dataset:
    """The Dataset in a folder, or in a netCDF file."""
    file = path / _RESULTS if path.is_dir() else path
    if not file.exists():
        raise no_results(path)
    try:
        results = xr.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        hint = "; if it is a sweep's, running that again rebuilds it from the checkpoints"
        raise checks.InputError(
            f"{file} is damaged or is not a netCDF file ({error}){hint}"
        ) from None
    check_format(file, results.attrs.get("jaxrl_fa_format"))
    return results


def check_format(path: Path, version: Any) -> None:
    """Refuse what this release cannot read."""
    if version is None:
        raise checks.InputError(f"{path} was not written by jaxrl_fa")
    if version > FORMAT:
        raise checks.InputError(f"{path} has format {version}, which needs a newer jaxrl_fa")

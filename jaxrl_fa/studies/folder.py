"""A study's folder: a sweep's folder for each learner and environment, and a list of them."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrl_fa import _files as files
from jaxrl_fa._config import checks
from jaxrl_fa.analysis.settings import Values, as_rows, values_of
from jaxrl_fa.analysis.study import Scoring, Study
from jaxrl_fa.runner.planning import hosts
from jaxrl_fa.runner.planning.plan import FORMAT
from jaxrl_fa.runner.storage.folder import STUDY, check_format, read_results, refuse_other_files

Key = tuple[str, str]


class StudyFolder:
    """Every path in it follows from labels, so that its list cannot lead anywhere else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def of_sweep(self, key: Key) -> Path:
        """The folder of one learner on one environment."""
        return self.path / _file_name(key[0]) / _file_name(key[1])

    def of_rerun(self, key: Key, setting: Values) -> Path:
        """The folder of one of its settings on fresh seeds."""
        sweep = self.of_sweep(key)
        return sweep.with_name(f"{sweep.name}.fresh-{_hash(json.dumps(setting, sort_keys=True))}")

    def refuse_other_files(self) -> None:
        """A study goes in a folder of its own."""
        refuse_other_files(self.path, STUDY)

    def begin(self) -> None:
        """Until `finish`, the sweeps in it need not go together."""
        self._write({"finished": False})

    def finish(self, study: Study) -> None:
        """List what `load_study` is to open."""

        def entry(key: Key, results: xr.Dataset) -> dict[str, Any]:
            return {"key": key, "seeds": results.seed.values.tolist()}

        reruns = [
            entry(key, rerun) | {"setting": values_of(as_rows(rerun))[0]}
            for key, each in study.reruns.items()
            for rerun in each
        ]
        sweeps = [entry(key, results) for key, results in study.items()]
        self._write(
            {
                "finished": True,
                "sweeps": sweeps,
                "reruns": reruns,
                "scoring": study.scoring._asdict(),
            }
        )

    def _write(self, content: Mapping[str, Any]) -> None:
        path, text = self.path / STUDY, json.dumps({"jaxrl_fa_format": FORMAT, **content}, indent=1)
        if hosts.is_first() and not (path.exists() and path.read_bytes() == text.encode()):
            self.path.mkdir(parents=True, exist_ok=True)
            files.write_text(path, text)


def load_study(path: str | os.PathLike[str]) -> Study:
    """The results in a study's folder.

    Args:
        path: the `out` of `fa.study`.

    Returns:
        What `fa.study` returned.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> _ = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, steps=20, out="runs/study")
        >>> fa.load_study("runs/study")
        <Study of ['SARSA'] on ['PuddleWorld']>
    """
    folder = StudyFolder(path)
    if not (file := folder.path / STUDY).exists():
        raise checks.InputError(f"{folder.path} holds no study")

    def read(path: Path, seeds: Sequence[int]) -> xr.Dataset:
        return read_results(path).sel(seed=seeds)

    try:
        content = json.loads(file.read_text(encoding="utf-8"))
        check_format(file, content["jaxrl_fa_format"])
        if not content["finished"]:
            raise checks.InputError(
                f"the study in {folder.path} was stopped; run it again to finish it"
            )
        sweeps = {
            (*x["key"],): read(folder.of_sweep(x["key"]), x["seeds"]) for x in content["sweeps"]
        }
        reruns: dict[Key, list[xr.Dataset]] = {}
        for x in content["reruns"]:
            rerun = read(folder.of_rerun(x["key"], x["setting"]), x["seeds"])
            reruns.setdefault((*x["key"],), []).append(rerun)
        return Study(sweeps, reruns, Scoring(**content["scoring"]))
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise checks.InputError(f"{file} is damaged; running the study again rebuilds it") from None


def _file_name(label: str) -> str:
    """The label itself if any system can take it, and otherwise something like it that is unique."""
    plain = re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[:60]
    return label if plain == label and label else f"{plain}-{_hash(label)}".lstrip("-")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]

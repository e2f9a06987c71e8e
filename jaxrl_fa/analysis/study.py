"""The results of several learners on several environments."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import xarray as xr

from jaxrl_fa._config import checks

Sweeps: TypeAlias = Mapping[tuple[str, str], xr.Dataset]
"""A `Study`, or a dict like it: the results of a sweep for each pair of a learner and an environment."""


class Scoring(NamedTuple):
    """What makes one run better than another, and how to compare scores between tasks."""

    variable: str | None = None
    last: float = 1.0
    minimize: bool | None = None
    bounds: Mapping[str, Sequence[float]] | None = None


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Study(Mapping[tuple[str, str], xr.Dataset]):
    """What `fa.study` returns. `study[learner, env]` is the Dataset of that sweep.

    Attributes:
        sweeps: those Datasets.
        reruns: for each pair, the sweep of each winning setting on fresh seeds.
        scoring: what the winners were chosen by, which `fa.analysis` takes as its default.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, steps=20)
        >>> study.learners, study.envs, study["SARSA", "PuddleWorld"].sizes["seed"]
        (['SARSA'], ['PuddleWorld'], 2)
    """

    sweeps: Sweeps
    reruns: Mapping[tuple[str, str], Sequence[xr.Dataset]] = dataclasses.field(default_factory=dict)
    scoring: Scoring = dataclasses.field(default_factory=Scoring)

    @property
    def learners(self) -> list[str]:
        """Their labels."""
        return list(dict.fromkeys(learner for learner, _ in self))

    @property
    def envs(self) -> list[str]:
        """Their labels."""
        return list(dict.fromkeys(env for _, env in self))

    def __getitem__(self, key: tuple[str, str]) -> xr.Dataset:
        if key not in self.sweeps:
            raise KeyError(f"{key!r} is not one of {self.learners} with one of {self.envs}")
        return self.sweeps[key]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.sweeps)

    def __len__(self) -> int:
        return len(self.sweeps)

    def __repr__(self) -> str:
        return f"<Study of {self.learners} on {self.envs}>"


def as_study(sweeps: Sweeps, **scoring: object) -> Study:
    """A study, scored as it was unless some fields of `Scoring` are given."""
    is_keyed = isinstance(sweeps, Mapping) and all(
        isinstance(k, tuple) and len(k) == 2 for k in sweeps
    )
    if not (is_keyed and sweeps and all(isinstance(x, xr.Dataset) for x in sweeps.values())):
        raise checks.InputError(
            "give a study, or a dict from pairs of a learner's and an environment's labels to results"
        )
    study = sweeps if isinstance(sweeps, Study) else Study(sweeps)
    given = {name: value for name, value in scoring.items() if value is not None}
    if given.get("variable", study.scoring.variable) != study.scoring.variable:
        given = {"minimize": None, "bounds": None} | given
    return dataclasses.replace(study, scoring=study.scoring._replace(**given))  # type: ignore[arg-type]

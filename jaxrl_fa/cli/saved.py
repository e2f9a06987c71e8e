"""The flags that pick an agent from a folder. They import nothing heavy, so `--help` is quick."""

import dataclasses
from pathlib import Path
from typing import Annotated

import tyro

Pairs = Annotated[
    tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]],
    tyro.conf.arg(metavar="NAME=X [...]", help_behavior_hint=""),
]


@dataclasses.dataclass(frozen=True)
class Saved:
    """An agent in a folder.

    Attributes:
        folder: A folder that `train --out` or `fa.sweep(out=...)` filled.
        setting: The value of each field of its grid, such as lam=0.9; by default, the best.
        env: The environment, if it is your own or another one: a name, or module:function.
        env_option: Changes to the environment, such as gravity=1.6.
        learner: If it is your own, as module:name.
        config: If it has parts of your own, a function of the environment as module:function.
    """

    folder: tyro.conf.Positional[Path]
    setting: Pairs = ()
    env: str | None = None
    env_option: Pairs = ()
    learner: str | None = None
    config: str | None = None

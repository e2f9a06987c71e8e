"""Opening what a sweep saved. Nothing is unpickled."""

import os
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.fields import describe
from jaxrl_fa.runner.planning.plan import rows_of
from jaxrl_fa.runner.storage import blueprints, folder, probes, records, settings
from jaxrl_fa.runner.storage.saved import SavedRuns, is_same_label
from jaxrl_fa.runner.storage.table import Table


def load(path: str | os.PathLike[str], *, partial: bool = False) -> xr.Dataset:
    """The results in a sweep's folder, or in its `results.nc`.

    Args:
        path: the `out` of a sweep, or its `results.nc`.
        partial: read the folder's checkpoints instead, to see how far a stopped or running sweep
            has got. Points that a run has not reached are NaN.

    Returns:
        The Dataset that `fa.sweep` returned, with every seed that the folder has finished.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=8, episodes=3, out="runs/a")
        >>> fa.load("runs/a").equals(results)
        True
    """
    if partial:
        return _from_checkpoints(SavedRuns(path))
    return folder.read_results(folder.Folder(path).path)


def load_state(
    path: str | os.PathLike[str], learner: Learner[C, S], config: C, env: EnvLike, *, seed: int = 0
) -> S:
    """The learner's state at the end of one run, ready to evaluate or train further.

    It goes with what `fa.load` gives. If the run has no results yet, it is the newest checkpoint.

    Args:
        path: the `out` of a sweep.
        learner: the sweep's learner.
        config: that run's config; for a grid, with the run's setting put in. A checkpoint holds
            only arrays, so the code comes from here.
        env: the sweep's environment; for a grid over its options, with the run's put in.
        seed: that run's seed.

    Returns:
        A state such as `fa.train` gives.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = sarsa_lambda.Config(fa.Linear(fa.features.Identity()))
        >>> results = fa.sweep(sarsa_lambda, config, "CartPole-v1", seeds=8, episodes=3, out="runs/b")
        >>> state = fa.load_state("runs/b", sarsa_lambda, config, "CartPole-v1", seed=5)
        >>> int(state.step) == int(results.episode_length.sel(seed=5).sum())
        True
    """
    saved, env = SavedRuns(path), envs.make(env)
    return saved.state(learner, config, env, _find_setting(saved, learner, config, env), seed)


def _find_setting(saved: SavedRuns, learner: Learner[C, S], config: C, env: envs.Env) -> int:
    record = saved.record
    if (protocols.name_of(learner), env.name) != (record["learner"], record["env"]):
        raise checks.InputError(f"{saved.path} holds {record['learner']} on {record['env']}")
    numbers = settings.find(record, config)
    if len(numbers) > 1:
        numbers = [n for n in numbers if _has_options(env, record, n)]
    numbers = numbers and saved.suited(numbers, probes.probe(learner, config, env))
    numbers = [n for n in numbers if n in saved.labels] or numbers
    if len(numbers) != 1:
        found = records.differences("config", record["config"], describe(config))
        raise checks.InputError(
            f"{len(numbers)} settings in {saved.path} have this config and environment; its grid is "
            + "; ".join([saved.describe_grid(), *found])
        )
    return numbers[0]


def _has_options(env: envs.Env, record: dict[str, Any], number: int) -> bool:
    options = record["env_options"][number] if "env_options" in record else {}
    own = {**(env.made_from.options if env.made_from else {}), **env.protocol}
    return all(is_same_label(x, blueprints.of(own.get(name))) for name, x in options.items())


def _from_checkpoints(source: SavedRuns) -> xr.Dataset:
    record, table = source.record, None
    seeds, axis = np.array(record["seeds"]), record["axis"]
    positions = np.array(record["marks"]) if axis == "step" else np.arange(record["length"]) + 1
    grid, columns = (
        {k: np.array(x) for k, x in record.get(key, ())} for key in ("grid", "columns")
    )
    budget, numbers = (
        Budget(axis, positions, record["step_limit"]),
        np.array(records.numbers_in(record)),
    )
    for saved in source.folder.waves():
        rows = rows_of(numbers, seeds, saved.members())
        if rows is not None and (arrays := saved.load(("status.", "values."), budget)) is not None:
            if table is None:
                point = {name: arrays[f"values.{name}"][0, 0] for name in record["variables"]}
                table = Table({**grid, "seed": seeds, axis: positions}, point, columns)
            table.restore(rows, arrays)
    if table is None:
        raise checks.InputError(f"{source.path} has no checkpoint yet")
    return table.dataset(records.attrs_of(record))

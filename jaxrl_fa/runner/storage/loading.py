"""Opening what a sweep saved. Nothing is unpickled."""

import os
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import EnvLike
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.loop import batches
from jaxrl_fa.runner.loop.learners import first_state
from jaxrl_fa.runner.loop.program import as_number
from jaxrl_fa.runner.planning.budget import Budget
from jaxrl_fa.runner.planning.grid import describe
from jaxrl_fa.runner.planning.plan import rows_of
from jaxrl_fa.runner.storage import checkpoints, folder, probes, records, settings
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
    source = folder.Folder(path)
    return _from_checkpoints(source) if partial else folder.read_results(source.path)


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
        env: the sweep's environment.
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
    source = folder.Folder(path)
    record = _saved_record(source)
    env, key = envs.make(env), jax.random.key(0)
    setting = _find_setting(source, record, learner, config, env)
    like = jax.eval_shape(
        lambda: first_state(batches.online(learner, env), config, env, key, env.reset(key)[1])
    )
    # The setting matched, so a number that its config has gained since then is at its default.
    names = checkpoints.leaf_names(config, "run.state.config")
    given = dict(zip(names, map(as_number, jax.tree.leaves(config)), strict=True))

    seed = checks.whole("seed", seed, most=2**32 - 1)
    saved = _saved_state(source, record, setting, seed)
    return batches.unwrap(_restore(like, given | saved))


def _find_setting(
    source: folder.Folder, record: dict[str, Any], learner: Learner[C, S], config: C, env: envs.Env
) -> int:
    if (protocols.name_of(learner), env.name) != (record["learner"], record["env"]):
        raise checks.InputError(f"{source.path} holds {record['learner']} on {record['env']}")
    named = settings.find(record, config)
    numbers = named and probes.matching(record, named, probes.probe(learner, config, env))
    if named and not numbers:
        raise checks.InputError(
            f"this config's approximator gives other values than the one saved in {source.path}, "
            "so the saved weights do not suit it; a function or module in it has been redefined, "
            "or the environment's observations or actions differ"
        )
    if len(numbers) != 1:
        found = records.differences("config", record["config"], describe(config))
        raise checks.InputError(
            f"{len(numbers)} settings in {source.path} have this config; its grid is "
            f"{dict(record['grid'])}" + "".join(f"; {difference}" for difference in found)
        )
    return numbers[0]


def _saved_state(
    source: folder.Folder, record: dict[str, Any], setting: int, seed: int
) -> dict[str, np.ndarray]:
    places = [
        (wave, index)
        for wave in source.waves()
        for index in np.flatnonzero(np.equal(wave.members().T, (setting, seed)).all(1))
    ]
    if seed in record.get("finished", {}).get("seeds", ()):
        final = [(done, index) for wave, index in places if (done := wave.of_results())]
        latest_first = sorted(final, key=lambda place: -place[0].done_at)
        found = ((done.read("run.state"), index) for done, index in latest_first)
    else:
        found = ((arrays, index) for wave, index in places if (arrays := wave.load("run.state")))
    for arrays, index in found:
        return {name: x[index] for name, x in arrays.items()}
    raise checks.InputError(f"{source.path} has no checkpoint of seed {seed}")


def _saved_record(source: folder.Folder) -> dict[str, Any]:
    if (record := source.record()) is None:
        raise checks.InputError(f"{source.path} holds no experiment")
    return record


def _from_checkpoints(source: folder.Folder) -> xr.Dataset:
    record, table = _saved_record(source), None
    seeds, axis = np.array(record["seeds"]), record["axis"]
    positions = np.array(record["marks"]) if axis == "step" else np.arange(record["length"]) + 1
    grid = {name: np.array(values) for name, values in record["grid"]}
    budget = Budget(axis, positions, record["step_limit"])
    for saved in source.waves():
        is_asked_for = np.isin(saved.members()[1], seeds).all()
        if is_asked_for and (arrays := saved.load(("status.", "values."), budget)) is not None:
            if table is None:
                point = {name: arrays[f"values.{name}"][0, 0] for name in record["variables"]}
                table = Table({**grid, "seed": seeds, axis: positions}, point)
            table.restore(rows_of(seeds, *saved.members()), arrays)
    if table is None:
        raise checks.InputError(f"{source.path} has no checkpoint yet")
    return table.dataset(records.attrs_of(record))


def _restore(like: Any, arrays: dict[str, Any]) -> Any:
    def leaf(name: str, wanted: Any) -> jax.Array:
        found = checkpoints.from_host(arrays[name], wanted) if name in arrays else None
        if found is None or found.shape != wanted.shape:
            raise checks.InputError(f"the saved {name} does not fit this learner and environment")
        return found

    leaves = map(leaf, checkpoints.leaf_names(like, "run.state"), jax.tree.leaves(like))
    return jax.tree.unflatten(jax.tree.structure(like), leaves)

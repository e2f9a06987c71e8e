"""Opening what a sweep saved. Nothing is unpickled."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrl_fa import checks, envs
from jaxrl_fa.runner import batches, checkpoints, folder, records
from jaxrl_fa.runner.grid import describe
from jaxrl_fa.runner.learners import first_state, learner_name


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """The results in a sweep's folder, or in its `results.nc`."""
    return folder.read_results(Path(path).expanduser())


def load_state(
    path: str | os.PathLike[str], learner: Any, config: Any, env: Any, *, seed: int = 0
) -> Any:
    """The learner's state from the newest checkpoint of one run, ready to evaluate or train further.

    Args:
        config: that run's config; for a grid, with the run's setting put in. A checkpoint holds
            only arrays, so the code comes from here.
    """
    source = folder.Folder(path)
    if (record := source.record()) is None:
        raise checks.InputError(f"{source.path} holds no experiment")
    settings = np.flatnonzero(np.array(record["settings"]) == records.config_hash(config))
    if len(settings) != 1:
        found = records.differences("config", record["config"], describe(config))
        raise checks.InputError(
            f"{len(settings)} settings in {source.path} have this config; its grid is "
            f"{dict(record['grid'])}" + "".join(f"; {difference}" for difference in found)
        )
    env, key = envs.make(env), jax.random.key(0)
    if (learner_name(learner), env.name) != (record["learner"], record["env"]):
        raise checks.InputError(f"{source.path} holds {record['learner']} on {record['env']}")
    like = jax.eval_shape(
        lambda: first_state(batches.online(learner), config, env, key, env.reset(key)[1])
    )

    seed = checks.whole("seed", seed, most=2**32 - 1)
    for saved in source.waves():
        its_settings, its_seeds = saved.members()
        for index in np.flatnonzero((its_settings == settings[0]) & (its_seeds == seed)).tolist():
            if (arrays := saved.load("run.state")) is not None:
                return batches.unwrap(_restore(like, arrays, index))
    raise checks.InputError(f"{source.path} has no checkpoint of seed {seed}")


def _restore(like: Any, arrays: dict[str, np.ndarray], index: int) -> Any:
    def leaf(name: str, wanted: Any) -> jax.Array:
        found = checkpoints.from_host(arrays[name][index], wanted) if name in arrays else None
        if found is None or found.shape != wanted.shape:
            raise checks.InputError(f"the saved {name} does not fit this learner and environment")
        return found

    leaves = map(leaf, checkpoints.leaf_names(like, "run.state"), jax.tree.leaves(like))
    return jax.tree.unflatten(jax.tree.structure(like), leaves)

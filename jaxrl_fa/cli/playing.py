"""`jaxrl-fa evaluate` and `jaxrl-fa watch`."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxrl_fa as fa
from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels, selection
from jaxrl_fa.analysis.settings import as_rows, values_of
from jaxrl_fa.cli import configs, options
from jaxrl_fa.cli.saved import Saved
from jaxrl_fa.envs.varying import remade
from jaxrl_fa.runner.planning.grid import ENV
from jaxrl_fa.runner.storage.saved import SavedRuns, is_same_label


def evaluate(saved: Saved, seed: int | None, episodes: int, epsilon: float) -> None:
    """Print the greedy return of each seed's agent, and their mean."""
    agents = _agents(saved, seed)
    first = next(agents)
    returns = functools.partial(fa.evaluate, episodes=episodes, epsilon=epsilon)
    play = jax.jit(lambda state, key: returns(first.learner, state, first.env, key))
    print(f"Mean return over {episodes} episodes of {first.env.name}:")
    means = []
    for agent in (first, *agents):
        key = jax.random.fold_in(jax.random.key(agent.seed), 1)
        means.append(float(play(agent.state, key).mean()))
        if np.isnan(means[-1]):  # outside jit, a fault is named
            returns(agent.learner, agent.state, agent.env, key)
        print(f"  seed {agent.seed}: {means[-1]:.5g}")
    if len(means) > 1:
        estimate = labels.estimate(fa.analysis.confidence_interval(means))
        print(f"Over {len(means)} seeds, with its 95% interval: {estimate}")


def watch(saved: Saved, seed: int | None, out: Path | None, epsilon: float) -> None:
    """Save one episode as a GIF."""
    agent = next(_agents(saved, seed))
    out = out or saved.folder.expanduser() / f"seed-{agent.seed}.gif"
    score = fa.analysis.save_gif(agent.learner, agent.state, agent.env, out, epsilon=epsilon)
    print(f"Saved {out}, an episode with a return of {score:.5g}")


def _agents(saved: Saved, only_seed: int | None) -> Iterator[Any]:
    runs = SavedRuns(saved.folder)
    parts: dict[str, Any] = {}
    setting: dict[str, Any] = {
        name: values[-1] for name, values in options.pairs("--setting", saved.setting).items()
    }
    if len(runs.labels) > 1 and all(name.startswith(ENV) for name in setting):
        setting |= _best(saved.folder, setting)
    env_options = options.env_options(saved.env_option)
    if any(len(values) > 1 for values in env_options.values()):
        raise checks.InputError("give each --env-option one value here")
    changed = {name: values[0] for name, values in env_options.items()}
    if saved.env:
        parts["env"] = fa.envs.make(saved.env, **changed)
    if saved.learner:
        parts["learner"] = configs.learner(saved.learner)
    if saved.config:
        if not saved.env:
            raise checks.InputError("--config is a function of the environment, so give --env too")
        parts["config"] = configs.imported("config", saved.config)(parts["env"])
    for seed in runs.request["seeds"] if only_seed is None else [only_seed]:
        try:
            agent: Any = fa.load_agent(saved.folder, seed=seed, **parts, **setting)
        except checks.InputError as error:
            hint = re.sub(r"pass it as (\w+)=$", r"name it with --\1 MODULE:NAME", str(error))
            raise checks.InputError(hint) from None
        yield (
            dataclasses.replace(agent, env=remade(agent.env, changed))
            if changed and not saved.env
            else agent
        )


def _best(folder: Path, of_env: dict[str, Any]) -> dict[str, Any]:
    rows = as_rows(fa.load(folder))
    chosen = [
        i
        for i, values in enumerate(values_of(rows))
        if all(is_same_label(values.get(name), x) for name, x in of_env.items())
    ]
    try:
        best = fa.analysis.select(
            fa.analysis.scores(rows.isel(setting=chosen or slice(None)))
        ).setting
    except selection.Unranked as error:
        raise checks.InputError(f"give --setting, as none is known to be best: {error}") from None
    if best:
        print("At the best setting: " + ", ".join(f"{name}={x}" for name, x in best.items()))
    return best

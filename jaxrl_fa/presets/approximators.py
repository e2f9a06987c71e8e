"""An approximator for any environment."""

import itertools
from typing import Any

import jax
import numpy as np
from gymnax.environments import spaces

from jaxrl_fa import features, networks, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.approximators import ActionInput, Approximator, Linear, Masked, Neural
from jaxrl_fa.envs.base import Env
from jaxrl_fa.envs.games import game2048, tic_tac_toe
from jaxrl_fa.envs.tasks import textbook
from jaxrl_fa.learner import BatchConfig, LinearConfig

KINDS = ("table", "tiles", "fourier", "radial", "identity", "network")
DEEP = ("dqn", "pqn", "stream_q")
_LEAST_SQUARES = ("lstd", "lspi", "fitted_q")

_TEXTBOOK = {
    "RandomWalk1000": Linear(features.Aggregation(1000, 10)),
    "BoyanChain": Linear(textbook.BOYAN_FEATURES),
    "Baird": Linear(textbook.BAIRD_FEATURES, textbook.BAIRD_WEIGHTS),
}


def short_name(learner: Any) -> str:
    """The name of the built-in learner whose `Config` this one has or extends, or else ""."""
    for kind in learner.Config.__mro__:
        package, _, name = kind.__module__.rpartition(".")
        if package in ("jaxrl_fa.control", "jaxrl_fa.prediction"):
            return str(name)
    return ""


def example_obs(env: Env) -> Any:
    """The shape and type of an observation."""
    return jax.eval_shape(lambda: env.reset(jax.random.key(0))[1])


def build(learner: Any, env: Env, kind: str | None, candidates: int | None) -> Approximator:
    """An approximator of some kind, or of the kind that suits the learner and the environment."""
    is_control = protocols.is_controller(learner)
    if is_control and env.num_actions is None:
        return _with_candidates(learner, env, kind, candidates)
    if candidates is not None:
        raise checks.InputError("candidates are for control learners in a continuous action space")
    if is_control and env.name in ("TicTacToe", "2048"):
        game = tic_tac_toe if env.name == "TicTacToe" else game2048
        if (
            kind is not None
            or issubclass(learner.Config, BatchConfig)
            or short_name(learner) in DEEP
        ):
            return Masked(_plain(learner, env, kind, None), game.legal)
        return (
            tic_tac_toe.approximator()
            if env.name == "TicTacToe"
            else game2048.approximator(game2048.FOUR_TUPLES)
        )
    if kind is None and env.name in _TEXTBOOK:
        return _TEXTBOOK[env.name]
    return _plain(learner, env, kind, None)


def _with_candidates(learner: Any, env: Any, kind: str | None, count: int | None) -> Approximator:
    if count is None and short_name(learner) in DEEP:
        raise checks.InputError(
            f"{env.name} has a continuous action space, but {short_name(learner)} needs discrete "
            "actions; say how many candidates to choose among, as in --candidates 5"
        )
    space = env.action_space
    low, high = (
        np.broadcast_to(side, space.shape).ravel().astype(float) for side in (space.low, space.high)
    )
    count = checks.whole(
        "candidates", 3 if count is None else count, least=2, most=int(1024 ** (1 / len(low)))
    )
    sides = list(np.linspace(low, high, count).T)
    if np.issubdtype(space.dtype, np.integer):
        sides = [np.unique(side.round()) for side in sides]
    actions = list(itertools.product(*sides))
    return ActionInput(_plain(learner, env, kind, (low, high)), np.array(actions))


def _plain(learner: Any, env: Env, kind: str | None, action_bounds: Any) -> Approximator:
    kind = (
        _suitable_kind(learner, env)
        if kind is None
        else checks.one_of(*KINDS)("approximator", kind)
    )
    if kind == "network":
        return _network(short_name(learner), env)
    if kind == "identity":
        return Linear(features.Identity())
    if (states := _count_states(env)) is not None and kind == "table":
        return Linear(features.OneHot(states))
    if kind == "table":
        raise checks.InputError(f"{env.name} has no numbered states to make a table of")

    low, high = ([0], [states - 1]) if states else (env.low, env.high)
    if action_bounds is not None:
        low, high = [*low, *action_bounds[0]], [*high, *action_bounds[1]]
    if kind == "tiles":
        if len(low) > 4:
            return Linear(features.TileCoding(low, high, tiles=4, hash_size=4096))
        return Linear(features.TileCoding(low, high, tiles=8 if len(low) <= 2 else 4))
    per_side = int(np.clip(100 ** (1 / len(low)), 2, 6))
    if kind == "fourier":
        return Linear(features.Fourier(low, high, order=per_side - 1, scaled=True))
    return Linear(features.RadialBasis(low, high, centres=per_side, normalised=True))


def _suitable_kind(learner: Any, env: Env) -> str:
    if _count_states(env) is not None:
        return "table"
    if short_name(learner) in DEEP:
        return "network"
    size = sum(leaf.size for leaf in jax.tree.leaves(example_obs(env)))
    widths = np.zeros(0) if size > 6 or env.bounds is None else np.subtract(env.high, env.low)
    if len(widths) == size and ((widths > 0) & np.isfinite(widths)).all():
        return "radial" if short_name(learner) in _LEAST_SQUARES else "tiles"
    is_linear = issubclass(learner.Config, LinearConfig) or env.name.endswith("MinAtar")
    return "identity" if is_linear else "network"


def _count_states(env: Any) -> int | None:
    if not hasattr(env, "gymnax") or getattr(example_obs(env), "size", None) != 1:
        return None  # a wrapper may have encoded the number, and still forward the space
    space = env.gymnax.observation_space(env.params)
    return int(space.n) if isinstance(space, spaces.Discrete) else None


def _network(name: str, env: Env) -> Neural:
    is_minatar = env.name.endswith("MinAtar")
    if env.name.startswith("ALE/"):
        if name == "stream_q":
            return Neural(networks.StreamingAtari(), head_init=networks.sparse_init)
        return Neural(networks.Nature(layer_norm=name == "pqn"))
    if name == "stream_q":
        torso = networks.Streaming((128,), filters=16) if is_minatar else networks.Streaming()
        return Neural(torso, head_init=networks.sparse_init)
    return Neural((networks.MinAtar if is_minatar else networks.MLP)(layer_norm=name == "pqn"))

"""An approximator for any environment."""

import itertools
from typing import Any

import jax
import numpy as np

from jaxrl_fa import features, networks, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.approximators import ActionInput, Approximator, Linear, Masked, Neural
from jaxrl_fa.envs.base import Env
from jaxrl_fa.learner import BatchConfig, LinearConfig
from jaxrl_fa.networks.mixed import Ranges
from jaxrl_fa.presets import encoding, environments, learners
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.transition import Obs, without_mask

KINDS = ("table", "tiles", "fourier", "radial", "identity", "encoded", "network")


def example_obs(env: Env) -> Obs:
    """The shape and type of what an approximator sees."""
    return without_mask(jax.eval_shape(lambda: env.reset(jax.random.key(0))[1]))


def build(
    learner: Learner[C, S], env: Env, kind: str | None, candidates: int | None
) -> Approximator:
    """An approximator of some kind, or of the kind that suits the learner and the environment."""
    is_control = protocols.is_controller(learner)
    if is_control and env.num_actions is None:
        return _with_candidates(learner, env, kind, candidates)
    if candidates is not None:
        raise checks.InputError("candidates are for control learners in a continuous action space")
    known = environments.preset_of(env.name)
    if is_control and known.game is not None:
        is_batch = issubclass(learners.config_class(learner), BatchConfig)
        if kind is not None or is_batch or learners.preset_of(learner).is_deep:
            return Masked(_plain(learner, env, kind, None), known.game.legal)
        return known.game.afterstates()
    if kind is None and known.approximator is not None:
        return known.approximator
    return _plain(learner, env, kind, None)


def _with_candidates(
    learner: Learner[C, S], env: Any, kind: str | None, count: int | None
) -> Approximator:
    if count is None and learners.preset_of(learner).is_deep:
        raise checks.InputError(
            f"{env.name} has a continuous action space, but {learners.lineage(learner)[0]} needs "
            "discrete actions; say how many candidates to choose among, as in --candidates 5"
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


def _plain(
    learner: Learner[C, S],
    env: Env,
    kind: str | None,
    action_bounds: tuple[np.ndarray, np.ndarray] | None,
) -> Approximator:
    kind = (
        _suitable_kind(learner, env)
        if kind is None
        else checks.one_of(*KINDS)("approximator", kind)
    )
    if kind == "network":
        return _network(learner, env)
    if kind == "encoded":
        if action_bounds is not None:
            raise checks.InputError('the approximator "encoded" needs discrete actions')
        return Linear(encoding.Encoded(_ranges(env)))
    if kind == "identity":
        return Linear(features.Identity())
    if (states := env.num_states) is not None and kind == "table":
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


def _network(learner: Learner[C, S], env: Env) -> Approximator:
    usual = environments.preset_of(env.name).network
    network = environments.look_up(learners.preset_of(learner).networks, env.name, usual)
    if not isinstance(network, Neural):
        return network
    module = network.module
    has_picture = any(
        x.ndim == 3 and x.dtype == np.uint8 for x in jax.tree.leaves(example_obs(env))
    )
    if isinstance(module, networks.MLP) and has_picture:
        module = networks.Mixed(layer_norm=module.layer_norm)
    if isinstance(module, networks.Mixed):
        module = module.clone(ranges=_ranges(env))
    return network.replace(module=module)


def _ranges(env: Env) -> Ranges:
    return encoding.ranges_of(env, example_obs(env), environments.preset_of(env.name).unused)


def _suitable_kind(learner: Learner[C, S], env: Env) -> str:
    if env.num_states is not None:
        return "table"
    if learners.preset_of(learner).is_deep:
        return "network"
    size = sum(leaf.size for leaf in jax.tree.leaves(example_obs(env)))
    widths = np.zeros(0) if size > 6 or env.bounds is None else np.subtract(env.high, env.low)
    is_box = len(widths) == size and ((widths > 0) & np.isfinite(widths)).all()
    if is_box and isinstance(example_obs(env), jax.ShapeDtypeStruct):
        return learners.preset_of(learner).coding
    only_linear = issubclass(learners.config_class(learner), LinearConfig)
    known = environments.preset_of(env.name)
    return known.linear_kind if only_linear or known.has_linear_observations else "network"

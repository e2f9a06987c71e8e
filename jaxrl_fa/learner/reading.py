"""Casting and checking the transitions that learners are given."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa._config import checks
from jaxrl_fa.learner.config import BufferConfig, Config
from jaxrl_fa.transition import Obs, Transition, as_arrays

NO_LEGAL_ACTION = "a state that is not terminal has no legal action"
NO_CHOICE = "the exploration's probabilities are negative or NaN, or are 0 for every legal action"
BAD_PROBABILITY = "the probability of an action that was taken is not above 0 and at most 1"


def read(config: Any, transition: Transition) -> Transition:
    """The transition as arrays, less the fields that the learner does not use."""
    for name in config.needs:
        if getattr(transition, name) is None:
            raise checks.InputError(f"this learner needs Transition.{name}, which is missing")
    for name in config.refuses:
        if getattr(transition, name) is not None:
            raise checks.InputError(f"this learner cannot honour Transition.{name}; leave it out")
    if not isinstance(transition.extras, Mapping | None):
        raise checks.InputError("Transition.extras must be a dict from names to arrays")
    reward = jnp.asarray(transition.reward, float)
    has_ratio = transition.ratio is not None and "action" not in config.needs
    actions: dict[str, Any] = {
        name: _as_action(config, getattr(transition, name), reward.shape)
        for name in ("action", "next_action")
        if name in config.needs
    }
    return Transition(
        obs=as_arrays(transition.obs),
        reward=reward,
        next_obs=as_arrays(transition.next_obs),
        terminated=jnp.asarray(transition.terminated, bool),
        truncated=jnp.asarray(transition.truncated, bool),
        ratio=jnp.asarray(transition.ratio, float) if has_ratio else jnp.ones_like(reward),
        discount=None if transition.discount is None else jnp.asarray(transition.discount, float),
        extras=as_arrays(dict(transition.extras)) if transition.extras else None,
        **actions,
    )


def with_clipped_reward(config: Any, t: Transition) -> Transition:
    """The transition with its reward cut to [-1, 1], if the config has `clip_rewards` on."""
    return t.replace(reward=jnp.clip(t.reward, -1, 1)) if config.clip_rewards else t


def with_kept_extras(config: Any, t: Transition) -> Transition:
    """The transition less any extras that the config's buffer has no room for, and would refuse."""
    if not isinstance(config, BufferConfig) or not t.extras:
        return t
    kept = {extra[0] for extra in config.extras}
    return t.replace(extras={name: x for name, x in t.extras.items() if name in kept} or None)


def is_bad_probability(b: jax.Array) -> jax.Array:
    """Whether b(A|S) is one that no action which was taken can have."""
    return ~((b > 0) & (b <= 1))


def _as_action(config: Any, action: Any, batch: tuple[int, ...]) -> jax.Array:
    candidates = config.approximator.candidates
    if candidates is None:
        return jnp.asarray(action, jnp.int32)
    action, shape = jnp.asarray(action, float), (*batch, *candidates.shape[1:])
    return action.reshape(shape) if action.size == np.prod(shape) else action


def example(config: Config, obs: Obs) -> Transition:
    """A transition with the shapes and types of those that `read` gives, for building buffers.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> step = fa.learner.example(fa.learner.ControlConfig(table), obs=1)
        >>> int(step.obs), int(step.action), step.next_action
        (1, 0, None)
    """
    action = config.approximator.action(0)
    fields: dict[str, Any] = {"reward": 0, "terminated": False, "truncated": False, "ratio": 1}
    if getattr(config, "variable_discount", False):
        fields["discount"] = 1
    fields["extras"] = {x.name: np.zeros(x.shape, x.dtype) for x in getattr(config, "extras", ())}
    return read(
        config, Transition(obs=obs, next_obs=obs, action=action, next_action=action, **fields)
    )


def check_shapes(config: Any, transition: Transition, batch: tuple[int, ...]) -> None:
    """Refuse a transition, as `read` gives it, whose fields do not have the leading axes `batch`."""
    action_shape = np.shape(config.approximator.candidates)[1:]
    is_control = "action" in config.needs
    for name, field in vars(transition).items():
        for leaf in jax.tree.leaves(field):
            rest = action_shape if "action" in name else ()
            is_free = name in ("obs", "next_obs", "extras") or ("action" in name and not is_control)
            rest = leaf.shape[len(batch) :] if is_free else rest
            if leaf.shape != batch + rest:
                hint = "" if batch else "; use lax.scan for a trajectory and vmap for several runs"
                raise checks.InputError(
                    f"Transition.{name} has shape {leaf.shape}, where {batch + rest} is needed{hint}"
                )


def batch_of(shapes: tuple[tuple[int, ...], ...] | None, obs: Obs) -> tuple[int, ...]:
    """The axes that each leaf of `obs` has in front of those of one observation."""
    given = tuple(leaf.shape for leaf in jax.tree.leaves(obs))
    if not shapes or not given:
        return ()
    batch = given[0][: len(given[0]) - len(shapes[0])]
    return batch if given == tuple(batch + shape for shape in shapes) else ()


def not_finite(t: Transition) -> dict[str, jax.Array]:
    """Which fields of a transition, as `read` gives it, would put a NaN in the weights."""

    def has_nan(obs: Obs) -> jax.Array:
        found = [jnp.isnan(leaf).reshape(t.reward.size, -1).any(1) for leaf in jax.tree.leaves(obs)]
        return jnp.array(found).any(0)

    return {
        "Transition.reward is a NaN or an infinity": ~jnp.isfinite(t.reward),
        "Transition.ratio is a NaN or an infinity": ~jnp.isfinite(t.ratio),
        "Transition.obs has a NaN": has_nan(t.obs),
        "Transition.next_obs has a NaN": has_nan(t.next_obs) & ~t.terminated,
    }


def observation_faults(config: Any, obs: Obs) -> dict[str, jax.Array]:
    """What can keep a learner from acting or bootstrapping at `obs`, and whether it does."""
    legal = config.approximator.legal_actions(obs)
    return config.approximator.faults(obs) | (
        {} if legal is None else {NO_LEGAL_ACTION: ~legal.any()}
    )


def faults(config: Any, num_actions: int | None, transition: Transition) -> dict[str, jax.Array]:
    """What can make one transition unusable, in words, and whether it does."""
    t, approximator = read(config, transition), config.approximator

    def at(obs: Obs, name: str) -> dict[str, jax.Array]:
        found, action = observation_faults(config, obs), getattr(t, name)
        if action is None or num_actions is None:
            return found
        if approximator.candidates is None:
            unknown = jnp.clip(action, 0, num_actions - 1) != jnp.asarray(getattr(transition, name))
            fault = f"an action is out of range: it must be from 0 to {num_actions - 1}"
            has_own_exploration = getattr(config, "exploration", None) is not None
            found[f"{fault}; or {NO_CHOICE}" if has_own_exploration else fault] = unknown
        if (legal := approximator.legal_actions(obs)) is not None:
            illegal = (approximator.matches(action, num_actions) & ~legal).any()
            found["an illegal action was taken"] = illegal & legal.any()
        return found

    now, after = at(t.obs, "action"), at(t.next_obs, "next_action")
    found = {fault: now[fault] | (after.get(fault, False) & ~t.terminated) for fault in now}
    if t.discount is not None:
        found["Transition.discount must be from 0 to 1"] = ~((t.discount >= 0) & (t.discount <= 1))
    return found

"""Running a batch learner in the loop that is built for one transition at a time."""

import types
from typing import Any

import jax

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner as learners
from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.base import Env
from jaxrl_fa.replay import Ring
from jaxrl_fa.runner.loop.memory import observer_of
from jaxrl_fa.transition import Obs, Transition

_SHARED = "params", "exploration_state", "noise"


class Collecting(learners.State):
    """The weights, the data set being gathered, and the rest of the batch learner's state."""

    data: Ring
    learner: Any


def online(learner: Any, env: Env) -> Any:
    """`learner` if it takes single transitions; otherwise one that gathers data for it by turns.

    From a log it gathers the whole.
    """
    if not protocols.is_batch(learner):
        return learner
    if observer_of(learner):
        raise checks.InputError("a batch learner cannot have observe, since its data has no order")

    def init(config: Any, key: jax.Array, obs: Obs, num_actions: int) -> Collecting:
        inner = learner.init(config, key, obs, num_actions)
        size = env.rows if isinstance(env, Log) else config.transitions
        data = Ring.create(learners.example(config, obs), size)
        return Collecting(
            inner.config,
            inner.step,
            num_actions,
            inner.params,
            (),
            data,
            _rest_of(inner),
            obs_shapes=inner.obs_shapes,
            exploration_state=inner.exploration_state,
            noise=inner.noise,
        )

    @learners.update_rule
    def update(state: Collecting, transition: Transition) -> Collecting:
        data = state.data.add(transition)

        def iterate(inner: Any) -> Any:
            return xla.repeat(
                state.config.iterations, lambda _, s: learner.update(s, data.records), inner
            )

        full = data.size == data.capacity
        inner = xla.when(full, iterate, unwrap(state), period=data.capacity)
        return state.replace(params=inner.params, data=data.cleared(full), learner=_rest_of(inner))

    return types.SimpleNamespace(init=init, update=update, act=learner.act, predict=learner.predict)


def unwrap(state: Any) -> Any:
    """The state of the learner itself, given that of `online(learner)`."""
    if not isinstance(state, Collecting):
        return state
    shared = {name: getattr(state, name) for name in _SHARED}
    return state.learner.replace(step=state.step, **shared)


def _rest_of(inner: Any) -> Any:
    return inner.replace(**dict.fromkeys(_SHARED))

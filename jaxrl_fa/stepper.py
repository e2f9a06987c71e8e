"""A learner for a loop in Python, one step at a time."""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import check_stable
from jaxrl_fa._numerics import randomness
from jaxrl_fa._xla.bundles import Bundle
from jaxrl_fa.learner.interface import Flags, noting_faults
from jaxrl_fa.protocols import C, Controller, Learner, S
from jaxrl_fa.transition import Obs, Transition, for_jax


class _Held(NamedTuple):
    """What stays on the device: the learner's state, a stream of keys, and how many it has given."""

    state: Any
    stream: jax.Array | None
    keys_used: jax.Array


class Stepper(Generic[C, S]):
    """Holds a learner's state and changes it in place, for an environment that Python steps.

    It is the quickest way to call a learner step by step, because an `update` waits for the next
    call and is made together with it. That call raises the error for a transition that cannot be
    used, which is then dropped.

    Args:
        learner: a `fa.Learner`.
        state: the state to start from, which is copied.
        key: the source of randomness for `act`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> config = q_learning.Config(fa.Linear(fa.features.OneHot(1)), step_size=0.5, epsilon=0)
        >>> key = jax.random.key(0)
        >>> agent = fa.Stepper(q_learning, q_learning.init(config, key, 0, num_actions=2), key)
        >>> ends = dict(terminated=True, truncated=False)
        >>> agent.update(fa.Transition(obs=0, action=1, reward=4, next_obs=0, **ends))
        >>> agent.predict(0).tolist(), int(agent.act(0)), int(agent.state.step)
        ([0.0, 2.0], 1, 1)
    """

    def __init__(self, learner: Learner[C, S], state: S, key: jax.Array | None = None) -> None:
        stream = None if key is None else randomness.split(key)[1]
        first = Bundle.of(jax.tree.map(jnp.array, _Held(state, stream, jnp.uint32(0))))
        self._learner, self._has_key = learner, key is not None
        self._arrays = first.words, first.others
        self._bundled = functools.partial(Bundle, structure=first.structure, forms=first.forms)
        self._waiting: Bundle | None = None
        # A new function, so that no trace is reused from before a global changed.
        self._step = jax.jit(
            functools.partial(_step, learner, self._bundled), static_argnums=0, donate_argnums=1
        )

    @property
    def state(self) -> S:
        """A copy of the learner's state as it is now."""
        self._catch_up()
        return cast(S, jax.tree.map(jnp.copy, self._bundled(*self._arrays).opened().state))

    def act(self, obs: Obs) -> np.ndarray:
        """The learner's action, exploration included, or one for each of a batch."""
        if not protocols.is_controller(self._learner):
            raise checks.InputError("a prediction learner has values, but no actions")
        if not self._has_key:
            raise checks.InputError("to act it needs a key: fa.Stepper(learner, state, key)")
        return self._ask(_act, obs)

    def predict(self, obs: Obs) -> np.ndarray:
        """The value of an observation, or of each action there."""
        return self._ask(_predict, obs)

    def update(self, transition: Transition) -> None:
        """Learn from a transition."""
        self._catch_up()
        self._waiting = _bundle(transition)

    def _catch_up(self) -> None:
        if self._waiting is not None:
            self._ask(None, None)

    def _ask(self, question: "_Question | None", obs: Obs) -> np.ndarray:
        given, transition = question and _bundle(obs), self._waiting
        self._waiting = None
        try:
            self._arrays, report = self._step(question, self._arrays, transition, given)
        except Exception:
            if question is not None:  # if it was `obs` that could not be traced, still learn
                self._waiting = transition
                self._catch_up()
            raise
        answer, of_transition, of_obs = report.on_host().opened()
        if any(of_transition.found):
            of_transition.raise_any(transition and transition.opened())
        of_obs.raise_any(obs)
        return answer


_Question = Callable[[Any, _Held, Obs], tuple[_Held, jax.Array]]


def _step(
    learner: Any,
    bundled: Callable[..., Bundle],
    question: _Question | None,
    arrays: Any,
    transition: Bundle | None,
    obs: Bundle,
) -> tuple[Any, Bundle]:
    """Learn from the transition that waits, if there is one, and then answer the question."""
    held, answer, of_transition = bundled(*arrays).opened(), None, Flags.of({})
    if transition is not None:
        state, of_transition = _updated(learner, held.state, transition.opened())
        held = held._replace(state=state)
    with noting_faults() as faults:
        if question is not None:
            held, answer = question(learner, held, obs.opened())
    after = Bundle.of(held)
    return (after.words, after.others), Bundle.of((answer, of_transition, Flags.of(faults)))


def _updated(learner: Learner[C, S], state: S, transition: Transition) -> tuple[S, Flags]:
    with noting_faults() as faults:  # XLA drops all of this update but its faults
        check_stable("update", state, jax.tree.map(jnp.asarray, learner.update(state, transition)))
    flags = Flags.of(faults)
    return xla.only_if(
        ~flags.found.any(), lambda old: learner.update(old, transition), state
    ), flags


def _act(learner: Controller[C, S], held: _Held, obs: Obs) -> tuple[_Held, jax.Array]:
    assert held.stream is not None
    action = learner.act(held.state, randomness.nth_key(held.stream, held.keys_used), obs)
    return held._replace(keys_used=held.keys_used + 1), jnp.asarray(action)


def _predict(learner: Learner[C, S], held: _Held, obs: Obs) -> tuple[_Held, jax.Array]:
    return held, jnp.asarray(learner.predict(held.state, obs))


def _bundle(tree: Any) -> Bundle:
    """A copy, since an environment may write into its arrays again."""
    leaves, structure = jax.tree.flatten(tree)
    arrays = list(map(np.asarray, leaves))
    for array in arrays:
        if array.dtype.kind in "iu" and (array.ndim or abs(array.item()) > checks.MAX_COUNT):
            for_jax(array)  # which refuses an integer that would wrap around
    return Bundle.from_host(arrays, structure)

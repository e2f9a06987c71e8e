"""Any finite MDP, given as arrays. The simulator and `fa.exact` both read the same ones."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from numpy.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness

MAX_ENTRIES = 10**8


@struct.dataclass
class NoTimeLimit(environment.EnvParams):
    """The parameters of an environment that has none but its time limit, and by default not that."""

    max_steps_in_episode: int = checks.MAX_COUNT


@struct.dataclass
class FiniteState(environment.EnvState):
    state: jax.Array


class FiniteMDP(environment.Environment):
    """A gymnax environment whose observation is the number of its state.

    Args:
        transitions: p(s′|s, a), of shape (states, actions, successors); without the middle axis
            if there is one action. Successors numbered past the last state are terminal.
        rewards: of the same shape, or without the last axis if they do not depend on s′.
        start: the first state, or the probability of each.
        terminal: the numbers of any terminal states. Their rows of `transitions` are ignored.
        name: what results call it.

    Attributes:
        transitions: p(s′|s, a), with all three axes.
        rewards: r(s, a, s′), of the same shape.
        start: the probability of starting in each state.
        num_states: how many rows `transitions` has.

    Examples:
        >>> import jaxrl_fa as fa
        >>> coin = fa.envs.FiniteMDP([[0.5, 0.5]], rewards=[1])  # each toss pays 1, and half end it
        >>> fa.exact.Problem(coin, gamma=1).values.tolist()
        [2.0]
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        start: ArrayLike = 0,
        terminal: ArrayLike = (),
        name: str = "FiniteMDP",
    ) -> None:
        if np.prod(np.shape(transitions) if hasattr(transitions, "shape") else 0) > MAX_ENTRIES:
            raise checks.InputError(
                f"transitions has more than the limit of {MAX_ENTRIES:,} entries"
            )
        p, r = (
            checks.finite_array("transitions", transitions),
            checks.finite_array("rewards", rewards),
        )
        if p.ndim not in (2, 3) or not p.size or p.shape[-1] < len(p):
            raise checks.InputError(
                f"transitions must have shape (states, actions, states), not {p.shape}"
            )
        if r.shape not in (p.shape, p.shape[:-1]):
            raise checks.InputError(
                f"rewards must have shape {p.shape} or {p.shape[:-1]}, not {r.shape}"
            )
        self._name, self.num_states = name, len(p)
        self.is_terminal_state = np.arange(p.shape[-1]) >= len(p)
        self.is_terminal_state[self._states("terminal", terminal)] = True
        ended = np.flatnonzero(self.is_terminal_state[: len(p)])
        r = np.array(np.broadcast_to(r if r.shape == p.shape else r[..., None], p.shape))
        p[ended], r[ended] = 0, 0
        p[ended, ..., ended] = 1
        shape = len(p), -1, p.shape[-1]
        self.transitions, self.rewards = (
            checks.probabilities("transitions", p).reshape(shape),
            r.reshape(shape),
        )

        if np.ndim(start) == 0:
            start = np.arange(len(p)) == self._states("start", start)[0]
        self.start = checks.probabilities("start", start)
        if self.start.shape != (len(p),) or self.start[ended].any():
            raise checks.InputError(
                f"start must be a distribution over the {len(p)} states, none of them terminal"
            )
        self.is_continuing = not self.is_terminal_state.any()
        self._first = _Sampler(self.start[None])
        self._next = _Sampler(self.transitions.reshape(-1, p.shape[-1]))
        self._rewards = np.take_along_axis(
            self.rewards.reshape(-1, p.shape[-1]), self._next.outcomes, 1
        )

    def _states(self, name: str, states: Any) -> list[int]:
        if np.asarray(states).dtype == bool:
            states = np.flatnonzero(states)
        return [checks.whole(name, state, most=self.num_states - 1) for state in np.ravel(states)]

    @property
    def name(self) -> str:
        return self._name

    @property
    def default_params(self) -> NoTimeLimit:
        return NoTimeLimit()

    @property
    def num_actions(self) -> int:
        return self.transitions.shape[1]

    def action_space(self, params: NoTimeLimit | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: NoTimeLimit | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_states)

    def reset_env(self, key: jax.Array, params: NoTimeLimit) -> tuple[jax.Array, FiniteState]:
        state = _entry(self._first.outcomes, self._first.draw(key, jnp.int32(0)))
        return state, FiniteState(time=jnp.int32(0), state=state)

    def step_env(
        self, key: jax.Array, state: FiniteState, action: jax.Array, params: NoTimeLimit
    ) -> tuple[Any, ...]:
        row = state.state * self.num_actions + jnp.asarray(action, jnp.int32)
        entry = self._next.draw(key, jnp.clip(row, 0, len(self._rewards) - 1))
        successor = _entry(self._next.outcomes, entry)
        state = FiniteState(time=state.time + 1, state=successor)
        return successor, state, _entry(self._rewards, entry), self.is_terminated(state, params), {}

    def is_terminated(self, state: FiniteState, params: NoTimeLimit) -> jax.Array:
        return _entry(self.is_terminal_state, state.state)

    def get_obs(
        self, state: FiniteState, params: NoTimeLimit | None = None, key: jax.Array | None = None
    ) -> jax.Array:
        return state.state


class _Sampler:
    """Draws from the rows of a matrix of probabilities, by bisection over their possible outcomes."""

    def __init__(self, probabilities: np.ndarray) -> None:
        counts = (probabilities > 0).sum(1, keepdims=True)
        self.width = 1 << (int(counts.max()) - 1).bit_length()
        possible_first = np.argsort(probabilities == 0, axis=1, kind="stable")
        columns = np.minimum(np.arange(self.width), counts - 1)
        self.outcomes = np.take_along_axis(possible_first, columns, 1).astype(np.int32)
        chances = np.take_along_axis(probabilities, self.outcomes, 1)
        # Whole-number thresholds resolve 2⁻³², where float32 would stop at 2⁻²⁴.
        self.starts = np.minimum((chances.cumsum(1) - chances) * 2**32, 2**32 - 1).astype(np.uint32)

    def draw(self, key: jax.Array, row: jax.Array) -> jax.Array:
        """An index into the flattened `outcomes`."""
        bits, starts = randomness.bits(key, 1)[0], jnp.asarray(self.starts.ravel())

        def halve(i: jax.Array, entry: jax.Array) -> jax.Array:
            middle = entry + (self.width // 2 >> i).astype(jnp.int32)
            return jnp.where(xla.take(starts, middle) <= bits, middle, entry)

        return xla.short_loop(self.width.bit_length() - 1, halve, row * self.width)


def _entry(table: np.ndarray, index: jax.Array) -> jax.Array:
    return xla.take(jnp.asarray(table.ravel()), index)

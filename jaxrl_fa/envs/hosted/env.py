"""Live simulators as an `Env`. Under `vmap`, one exchange with the workers serves the whole batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.hosted import messages
from jaxrl_fa.envs.hosted.client import Call, Client
from jaxrl_fa.envs.hosted.messages import NOBODY, SLOT, Blueprint, Kind, Simulator
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.transition import Obs, as_arrays


class Handle(NamedTuple):
    """The state of a hosted environment, as a run holds it.

    Attributes:
        address: the simulator's worker and slot, the steps that it has taken, and its seed.
        start: the arrays that its latest episode began with.
        was_cut: the last step ended an episode only because a checkpoint could not hold it.
        frames: what a subclass remembers of earlier observations.
    """

    address: jax.Array
    start: Obs
    was_cut: jax.Array
    frames: jax.Array | None = None


class HostedEnv(Env[Handle]):
    """A state can be stepped with only one action, except for the one that `reset` gives.

    Args:
        build: makes a simulator, in a worker.
        raw: the shapes and types of a simulator's observation.
        action_size: how many real numbers an action is, or None if actions are numbered.
        source: the user's code and data that decide what the simulators do.
    """

    resets_itself = True

    def __init__(
        self,
        name: str,
        build: Callable[[], Simulator],
        raw: Obs,
        action_size: int | None = None,
        source: Sequence[object] = (),
    ) -> None:
        leaves, self._structure = jax.tree.flatten(raw)
        blueprint = Blueprint(build, [(x.shape, x.dtype) for x in leaves], action_size)
        self.name, self._action_size, self._reply = name, action_size, blueprint.reply
        self._client = Client(name, blueprint, source)

    def reset(self, key: jax.Array) -> tuple[Handle, Obs]:
        seed = (randomness.bits(key, 1)[0] >> 1).astype(jnp.int32)
        address = jnp.array([NOBODY, NOBODY, 0, seed], jnp.int32)
        numbers, _, _, start = self._call(Kind.RESET, self._request(address))
        handle = Handle(_moved(address, numbers, 0), start, jnp.zeros((), bool))
        return self.restart(key, handle)

    def restart(self, key: jax.Array, state: Handle) -> tuple[Handle, Obs]:
        return self._shown(state._replace(frames=None), state.start)

    def step(self, key: jax.Array, state: Handle, action: jax.Array) -> Outcome[Handle]:
        if jnp.size(action) != (self._action_size or 1):
            raise checks.InputError(
                f"an action of {self.name} has size {self._action_size or 1}, not shape {jnp.shape(action)}"
            )
        numbers, reward, obs, start = self._call(Kind.STEP, self._request(state.address, action))
        terminated, truncated, lost_life, was_cut = numbers[messages.TERMINATED :] != 0
        handle = Handle(_moved(state.address, numbers, 1), start, was_cut, state.frames)
        return Outcome(*self._shown(handle, obs), reward, terminated, truncated, lost_life)

    def closed(self, state: Handle, result: jax.Array) -> jax.Array:
        """`result`, which is ready only once the simulator has been closed."""
        return xla.after(self._call(Kind.CLOSE, self._request(state.address))[0], result)

    def prepare(self, count: int) -> None:
        """Start the workers for so many simulators, without waiting for them."""
        POOL.prepare(self._client.subject, count)

    # These take the handles of a block of runs, between its chunks.

    def close(self, state: Handle) -> None:
        self._client.fill(Kind.CLOSE, [], np.asarray(self._request(state.address)))

    def save(self, state: Handle, action: jax.Array) -> np.ndarray:
        """The bytes of each simulator. `action` is the one that it is about to be given."""
        return self._client.save(np.asarray(self._request(state.address, action)))

    def loaded(self, state: Handle, action: jax.Array, saved: np.ndarray) -> Handle:
        """Handles to new simulators, which go on from what `save` gave."""
        numbers = self._client.load(np.asarray(self._request(state.address, action)), saved)
        return state._replace(address=_moved(state.address, numbers, 0))

    def _shown(self, state: Handle, raw: Obs) -> tuple[Handle, Obs]:
        """What the learner sees of a simulator's observation."""
        return state, as_arrays(raw)

    def _request(self, address: jax.Array, action: jax.Array | None = None) -> jax.Array:
        shape = (*address.shape[:-1], self._action_size or 1)
        action = jnp.zeros(shape) if action is None else jnp.reshape(action, shape)
        if self._action_size is not None:
            action = jax.lax.bitcast_convert_type(action.astype(jnp.float32), jnp.int32)
        return jnp.concatenate([address, action.astype(jnp.int32)], axis=-1)

    def _call(self, kind: Kind, request: jax.Array) -> tuple[jax.Array, jax.Array, Obs, Obs]:
        """A reply's numbers and reward, S′, and the first observation of the latest episode."""
        fields = (self._reply[name] for name in self._reply.names or ())
        results = [
            jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.base)) for x in fields
        ]
        numbers, reward, *pairs = xla.call_host(Call(self._client, kind), results, request)
        obs, start = (jax.tree.unflatten(self._structure, [x[i] for x in pairs]) for i in (0, 1))
        return numbers, reward, obs, start


def closed(env: Env, state: Any, result: jax.Array) -> jax.Array:
    """`result`, once any simulator behind `state` has been closed."""
    return env.closed(state, result) if isinstance(env, HostedEnv) else result


def without_simulators(state: Handle, where: jax.Array) -> Handle:
    """A block's handles, with those of some of its runs standing for no simulator."""
    where = where.reshape(where.shape + (1,) * (state.address.ndim - where.ndim))
    return state._replace(address=jnp.where(where, NOBODY, state.address))


def _moved(address: jax.Array, numbers: jax.Array | np.ndarray, steps: int) -> jax.Array:
    """The address with the worker and slot of a reply, and so many more steps."""
    rest = address[..., SLOT + 1 :] + np.array([steps, 0], np.int32)
    return jnp.concatenate([numbers[..., : SLOT + 1], rest], axis=-1)

"""A run over logged data. Its transitions come from a window on the log, which all runs share."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_fa import _xla as xla
from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters.log import Log
from jaxrl_fa.envs.policy import PolicyLike, fixed_policy
from jaxrl_fa.learner import reading
from jaxrl_fa.runner.loop.behaviour import Behaviour, off_policy_questions
from jaxrl_fa.runner.loop.run import Experiment, Findings, Keys, Run, counted, each_env
from jaxrl_fa.transition import PROBABILITY, Obs, Transition, as_arrays

_WINDOW_BYTES = 2**23


class Window(NamedTuple):
    """The transitions from one step count up to another, with an axis for `num_envs` if it has one."""

    transitions: Transition
    first: Any
    end: Any


class LoggedBehaviour(Behaviour):
    """The log has the actions. Unless `policy` is given, it is the logged one that is evaluated."""

    def __init__(
        self, learner: Any, log: Log, policy: PolicyLike | None, behaviour: PolicyLike | None
    ) -> None:
        self.learner, self.target, self.acting = learner, None, None
        if protocols.is_controller(learner) or behaviour is not None:
            super().__init__(learner, log, policy, behaviour)
        elif policy is not None:
            self.target = fixed_policy("policy", policy, log)
            if self.target.probabilities is None:
                raise checks.InputError("policy must give the probabilities of discrete actions")
            if PROBABILITY not in (log.data.extras or ()):
                raise checks.InputError(
                    "to evaluate policy=, the data needs the probability of each logged action, as "
                    f"extras[{PROBABILITY!r}]; or give the policy that acted as behaviour="
                )
        if self.target is not None and log.data.action is None:
            raise checks.InputError("to evaluate policy=, the data needs its actions")

    def act(self, state: Any, key: jax.Array, obs: Obs) -> jax.Array:
        return jnp.zeros((), jnp.int32)

    def with_ratio(self, t: Transition) -> tuple[Transition, dict[str, jax.Array]]:
        """The transition with ρ, and what can be wrong with that."""
        if protocols.is_controller(self.learner):
            return t.replace(ratio=None), {}
        if self.target is None:
            return t.replace(ratio=jnp.ones(()) if t.ratio is None else t.ratio), {}
        assert self.target.probabilities is not None
        pi, action = self.target.probabilities(t.obs), t.action.astype(jnp.int32)
        if self.acting is None:
            b = (t.extras or {})[PROBABILITY]
        else:
            b = self._probabilities(t.obs)["behaviour"][action]
        return t.replace(ratio=xla.pick(pi, action) / b), self.faults(t.obs, action) | {
            f"a logged action is not one of 0 to {len(pi) - 1}": jnp.clip(action, 0, len(pi) - 1)
            != t.action,
            reading.BAD_PROBABILITY: reading.is_bad_probability(b),
        }


@dataclasses.dataclass(frozen=True)
class OverLog(Experiment):
    """Each of `num_envs` streams goes round the whole log, from its own evenly spaced start."""

    env: Log
    behaviour: LoggedBehaviour

    def window_shapes(self, shape: tuple[int, ...]) -> Window:
        """Those of every window, whatever the length of the log."""
        row = jax.eval_shape(lambda t: jax.tree.map(lambda x: x[0], t), self.env.take(0, 1))
        row_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(row))
        turns = max(_WINDOW_BYTES // (row_bytes * math.prod(shape)), 1)
        rows = jax.tree.map(lambda x: jax.ShapeDtypeStruct((turns, *shape, *x.shape), x.dtype), row)
        return Window(rows, *[jax.ShapeDtypeStruct((), np.int32)] * 2)

    def window(self, like: Window, first: int, most_turns: int) -> Window:
        """The window for runs that have taken at least `first` steps."""
        length, *shape = like.transitions.reward.shape
        turns, streams = min(most_turns, length), math.prod(shape)
        rows = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like.transitions)
        for stream in range(streams):
            taken = self.env.take(first // streams + stream * self.env.rows // streams, turns)
            for place, values in zip(*map(jax.tree.leaves, (rows, taken)), strict=True):
                place[(slice(turns), stream) if shape else slice(turns)] = values
        return Window(rows, np.int32(first), np.int32(first + turns * streams))

    def step(self, run: Run) -> Run:
        shape, window = run.episode_length.shape, run.window
        turn = jnp.minimum(run.steps, window.end - 1) - window.first  # a stopped run may be behind
        turn = jnp.maximum(turn, 0) // math.prod(shape)
        logged = jax.tree.map(lambda x: xla.get(x, turn), window.transitions)
        transition, findings = each_env(shape, functools.partial(self._read, run.state))(
            run.clock, logged
        )
        run = self.learn(run, transition, findings).replace(obs=transition.obs)
        return counted(run, transition.reward, transition.done, findings.tracked)

    def first_findings(self, state: Any, keys: Keys, position: Any) -> Findings:
        row = jax.tree.map(lambda x: jnp.asarray(x[0]), self.env.take(0, 1))
        return self._read(state, jnp.zeros((), jnp.int32), row)[1]

    def _read(self, state: Any, t: jax.Array, logged: Transition) -> tuple[Transition, Findings]:
        logged = logged.replace(obs=as_arrays(logged.obs), next_obs=as_arrays(logged.next_obs))
        transition, faults = self.behaviour.with_ratio(logged)
        config = getattr(state, "config", None)
        if self.behaviour.acting is not None:
            transition, found = self.behaviour.for_questions(config, transition)
            faults |= found
        elif (asked := off_policy_questions(config)) and self.env.num_actions:
            faults |= asked.policy_faults(logged.obs, jnp.ones(self.env.num_actions, bool))
        transition = reading.with_kept_extras(config, transition)
        return transition, self.findings(state, t, transition, faults)

"""Playing episodes with a trained state, without learning."""

import functools
import math
from typing import Any, Generic, Protocol, TypeVar, cast

import jax
import jax.numpy as jnp

from jaxrl_fa import envs, policies, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.envs.hosted.pool import POOL
from jaxrl_fa.envs.playing import STEP_LIMIT, Faults, Player, finished, play_out, raise_any
from jaxrl_fa.envs.registry import make_to_play
from jaxrl_fa.envs.stepping import transition_of
from jaxrl_fa.learner import BaseState, predict, reading
from jaxrl_fa.protocols import C, Controller, S
from jaxrl_fa.runner.loop.learners import count_actions
from jaxrl_fa.runner.loop.memory import (
    Leaves,
    Memory,
    check_memory_for_each_env,
    in_env,
    observer_of,
    with_memory,
)
from jaxrl_fa.transition import Obs, Transition

S_contra = TypeVar("S_contra", contravariant=True)


class Measure(Protocol[S_contra]):
    """A function for a sweep's `measure=` that needs randomness."""

    def __call__(self, state: S_contra, key: jax.Array) -> jax.Array: ...


class Greedy(Generic[C, S]):
    """How a control learner plays ε-greedily, from states like `state`, which must suit `env`."""

    def __init__(self, learner: Controller[C, S], state: S, env: Env, epsilon: float) -> None:
        if not protocols.is_controller(learner):
            raise checks.InputError("only a control learner has a greedy policy")
        check_memory_for_each_env(learner, getattr(state, "config", None), state)
        self._learner, self._epsilon = learner, checks.fraction("epsilon", epsilon)
        self._has_own_predict = learner.predict is not predict
        observe = observer_of(learner)

        obs = jax.eval_shape(lambda: env.reset(jax.random.key(0))[1])
        mismatch = _shape_mismatch(state, env, obs)
        # These learners may give their approximator something else, such as obs and a memory.
        if mismatch and not (self._has_own_predict or observe):
            raise checks.InputError(mismatch)
        self._approximator_takes_obs = isinstance(state, BaseState) and not mismatch
        own = jax.eval_shape(lambda obs: learner.predict(state, obs), obs).size
        if own != (needed := count_actions(getattr(state, "config", None), env)):
            raise checks.InputError(f"this agent has {own} actions, but {env.name} has {needed}")

        def first_transition(state: S, key: jax.Array) -> Transition:
            env_state, obs = env.reset(key)
            action = self._choose(state, key, obs)
            return transition_of(obs, action, env.step(key, env_state, action))

        self._memory = None
        if observe:
            example = jax.eval_shape(first_transition, state, jax.random.key(0))
            self._memory = Memory(observe, state, example)

    def first_memory(self, state: S, obs: Obs) -> Leaves | None:
        """The memory to start an episode with, wherever in its own episode `state` was."""
        return self._memory.cleared(state, obs) if self._memory else None

    def player(self, state: S) -> Player:
        """The player with the weights of `state`."""
        return Player(
            lambda memory, key, obs: self._choose(with_memory(state, memory), key, obs),
            lambda obs, _: self._faults(state, obs),
            functools.partial(self._memory.advanced, state) if self._memory else None,
        )

    def _choose(self, state: Any, key: jax.Array, obs: Obs) -> jax.Array:
        if isinstance(state, BaseState) and not self._has_own_predict:
            return state.choose(key, obs, self._epsilon)
        choice = policies.epsilon_greedy(key, self._learner.predict(state, obs), self._epsilon)
        # With `fa.ActionInput`, the values are those of candidates and not of numbered actions.
        approximator: Any = getattr(getattr(state, "config", None), "approximator", None)
        has_candidates = getattr(approximator, "candidates", None) is not None
        return approximator.action(choice) if has_candidates else choice

    def _faults(self, state: Any, obs: Obs) -> Faults:
        return reading.observation_faults(state.config, obs) if self._approximator_takes_obs else {}


def _shape_mismatch(state: Any, env: Env, obs: Obs) -> str | None:
    shapes = [leaf.shape for leaf in jax.tree.leaves(obs)]
    learnt = state.obs_shapes if isinstance(state, BaseState) else None
    if not learnt or list(map(math.prod, learnt)) == list(map(math.prod, shapes)):
        return None
    return f"this agent takes observations of shapes {list(learnt)}, but {env.name} gives {shapes}"


def evaluate(
    learner: Controller[C, S],
    state: S,
    env: EnvLike,
    key: jax.Array,
    *,
    episodes: int = 100,
    epsilon: float = 0.0,
    step_limit: int = STEP_LIMIT,
) -> jax.Array:
    """Play episodes that are greedy in the learner's `predict`. This works under `jit` and `vmap`.

    Every episode is played to its end, so short ones count no more than long ones. A learner with
    `observe` starts each with its memory cleared, and observes every step.

    Args:
        learner: a control learner.
        state: the learner's state, which is not changed.
        env: what `fa.envs.make` returns or accepts.
        key: the source of all randomness.
        episodes: how many to play.
        epsilon: the chance of a random action.
        step_limit: the most steps that an episode may take.

    Returns:
        The undiscounted return of each episode. It is NaN for one that outlasts `step_limit`, and
        for a state that has diverged.

    Raises:
        InputError: the agent has no values for an observation. Under `jit` that gives NaN.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> bandit = fa.envs.FiniteMDP([[[0, 1], [0, 1]]], rewards=[[1, 3]])
        >>> key, config = jax.random.key(0), q_learning.Config(fa.Linear(fa.features.OneHot(1)))
        >>> pull = fa.Transition(obs=0, action=1, reward=3, next_obs=0, terminated=True, truncated=False)
        >>> state = q_learning.update(q_learning.init(config, key, 0, num_actions=2), pull)
        >>> jax.jit(lambda: fa.evaluate(q_learning, state, bandit, key, episodes=2))().tolist()
        [3.0, 3.0]
    """
    env, step_limit = make_to_play(env), checks.count("step_limit", step_limit)
    state = in_env(state)
    greedy = Greedy(learner, state, env, epsilon)

    def play(key: jax.Array) -> tuple[jax.Array, Faults]:
        reset_key, play_key = jax.random.split(key)
        start = env.reset(reset_key)
        memory = greedy.first_memory(state, start[1])
        healthy = jnp.isfinite(jnp.max(learner.predict(with_memory(state, memory), start[1])))
        score, faults = play_out(
            env, greedy.player(state), play_key, start, step_limit, memory=memory
        )
        return jnp.where(healthy, score, jnp.nan), faults

    keys = jax.random.split(key, checks.count("episodes", episodes))
    with POOL.in_use():
        scores, faults = finished(jax.vmap(play)(keys))
    raise_any(faults)
    return scores


def greedy_return(
    learner: Controller[C, S],
    env: EnvLike | None = None,
    *,
    episodes: int = 10,
    epsilon: float = 0.0,
    step_limit: int = STEP_LIMIT,
) -> Measure[S]:
    """A function for a sweep's `measure=`, which scores the agent without its exploration.

    Args:
        learner: the sweep's learner.
        env: the environment to score it on; by default each run's own, with the options that a
            grid or a schedule gives it.
        episodes: how many to play at each point.
        epsilon: the chance of a random action.
        step_limit: an episode that outlasts this makes the point NaN.

    Returns:
        A function of a state and a key, which gives the mean of `fa.evaluate`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import q_learning
        >>> bandit = fa.envs.FiniteMDP([[[0, 1], [0, 1]]], rewards=[[3, 3]])
        >>> key, config = jax.random.key(0), q_learning.Config(fa.Linear(fa.features.OneHot(1)))
        >>> measure = fa.greedy_return(q_learning, bandit)  # for measure={"greedy": measure}
        >>> float(jax.jit(measure)(q_learning.init(config, key, 0, num_actions=2), key))
        3.0
    """
    returns = functools.partial(evaluate, episodes=episodes, epsilon=epsilon, step_limit=step_limit)

    def measure(state: S, key: jax.Array, env: Env) -> jax.Array:
        return returns(learner, state, env, key).mean()

    return cast(
        Measure[S], measure if env is None else functools.partial(measure, env=envs.make(env))
    )

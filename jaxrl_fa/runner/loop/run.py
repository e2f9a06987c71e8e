"""One run: how it starts, takes a step, and is summed up at a point of its learning curve."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxrl_fa import _xla as xla
from jaxrl_fa._config import checks
from jaxrl_fa._numerics.randomness import nth_key
from jaxrl_fa._numerics.sums import Sum
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.stepping import Position, has_ended, restart_if, transition_of
from jaxrl_fa.learner import BaseState
from jaxrl_fa.learner.config import batch_shape_of
from jaxrl_fa.learner.interface import checked_by_caller
from jaxrl_fa.runner.loop import diagnostics
from jaxrl_fa.runner.loop.behaviour import Behaviour
from jaxrl_fa.runner.loop.episodes import Previous
from jaxrl_fa.runner.loop.learners import first_state
from jaxrl_fa.runner.loop.measures import variables
from jaxrl_fa.runner.loop.memory import check_memory_for_each_env, in_env
from jaxrl_fa.transition import Obs, Transition


class Keys(NamedTuple):
    """A run's streams of randomness. Step t uses key t of each, so chunking cannot matter."""

    act: jax.Array
    step: jax.Array
    restart: jax.Array
    first_act: jax.Array
    measure: jax.Array


class Tally(struct.PyTreeNode):
    """Sums since the last point."""

    steps: jax.Array
    episodes: jax.Array
    lengths: jax.Array
    returns: Sum
    tracked: dict[str, Sum]


class Run(struct.PyTreeNode):
    """All that a run needs to carry on. `action` is the one that it is about to take at `obs`."""

    state: Any
    env_state: Any
    obs: Obs
    action: jax.Array
    keys: Keys
    steps: jax.Array
    points: jax.Array
    episode_return: Sum
    episode_length: jax.Array
    previous: Previous | None
    tally: Tally
    faults: dict[str, jax.Array]
    diverged: jax.Array
    unfinished: jax.Array


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Everything that the runs of a sweep have in common."""

    learner: Any
    env: Env
    behaviour: Behaviour
    measure: Mapping[str, Callable[..., Any]]
    track: Mapping[str, Callable[[Any, Transition], Any]]
    by_episodes: bool
    needs_next_action: bool

    def start(self, config: Any, seed: jax.Array) -> Run:
        """A run before its first step."""
        shape = batch_shape_of(config)
        if shape and self.by_episodes:
            raise checks.InputError(
                "with num_envs above 1 episodes overlap: use steps=, not episodes="
            )
        init_key, *streams = jax.random.split(jax.random.key(seed, impl="threefry2x32"), 6)
        keys, zero, no = Keys(*streams), jnp.zeros((), jnp.int32), jnp.zeros((), bool)

        before = _clock(zero, shape) - math.prod(shape)
        env_state, obs = _each_env(shape, lambda t: self.env.reset(nth_key(keys.restart, t)))(
            before
        )
        state = first_state(self.learner, config, self.env, init_key, _one_env(shape, obs))
        check_memory_for_each_env(self.learner, config, state)
        action = _each_env(
            shape, lambda t, o: self.behaviour.act(in_env(state, t), nth_key(keys.first_act, t), o)
        )(before, obs)

        _, _, tracked, faults = jax.eval_shape(
            lambda *args: self._interact(*args),  # a new function, so JAX reuses no earlier trace
            state,
            keys,
            zero,
            *_one_env(shape, (env_state, obs, action)),
        )
        return Run(
            state=state,
            env_state=env_state,
            obs=obs,
            action=action,
            keys=keys,
            steps=zero,
            points=zero,
            episode_return=Sum.zeros(shape),
            episode_length=jnp.zeros(shape, jnp.int32),
            previous=None
            if self.by_episodes
            else Previous(jnp.zeros(shape), jnp.zeros(shape, jnp.int32)),
            tally=Tally(
                steps=zero,
                episodes=zero,
                lengths=zero,
                returns=Sum.zeros(),
                tracked={name: Sum.zeros(value.shape) for name, value in tracked.items()},
            ),
            faults=dict.fromkeys(faults, no),
            diverged=no,
            unfinished=no,
        )

    def step(self, run: Run) -> Run:
        """One transition in each of the run's environments, and one `update`."""
        shape, keys, act = run.episode_length.shape, run.keys, self.behaviour.act
        clock = _clock(run.steps, shape)

        interact = functools.partial(self._interact, run.state, keys)
        out, transition, tracked, faults = _each_env(shape, interact)(
            clock, run.env_state, run.obs, run.action
        )
        transition = transition.replace(reward=xla.after(tracked, transition.reward))
        with checked_by_caller(run.state, transition):
            state = self.learner.update(run.state, transition)
        if isinstance(state, BaseState) and state.step is run.state.step:
            raise checks.InputError(
                "update did not advance state.step, which schedules read; decorate it with "
                "@fa.learner.update_rule"
            )

        def carry_on(t: jax.Array, ended: jax.Array, now: Position) -> Position:
            def first_action(obs: Obs) -> jax.Array:
                return act(in_env(state, t), nth_key(keys.first_act, t), obs)

            key = functools.partial(nth_key, keys.restart, t)
            if self.needs_next_action:  # A′ is taken, unless the episode has ended
                return restart_if(ended, self.env, key, now, first_action)
            now = restart_if(ended, self.env, key, now)
            return now._replace(action=act(in_env(state, t), nth_key(keys.act, t), now.obs))

        ended = has_ended(out)
        env_state, obs, action = _each_env(shape, carry_on)(
            clock, ended, Position(out.state, out.obs, transition.next_action)
        )
        run = run.replace(
            state=state,
            env_state=env_state,
            obs=obs,
            action=action,
            faults={fault: run.faults[fault] | found.any() for fault, found in faults.items()},
        )
        return _count(run, out.reward, ended, tracked)

    def summarise(self, run: Run) -> dict[str, jax.Array]:
        """The values of one point. What was not observed is 0 / 0, which is NaN."""
        tally, key = run.tally, nth_key(run.keys.measure, run.steps)
        point = {
            "episode_return": tally.returns.total / tally.episodes,
            "episode_length": tally.lengths / tally.episodes,
            **{name: total.total / tally.steps for name, total in tally.tracked.items()},
        }
        if run.previous:
            point["ended_steps"] = tally.lengths
            point |= run.previous.means(run.episode_return.total, run.episode_length)
        point |= diagnostics.of(run.state, key)
        measured = {}
        for name, function in self.measure.items():
            extra = {"key": key} if "key" in inspect.signature(function).parameters else {}
            measured[name] = function(run.state, **extra)
        point |= variables("measure", measured, taken=point)
        return {name: value.astype(float) for name, value in point.items()}

    def values_are_finite(self, run: Run) -> jax.Array:
        """A cheap sign of health: the values where the run stands. Illegal actions are -inf."""
        obs = _one_env(run.episode_length.shape, run.obs)
        return jnp.isfinite(jnp.max(self.learner.predict(in_env(run.state), obs)))

    def _interact(
        self, state: Any, keys: Keys, t: jax.Array, env_state: Any, obs: Obs, action: jax.Array
    ) -> tuple[Outcome, Transition, dict[str, jax.Array], dict[str, jax.Array]]:
        """Step one environment: its outcome, and the transition with its tracked values and faults."""
        state, out = in_env(state, t), self.env.step(nth_key(keys.step, t), env_state, action)
        transition = transition_of(obs, action, out).replace(
            ratio=self.behaviour.ratio(obs, action)
        )
        if self.needs_next_action:
            next_action = self.behaviour.next_action(state, nth_key(keys.act, t), transition)
            transition = transition.replace(next_action=next_action)
        tracked = variables("track", {name: f(state, transition) for name, f in self.track.items()})
        faults = (
            state.faults(transition) | state.own_faults() if isinstance(state, BaseState) else {}
        )
        return out, transition, tracked, faults | self.behaviour.faults(obs, action)


def _count(run: Run, reward: jax.Array, ended: jax.Array, tracked: dict[str, jax.Array]) -> Run:
    """Add one step of each environment to the episodes' sums and to the tally."""
    episode_return, length = run.episode_return.add(reward), run.episode_length + 1
    tally, envs = run.tally, tuple(range(ended.ndim))
    tally = Tally(
        steps=tally.steps + ended.size,
        episodes=tally.episodes + ended.sum(dtype=jnp.int32),
        lengths=tally.lengths + jnp.where(ended, length, 0).sum(dtype=jnp.int32),
        returns=tally.returns.add(jnp.where(ended, episode_return.total, 0).sum()),
        tracked={name: tally.tracked[name].add(value.sum(envs)) for name, value in tracked.items()},
    )
    previous = run.previous and xla.select(
        ended, Previous(episode_return.total, length), run.previous
    )
    episode_return, length = jax.tree.map(
        lambda x: jnp.where(ended, 0, x), (episode_return, length)
    )
    return run.replace(
        steps=run.steps + ended.size,
        episode_return=episode_return,
        episode_length=length,
        previous=previous,
        tally=tally,
    )


def _clock(steps: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The number of each environment's next transition."""
    return steps + jnp.arange(shape[0], dtype=jnp.int32) if shape else steps


def _each_env(shape: tuple[int, ...], function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.vmap(function) if shape else function


def _one_env(shape: tuple[int, ...], tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], tree) if shape else tree

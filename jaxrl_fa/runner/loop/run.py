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
from jaxrl_fa.envs import varying
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.envs.hosted.env import Handle
from jaxrl_fa.envs.stepping import Position, has_ended, restart_if, transition_of
from jaxrl_fa.learner import BaseState
from jaxrl_fa.learner.config import batch_shape_of
from jaxrl_fa.learner.interface import checked_by_caller
from jaxrl_fa.runner.loop import carrying, diagnostics
from jaxrl_fa.runner.loop.behaviour import Behaviour
from jaxrl_fa.runner.loop.episodes import CUT, Previous
from jaxrl_fa.runner.loop.learners import first_state
from jaxrl_fa.runner.loop.measures import variables
from jaxrl_fa.runner.loop.memory import check_memory_for_each_env, in_env
from jaxrl_fa.schedules import value_at
from jaxrl_fa.transition import Obs, Transition


class Setting(NamedTuple):
    """The numbers that tell the runs of one program apart, besides their seeds."""

    config: Any
    env_options: dict[str, Any] | None = None


class Keys(NamedTuple):
    """A run's streams of randomness. Step t uses key t of each, so chunking cannot matter."""

    act: jax.Array
    step: jax.Array
    restart: jax.Array
    first_act: jax.Array
    measure: jax.Array


class Tally(struct.PyTreeNode):
    """Sums since the last point. `cuts` counts the episodes that a hosted environment lost."""

    steps: jax.Array
    episodes: jax.Array
    lengths: jax.Array
    returns: Sum
    tracked: dict[str, Sum]
    cuts: jax.Array | None


class Run(struct.PyTreeNode):
    """All that a run needs to carry on. `action` is the one that it is about to take at `obs`.

    Only while it is being stepped over logged data does it have a `window` on that.
    """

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
    window: Any = None
    env_options: dict[str, Any] | None = None

    @property
    def clock(self) -> jax.Array:
        """The number of each environment's next transition."""
        return _clock(self.steps, self.episode_length.shape)


class Findings(NamedTuple):
    """What is noted of a transition: the tracked values, and what can be wrong and whether it is."""

    tracked: dict[str, jax.Array]
    faults: dict[str, jax.Array]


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

    def start(self, setting: Setting, seed: jax.Array, saved: carrying.Saved | None) -> Run:
        """A run before its first step. `saved` is what it carries on from an earlier run's state."""
        return self._under(setting.env_options, 0)._start(setting, seed, saved)

    def step(self, run: Run) -> Run:
        """One transition in each of the run's environments, and one `update`."""
        return self._under(run.env_options, run.steps)._step(run)

    def _under(self, env_options: dict[str, Any] | None, steps: Any) -> "Experiment":
        """This experiment in one run's own environment, as that is after so many steps."""
        if env_options is None:
            return self
        now = {name: value_at(option, steps) for name, option in env_options.items()}
        return dataclasses.replace(self, env=varying.remade(self.env, now))

    def _start(self, setting: Setting, seed: jax.Array, saved: carrying.Saved | None) -> Run:
        config, shape = setting.config, batch_shape_of(setting.config)
        if shape and self.by_episodes:
            raise checks.InputError(
                "with num_envs above 1 episodes overlap: use steps=, not episodes="
            )
        key = jax.random.key(seed, impl="threefry2x32")
        if saved is not None:  # the earlier run had this seed too, and its luck must not repeat
            key = jax.random.fold_in(key, saved.generation)
        init_key, *streams = jax.random.split(key, 6)
        keys, zero, no = Keys(*streams), jnp.zeros((), jnp.int32), jnp.zeros((), bool)

        before = _clock(zero, shape) - math.prod(shape)
        env_state, obs = each_env(shape, lambda t: self.env.reset(nth_key(keys.restart, t)))(before)
        state = first_state(self.learner, config, self.env, init_key, _one_env(shape, obs))
        if saved is not None:
            state = carrying.carried_on(state, saved.leaves)
        check_memory_for_each_env(self.learner, config, state)
        action = each_env(
            shape, lambda t, o: self.behaviour.act(in_env(state, t), nth_key(keys.first_act, t), o)
        )(before, obs)

        position = _one_env(shape, Position(env_state, obs, action))
        # A new function, so that JAX reuses no earlier trace.
        tracked, faults = jax.eval_shape(lambda *x: self.first_findings(*x), state, keys, position)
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
                cuts=zero if isinstance(env_state, Handle) else None,
            ),
            faults=dict.fromkeys(faults, no),
            diverged=no,
            unfinished=no,
            env_options=setting.env_options,
        )

    def _step(self, run: Run) -> Run:
        shape, keys, act = run.episode_length.shape, run.keys, self.behaviour.act
        clock, interact = run.clock, functools.partial(self._interact, run.state, keys)
        out, transition, findings = each_env(shape, interact)(
            clock, Position(run.env_state, run.obs, run.action)
        )
        run = self.learn(run, transition, findings)
        state = run.state

        def carry_on(t: jax.Array, ended: jax.Array, now: Position) -> Position:
            def first_action(obs: Obs) -> jax.Array:
                return act(in_env(state, t), nth_key(keys.first_act, t), obs)

            key = functools.partial(nth_key, keys.restart, t)
            if self.needs_next_action:  # A′ is taken, unless the episode has ended
                return restart_if(ended, self.env, key, now, first_action)
            now = restart_if(ended, self.env, key, now)
            return now._replace(action=act(in_env(state, t), nth_key(keys.act, t), now.obs))

        ended = has_ended(out)
        env_state, obs, action = each_env(shape, carry_on)(
            clock, ended, Position(out.state, out.obs, transition.next_action)
        )
        run = run.replace(env_state=env_state, obs=obs, action=action)
        cut = out.state.was_cut if isinstance(out.state, Handle) else None
        return counted(run, out.reward, ended, findings.tracked, cut)

    def learn(self, run: Run, transition: Transition, findings: Findings) -> Run:
        """The run after one `update`, with any faults in the transition noted."""
        transition = transition.replace(reward=xla.after(findings.tracked, transition.reward))
        with checked_by_caller(run.state, transition):
            state = self.learner.update(run.state, transition)
        if isinstance(state, BaseState) and state.step is run.state.step:
            raise checks.InputError(
                "update did not advance state.step, which schedules read; decorate it with "
                "@fa.learner.update_rule"
            )
        faults = {fault: run.faults[fault] | x.any() for fault, x in findings.faults.items()}
        return run.replace(state=state, faults=faults)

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
        if tally.cuts is not None:
            point[CUT] = tally.cuts
        point |= diagnostics.of(run.state, key)
        measured = {}
        for name, function in self.measure.items():
            parameters = inspect.signature(function).parameters
            extra: dict[str, Any] = {"key": key} if "key" in parameters else {}
            if "env" in parameters and parameters["env"].default is inspect.Parameter.empty:
                extra["env"] = self._under(run.env_options, run.steps).env
            measured[name] = function(run.state, **extra)
        point |= variables("measure", measured, taken=point)
        return {name: value.astype(float) for name, value in point.items()}

    def values_are_finite(self, run: Run) -> jax.Array:
        """A cheap sign of health: the values where the run stands. Illegal actions are -inf."""
        obs = _one_env(run.episode_length.shape, run.obs)
        return jnp.isfinite(jnp.max(self.learner.predict(in_env(run.state), obs)))

    def findings(
        self, state: Any, t: jax.Array, transition: Transition, faults: dict[str, jax.Array]
    ) -> Findings:
        """Those of one environment's transition, given the faults of the policies."""
        state = in_env(state, t)
        tracked = variables("track", {name: f(state, transition) for name, f in self.track.items()})
        own = state.faults(transition) | state.own_faults() if isinstance(state, BaseState) else {}
        return Findings(tracked, own | faults)

    def first_findings(self, state: Any, keys: Keys, position: Position) -> Findings:
        """Those of a first step, for their shapes."""
        return self._interact(state, keys, jnp.zeros((), jnp.int32), position)[2]

    def window_shapes(self, shape: tuple[int, ...]) -> Any:
        """Those of `Run.window`, given the axis of environments."""
        return None

    def _interact(
        self, state: Any, keys: Keys, t: jax.Array, position: Position
    ) -> tuple[Outcome, Transition, Findings]:
        """Step one environment."""
        env_state, obs, action = position
        out = self.env.step(nth_key(keys.step, t), env_state, action)
        transition = transition_of(obs, action, out).replace(
            ratio=self.behaviour.ratio(obs, action)
        )
        if self.needs_next_action:
            key = nth_key(keys.act, t)
            next_action = self.behaviour.next_action(in_env(state, t), key, transition)
            transition = transition.replace(next_action=next_action)
        transition, faults = self.behaviour.for_questions(
            getattr(state, "config", None), transition
        )
        faults |= self.behaviour.faults(obs, action)
        return out, transition, self.findings(state, t, transition, faults)


def counted(
    run: Run,
    reward: jax.Array,
    ended: jax.Array,
    tracked: dict[str, jax.Array],
    cut: jax.Array | None = None,
) -> Run:
    """The run with one step of each environment added to its sums. A cut episode is not scored."""
    episode_return, length = run.episode_return.add(reward), run.episode_length + 1
    tally, envs = run.tally, tuple(range(ended.ndim))
    scored = ended if cut is None else ended & ~cut
    tally = Tally(
        steps=tally.steps + ended.size,
        episodes=tally.episodes + scored.sum(dtype=jnp.int32),
        lengths=tally.lengths + jnp.where(scored, length, 0).sum(dtype=jnp.int32),
        returns=tally.returns.add(jnp.where(scored, episode_return.total, 0).sum()),
        tracked={name: tally.tracked[name].add(value.sum(envs)) for name, value in tracked.items()},
        cuts=None if cut is None or tally.cuts is None else tally.cuts + cut.sum(dtype=jnp.int32),
    )
    previous = run.previous and xla.select(
        scored, Previous(episode_return.total, length), run.previous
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
    return steps + jnp.arange(shape[0], dtype=jnp.int32) if shape else steps


def each_env(shape: tuple[int, ...], function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of one environment, over the axis of environments if there is one."""
    return jax.vmap(function) if shape else function


def _one_env(shape: tuple[int, ...], tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], tree) if shape else tree

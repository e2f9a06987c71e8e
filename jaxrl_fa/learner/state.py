"""The state that learners share, with the book's notation as its methods."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import policies, schedules, vectors
from jaxrl_fa._config import checks, eager
from jaxrl_fa._config.pytrees import OPTIONAL, Node
from jaxrl_fa._numerics import randomness
from jaxrl_fa.approximators.base import Action
from jaxrl_fa.approximators.wrappers import Masked
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.config import Config
from jaxrl_fa.replay import Replay, Ring
from jaxrl_fa.step_rules import Optimizer, Step, StepRule
from jaxrl_fa.step_rules.base import check_takes_minibatches
from jaxrl_fa.transition import MaskedObs, Memory, Obs, Transition, as_arrays
from jaxrl_fa.vectors import Vector

C = TypeVar("C", bound=Config, covariant=True)


class BaseState(Node, Generic[C]):
    """Everything that a learner remembers. Its structure, shapes and dtypes never change.

    Subclasses have the weights w as `params`. To a type checker, `State[MyConfig]` is a state
    whose `config` is a `MyConfig`.

    Attributes:
        config: the learner's settings.
        step: how many transitions `update` has been given. It stops at 2³¹ − 1.
        num_actions: None if the values are those of states.
        obs_shapes: those of the leaves of one observation.
        exploration_state: the memory of the config's `exploration`, if it has any.
        noise: a key, if the approximator draws noise.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> config = sarsa.Config(fa.Linear(fa.features.OneHot(2), initial=1))
        >>> state = sarsa.init(config, jax.random.key(0), 0, num_actions=3)
        >>> state.values(0).tolist(), float(state.value(0, action=2)), int(state.step)
        ([1.0, 1.0, 1.0], 1.0, 0)
    """

    episodic: ClassVar[tuple[str, ...]] = ("trace",)
    """Which fields, if the state has them, are 0 at the start of each episode."""

    config: C
    step: jax.Array
    num_actions: int | None = struct.field(pytree_node=False)
    obs_shapes: tuple[tuple[int, ...], ...] | None = struct.field(
        pytree_node=False, default=None, kw_only=True
    )
    exploration_state: Memory = dataclasses.field(default=None, kw_only=True, metadata=OPTIONAL)
    noise: jax.Array | None = dataclasses.field(default=None, kw_only=True, metadata=OPTIONAL)

    def __class_getitem__(cls, _: Any) -> Any:
        return cls  # so that `State[Config]` still serves `isinstance`

    @classmethod
    def create(
        cls,
        config: Config,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **fields: Any,
    ) -> Self:
        """The first state. A subclass's fields are given as values, or as functions of the weights."""
        eager.trace_again()
        if isinstance(obs, MaskedObs) and not isinstance(config.approximator, Masked):
            config = config.replace(approximator=Masked(config.approximator))
        config, obs = as_arrays(config), as_arrays(obs)
        for path, leaf in jax.tree.leaves_with_path(config):
            if leaf.ndim:
                name = jax.tree_util.keystr(path, simple=True, separator=".")
                raise checks.InputError(
                    f"{name} holds several values; use a grid, or vmap over init"
                )
        if num_actions is not None or "action" in config.needs:
            num_actions = checks.count("num_actions", num_actions)
        config.check_observation(obs)
        params = config.value_function.init(key, obs, num_actions)
        built = {
            name: first(params) if callable(first) else first for name, first in fields.items()
        }
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(obs))
        if exploration := getattr(config, "exploration", None):
            built["exploration_state"] = as_arrays(exploration.init(obs, num_actions))
        if config.value_function.draws_noise(obs):
            built["noise"] = randomness.split(jax.random.fold_in(key, 1))[1]
        return cls(
            cast(C, config), jnp.zeros((), jnp.int32), num_actions, **built, obs_shapes=shapes
        )

    @property
    def step_size(self: Any) -> jax.Array:
        """α at this step."""
        return schedules.value_at(self.config.step_size, self.step)

    @property
    def epsilon(self: Any) -> jax.Array:
        """ε at this step."""
        return schedules.value_at(self.config.epsilon, self.step)

    @property
    def exploration(self: Any) -> policies.Exploration:
        """The config's exploration, which is ε-greedy unless it names another."""
        own = getattr(self.config, "exploration", None)
        return own or policies.EpsilonGreedy(self.config.epsilon)

    @property
    def takes_discount(self) -> bool:
        """Whether its rule reads a transition's `discount` itself, as one with a buffer must."""
        return any(isinstance(field, Ring | Replay) for field in vars(self).values())

    def advanced(self, transitions: int) -> Self:
        """The state with so many transitions added to `step`."""
        return self.replace(
            step=jnp.minimum(self.step, checks.MAX_COUNT - transitions) + transitions
        )

    def seen_as(self, obs: Obs) -> Obs:
        """What the approximator is given for an observation."""
        return obs

    def redrawn(self, key: jax.Array | None) -> Self:
        """The state with its approximator's noise drawn from `key`, or with None switched off."""
        if self.noise is None:
            return self
        return self.replace(noise=None if key is None else randomness.split(key)[1])

    def noisy(self, params: Vector, draw: ArrayLike = 0) -> Vector:
        """`params` as the approximator takes them: under this step's noise, if it draws any."""
        if self.noise is None:
            return params
        key = jax.random.fold_in(randomness.nth_key(self.noise, self.step), draw)
        return self.config.value_function.with_noise(params, key)

    def values(self: Any, obs: Obs) -> jax.Array:
        """The vector q̂(obs, ·, w), or the scalar v̂(obs, w)."""
        return self.config.value_function.values(self.noisy(self.params), self._input(obs))

    def batch_values(self: Any, obs: Obs) -> jax.Array:
        """`values` for each of a batch of observations."""
        return self.config.value_function.batch_values(self.noisy(self.params), self._input(obs))

    def value(self: Any, obs: Obs, action: Action = None) -> jax.Array:
        """q̂(obs, action, w), or v̂(obs, w)."""
        self._check_given(action)
        return self.config.value_function.value(self.noisy(self.params), self._input(obs), action)

    def gradient(self: Any, obs: Obs, action: Action = None) -> Vector:
        """∇q̂(obs, action, w), or ∇v̂(obs, w). With sparse features it is a `SparseGradient`."""
        self._check_given(action)
        x = self.config.value_function.gradient(self.noisy(self.params), self._input(obs), action)
        return _shaped_like(self.params, x)

    def _input(self, obs: Obs) -> Obs:
        return self.seen_as(as_arrays(obs))

    def _check_given(self, action: Action) -> None:
        if action is None and self.num_actions is not None:
            raise checks.InputError(
                "an action value needs an action, but got None; a rule that reads next_action "
                'must set needs = ("action", "next_action") on its Config'
            )

    def choose(self, key: jax.Array, obs: Obs, epsilon: ArrayLike) -> jax.Array:
        """An ε-greedy action on values free of noise, with ties broken at random."""
        q = self.redrawn(None).values(obs)
        return self.config.approximator.action(policies.epsilon_greedy(key, q, epsilon))

    def situation(self, obs: Obs) -> policies.Situation:
        """What the exploration is told when it acts at `obs`."""
        return policies.Situation(obs, self.step, self.exploration_state)

    def expected_value(self, obs: Obs, policy: policies.Exploration | None = None) -> jax.Array:
        """Σₐ π(a|obs) q̂(obs, a, w), where π is `policy` or else the state's own exploration."""
        q, policy = self.values(obs), policy or self.exploration
        return policies.expectation(q, policies.legal_probabilities(policy, q, self.situation(obs)))

    def is_greedy(self: Any, obs: Obs, action: Action) -> jax.Array:
        """Whether no action has a higher value than `action`."""
        which = self.config.approximator.matches(action, self.num_actions)
        return (which & policies.is_greedy(self.redrawn(None).values(obs))).any()

    def read(self, transition: Transition) -> Transition:
        """The transition as arrays, less the fields that this learner does not use."""
        return reading.read(self.config, transition)

    def faults(self, transition: Transition) -> dict[str, jax.Array]:
        """What can make one transition unusable, in words, and whether it does."""
        return reading.faults(self.config, self.num_actions, transition)

    def own_faults(self) -> dict[str, jax.Array]:
        """What can keep this state from taking any transition, in words, and whether it does."""
        return {}

    def diagnostics(self, key: jax.Array) -> dict[str, jax.Array]:
        """Signs that the settings bias what is learnt, which a sweep records at each point."""
        return {}

    def cut_episode(self) -> Self:
        """The state with nothing left that would join the steps so far to the next one."""
        fields = {name: getattr(self, name) for name in self.episodic if hasattr(self, name)}
        return self.replace(**vectors.zeros_like(fields))


class State(BaseState[C]):
    """Adds the weights `params`, and `opt_state`, the step rule's memory, which is empty for SGD.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> config = fa.learner.GradientConfig(fa.Linear(fa.features.OneHot(2)), step_size=0.5)
        >>> state = fa.learner.State.create(config, jax.random.key(0), 0)
        >>> state.ascend(3.0, state.gradient(1)).params.tolist()
        [0.0, 1.5]
    """

    params: Vector
    opt_state: Memory

    @classmethod
    def create(
        cls,
        config: Config,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **fields: Any,
    ) -> Self:
        def opt_state(params: Vector) -> Memory:
            step_size = schedules.value_at(getattr(config, "step_size", 0), 0)
            memory = _step_rule(config).init(params, step_size)
            # Copied, since donation needs distinct arrays and a rule may return the weights.
            return jax.tree.map(lambda x: jnp.array(x, jnp.result_type(x)), memory)

        return super().create(
            config, key, obs, num_actions, params=lambda w: w, opt_state=opt_state, **fields
        )

    def step_sizes(self) -> Vector:
        """The step size of each weight, for a step rule that learns them."""
        rule = _step_rule(self.config)
        if not hasattr(rule, "step_sizes"):
            raise checks.InputError(
                f"{type(rule).__name__} learns no step sizes; try step_rule=fa.step_rules.Autostep()"
            )
        return rule.step_sizes(self.opt_state, self.params, self.step_size)

    def ascend(self, error: ArrayLike, direction: Vector, gradient: Vector | None = None) -> Self:
        """w ← w + α · error · direction, or the step rule's version of that.

        Args:
            gradient: if `direction` is a trace, the gradient that was just added to it.
        """
        gradient = direction if gradient is None else gradient
        step = Step(self.step_size, jnp.asarray(error), gradient, direction)
        rule = _step_rule(self.config)
        result = rule.update(self.opt_state, self.params, step)
        if _shapes(result) != _shapes((self.opt_state, self.params)):
            raise checks.InputError(
                f"{type(rule).__name__}.update must return its memory and the weights, in that "
                "order, each with the structure and shapes that it was given"
            )
        return self.replace(opt_state=result[0], params=result[1])

    def descend(self, gradient: Vector) -> Self:
        """w ← w − α · gradient, or the step rule's version of that."""
        check_takes_minibatches(_step_rule(self.config))
        return self.ascend(-1.0, _shaped_like(self.params, gradient))

    def ascend_repeatedly(
        self,
        count: ArrayLike,
        step: Callable[[Self, jax.Array], tuple[ArrayLike, Vector]],
        *,
        usually: int = 0,
    ) -> Self:
        """`count` steps in a row; `step(state, i)` gives the error and direction of the i-th.

        Args:
            usually: a number that `count` seldom passes, which spares an accelerator its waits.
        """

        def turn(i: jax.Array, learnt: tuple[Vector, Any]) -> tuple[Vector, Any]:
            state = self.replace(params=learnt[0], opt_state=learnt[1])
            with vectors.keeping_gradients_sparse():
                state = state.ascend(*step(state, i))
            return state.params, state.opt_state

        params, opt_state = xla.repeat(count, turn, (self.params, self.opt_state), usually=usually)
        return self.replace(params=params, opt_state=opt_state)


def _shaped_like(params: Vector, x: Vector) -> Vector:
    return vectors.SparseGradient.of(x, params.shape) if type(x) is vectors.Sparse else x


def _step_rule(config: Config) -> StepRule:
    return getattr(config, "step_rule", None) or Optimizer(getattr(config, "optimizer", "sgd"))


def _shapes(tree: Any) -> Any:
    return jax.tree.structure(tree), [jnp.shape(leaf) for leaf in jax.tree.leaves(tree)]

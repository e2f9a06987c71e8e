"""Deep Q-network (Mnih et al. 2015; Sutton and Barto, section 16.5)."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import optax

from jaxrl_fa import _xla as xla
from jaxrl_fa import learner, returns, schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.pytrees import optional
from jaxrl_fa._config.settings import LEAF, part
from jaxrl_fa.approximators import stages
from jaxrl_fa.approximators.base import Action, Approximator
from jaxrl_fa.distributions import Categorical, Distribution, Scalar
from jaxrl_fa.distributions.minibatches import Backups, OverMinibatch
from jaxrl_fa.distributions.outputs import Distributional, distributional
from jaxrl_fa.distributions.scalar import Loss, check_loss
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import ClipRewards, Epsilon, NumEnvs, Optimizer, StepSize
from jaxrl_fa.learner.reading import with_clipped_reward
from jaxrl_fa.learner.replaying import LearningStarts, TrainPeriod
from jaxrl_fa.transition import Obs, Transition, as_arrays, batch_of_one
from jaxrl_fa.vectors import Vector

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]

Target = Callable[[Any, Transition, jax.Array], jax.Array]
"""From the state, a minibatch and its discounts, which are 0 at a terminal state, to its targets."""

Double = Annotated[bool, checks.flag, "Let the online weights pick the target's action."]
Steps = Annotated[int, checks.count, "Rewards in a target."]

_DIAGNOSED_TRANSITIONS = 128


class Config(learner.ControlConfig, learner.ReplayConfig):
    """Settings of DQN. Starts and periods count transitions, however many environments give them.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        variable_discount: keep each transition's own discount. Default: False.
        extras: an example of each array of `Transition.extras` to keep, by name.
        step_size: α, the learning rate. Default: Linear(0.001, 5e-05, 300000).
        optimizer: a name such as adam, or a function from α to an optax optimiser. Default:
            "adam".
        step_rule: an `fa.step_rules.StepRule`, in place of `optimizer`.
        replay_capacity: transitions that replay keeps. Default: 50000.
        batch_size: transitions in a minibatch. Default: 32.
        learning_starts: transitions to collect before training. Default: 1000.
        train_period: transitions between trainings. Default: 4.
        frame_stack: store each frame once, given observations that are stacks of this many
            frames.
        gradient_steps: minibatches at each train_period. Default: 1.
        priorities: an `fa.replay.Priorities`; None is uniform.
        epsilon: ε, the chance of a random action. Default: Linear(1, 0.05, 20000).
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        target_period: transitions between target updates. Default: 500.
        tau: how far a target update moves: 1 is a copy. Default: 1.0.
        loss: squared, huber, or `(values, targets) -> losses`. Default: "squared".
        double: let the online weights pick the target's action. Default: False.
        n: rewards in a target. Default: 1.
        clip_rewards: learn from rewards clipped to [-1, 1]. Default: False.
        num_envs: environments that each run steps side by side. Default: 1.
        target: `(state, batch, discounts) -> targets`; the discounts are 0 at a terminal state.
        distribution: an `fa.distributions.Distribution`, in place of `loss`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import dqn
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> settings = dict(step_size=0.5, optimizer="sgd", learning_starts=0, train_period=1)
        >>> config = dqn.Config(table, **settings)
        >>> state = dqn.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> dqn.predict(dqn.update(state, step), 0).round(3).tolist()
        [2.0, 0.0]
    """

    step_size: StepSize = schedules.Linear(1e-3, 5e-5, 300_000)
    optimizer: Optimizer = "adam"
    epsilon: Epsilon = schedules.Linear(1.0, 0.05, 20_000)
    learning_starts: LearningStarts = 1_000
    train_period: TrainPeriod = 4
    target_period: Annotated[int, checks.count, LEAF, "Transitions between target updates."] = 500
    tau: Annotated[
        float, checks.positive_fraction, LEAF, "How far a target update moves: 1 is a copy."
    ] = 1.0
    loss: Annotated[Loss, check_loss, "squared or huber."] = "squared"
    double: Double = False
    n: Steps = 1
    clip_rewards: ClipRewards = False
    num_envs: NumEnvs = 1
    target: Annotated[Target | None, checks.optional(checks.function)] = optional()
    distribution: Annotated[Distribution | None, part(Distribution), LEAF] = optional()

    def check(self) -> None:
        super().check()
        if self.target is not None and self.double:
            raise checks.InputError("target takes the place of double; set double=False")
        self.refuse_both("distribution", "loss")
        if not self.is_scalar:
            stages.check_has_outputs("distribution", self.approximator)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.distribution, Scalar | None)

    @property
    def over_minibatch(self) -> OverMinibatch:
        return OverMinibatch(self.distribution or Scalar(self.loss))

    @property
    def value_function(self) -> Approximator:
        if self.is_scalar or self.distribution is None:
            return self.approximator
        return distributional(self.approximator, self.distribution)


class State(learner.ReplayState[Config]):
    """Adds the target weights w⁻ and the time since they were updated."""

    target_params: Vector
    target_clock: jax.Array

    @classmethod
    def create(
        cls,
        config: learner.Config,
        key: jax.Array,
        obs: Obs,
        /,
        num_actions: int | None = None,
        **fields: Any,
    ) -> Self:
        own = {
            "target_params": lambda w: jax.tree.map(jnp.copy, w),  # distinct, to allow donation
            "target_clock": jnp.zeros((), jnp.int32),
        }
        return super().create(config, key, obs, num_actions, **own | fields)

    @property
    def noisy_target_params(self) -> Vector:
        return self.noisy(self.target_params, draw=1)

    def target_values(self, obs: Obs) -> jax.Array:
        """q̂(obs, ·, w⁻) for each of a batch of observations."""
        return self.config.value_function.batch_values(self.noisy_target_params, obs)

    def target_outputs(self, obs: Obs, action: Action = None) -> jax.Array:
        """What stands for the return under w⁻, for a batch: that of `action`, or of every action."""
        function, params = self.config.value_function, self.noisy_target_params
        if action is not None:
            return function.batch_value(params, obs, action)
        every = function.outputs if isinstance(function, Distributional) else function.batch_values
        return every(params, obs)

    def choosing_values(self, obs: Obs) -> jax.Array:
        """The values that choose a target's action: those under w⁻, or with `double` under w."""
        if not self.config.double:
            return self.target_values(obs)
        return self.config.value_function.batch_values(self.noisy(self.params, draw=2), obs)

    def backups(self, batch: Transition) -> Backups:
        """R + γ q̂(S′, A*, w⁻), where A* is the best action by `choosing_values`."""
        config, q = self.config, self.choosing_values(batch.next_obs)
        if config.is_scalar and not config.double:
            outputs = q.max(1)
        else:
            outputs = self.target_outputs(batch.next_obs, config.approximator.action(q.argmax(1)))
        return Backups(batch.reward, outputs)

    def return_distribution(self, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """The returns that each action may bring from `obs`, and their probabilities."""
        function = self.config.value_function
        if not isinstance(function, Distributional):
            raise checks.InputError("this agent learns only means; give its config a distribution")
        batch = batch_of_one(as_arrays(obs))
        return jax.vmap(function.distribution.masses)(function.outputs(self.params, batch)[0])

    def diagnostics(self, key: jax.Array) -> dict[str, jax.Array]:
        """`support_clipping`: how far a Categorical's bounds move targets, as a share of rewards."""
        config, categorical = self.config, self.config.distribution
        if not isinstance(categorical, Categorical) or config.target is not None:
            return {}
        batch, discounts = self.replay.sample_n_step(
            key, _DIAGNOSED_TRANSITIONS, config.n, config.gamma
        )
        moved = config.over_minibatch.mixed(
            categorical.clipping, self.backups(batch), discounts, batch.terminated
        ).sum()
        rounding = 1e-3 * (categorical.high - categorical.low)  # in case no reward was drawn
        return {"support_clipping": jnp.minimum(moved / (abs(batch.reward).sum() + rounding), 1)}


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = the target − q̂(S, A, w), for one transition. With a distribution, the δ of the means."""
    config, t = state.config, with_clipped_reward(state.config, state.read(transition))
    batch = batch_of_one(t.replace(discount=None))
    discounts = jnp.full(1, returns.discount(t, config.gamma))
    if config.is_scalar:
        target = _targets(state, batch, discounts)
    else:
        each = config.over_minibatch
        target = each.mixed(each.mean_target, state.backups(batch), discounts, batch.terminated)
    return jax.lax.stop_gradient(target[0]) - state.value(t.obs, t.action)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """Store the transition; when due, take a step (16.3) on a minibatch, and move w⁻ toward w."""
    config = state.config
    state = state.store_and_train(with_clipped_reward(config, transition), _learn, config.n)

    due, clock = schedules.tick(state.target_clock, transition.reward.size, config.target_period)
    tau = 1 - (1 - config.tau) ** due
    target_params = xla.when(
        due > 0, lambda old: optax.incremental_update(state.params, old, tau), state.target_params
    )
    return state.replace(target_params=target_params, target_clock=clock)


def _targets(state: State, batch: Transition, discounts: jax.Array) -> jax.Array:
    config, each = state.config, state.config.over_minibatch
    if config.target is not None:
        return config.target(state, batch, jnp.where(batch.terminated, 0, discounts))
    return each.mixed(each.distribution.target, state.backups(batch), discounts, batch.terminated)


def _learn(state: State, minibatch: learner.Minibatch) -> tuple[Vector, jax.Array]:
    """The gradient of the minibatch's mean loss, and each transition's error."""
    batch, discounts, weights = minibatch
    function, each = state.config.value_function, state.config.over_minibatch
    targets = jax.lax.stop_gradient(_targets(state, batch, discounts))
    inputs = state.noisy(state.params), batch.obs, batch.action
    gradient = function.loss_gradient(*inputs, lambda q: (weights * each.losses(q, targets)).mean())
    return gradient, each.errors(function.batch_value(*inputs), targets)

"""What the learners that wait for an episode's end share."""

from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrl_fa import _xla as xla
from jaxrl_fa import returns
from jaxrl_fa._config import checks
from jaxrl_fa.learner import reading
from jaxrl_fa.learner.config import BufferConfig, Config, GradientConfig
from jaxrl_fa.learner.state import C, State
from jaxrl_fa.replay import Ring
from jaxrl_fa.transition import Obs, Transition
from jaxrl_fa.vectors import Vector


class EpisodeConfig(GradientConfig, BufferConfig):
    """For learners that keep a whole episode.

    Examples:
        >>> import jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> fa.learner.EpisodeConfig(table).max_episode_steps
        10000
    """

    max_episode_steps: Annotated[int, checks.count, "The longest episode that can be kept."] = (
        10_000
    )


class EpisodeState(State[C]):
    """Adds the episode so far, and room for its returns.

    Work is done only at an episode's end, and in proportion to its length, not to the buffer's.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> table = fa.Linear(fa.features.OneHot(2))
        >>> config = fa.learner.EpisodeConfig(table, step_size=0.5)
        >>> state = fa.learner.EpisodeState.create(config, jax.random.key(0), 0)
        >>> step = fa.Transition(obs=0, reward=4, next_obs=1, terminated=True, truncated=False)
        >>> state, due = state.remember(state.read(step))
        >>> state.learn_forward(due, lam=1).params.tolist()
        [2.0, 0.0]
    """

    episode: Ring
    targets: jax.Array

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
        assert isinstance(config, EpisodeConfig)
        return super().create(
            config,
            key,
            obs,
            num_actions,
            episode=Ring.create(reading.example(config, obs), config.max_episode_steps),
            targets=jnp.zeros(config.max_episode_steps),
            **fields,
        )

    def remember(self, transition: Transition) -> tuple[Self, jax.Array]:
        """The state with one more transition, and how many are now due: all of them, or none."""
        # Under jit an overflow cannot raise, so it spoils the weights rather than cut the episode.
        reward = jnp.where(self._is_full, jnp.nan, transition.reward)
        episode = self.episode.add(transition.replace(reward=reward))
        return self.replace(episode=episode), jnp.where(transition.done, episode.size, 0)

    def learn_forward(self, due: jax.Array, lam: ArrayLike) -> Self:
        """Work out every return from the present weights, then step toward each from first to last."""

        def back(i: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            position = due - 1 - i
            result = self._return(self.episode.get(position), lam, carry[1])
            return xla.put(carry[0], position, result), result

        targets, _ = xla.repeat(due, back, (self.targets, jnp.zeros(())))
        state = self.ascend_repeatedly(
            due, lambda state, i: state._toward(self.episode.get(i), targets[i])
        )
        return state.replace(targets=targets, episode=self.episode.cleared(due > 0))

    def learn_backward(self, due: jax.Array, lam: ArrayLike) -> Self:
        """Step from last to first, each return coming from the weights as the step before left them."""

        def back(
            i: jax.Array, carry: tuple[Vector, Any, jax.Array]
        ) -> tuple[Vector, Any, jax.Array]:
            state = self.replace(params=carry[0], opt_state=carry[1])
            t = self.episode.get(due - 1 - i)
            result = state._return(t, lam, carry[2])
            state = state.ascend(*state._toward(t, result))
            return state.params, state.opt_state, result

        params, opt_state, _ = xla.repeat(due, back, (self.params, self.opt_state, jnp.zeros(())))
        return self.replace(
            params=params, opt_state=opt_state, episode=self.episode.cleared(due > 0)
        )

    def own_faults(self) -> dict[str, jax.Array]:
        fault = f"an episode is longer than max_episode_steps={self.episode.capacity:,}; raise it"
        return {fault: self._is_full}

    def cut_episode(self) -> Self:
        return super().cut_episode().replace(episode=self.episode.cleared())

    @property
    def _is_full(self) -> jax.Array:
        return self.episode.size == self.episode.capacity

    def _return(self, t: Transition, lam: ArrayLike, next_return: jax.Array) -> jax.Array:
        """The λ-return; off-policy, ρG + (1 − ρ) v̂(S) (12.22)."""
        next_value = self.value(t.next_obs, t.next_action)
        result = returns.lambda_step(t, self.config.gamma, lam, next_value, next_return)
        if self.num_actions is not None:
            return result
        return jax.lax.stop_gradient(t.ratio * result + (1 - t.ratio) * self.value(t.obs))

    def _toward(self, t: Transition, target: jax.Array) -> tuple[jax.Array, Vector]:
        return target - self.value(t.obs, t.action), self.gradient(t.obs, t.action)

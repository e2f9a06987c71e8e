"""Differential semi-gradient SARSA, for continuing tasks (Sutton and Barto, section 10.3)."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa import learner, schedules
from jaxrl_fa._config import checks
from jaxrl_fa.control import sarsa
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Gamma, StepSize
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]

is_continuing = True


class Config(sarsa.Config):
    """Settings of differential SARSA."""

    refuses = ("discount",)

    gamma: Annotated[Gamma, "Always 1: the average reward takes the place of a discount."] = 1.0
    beta: Annotated[StepSize, "β, the learning rate of the average reward."] = 0.01

    def check(self) -> None:
        super().check()
        if isinstance(self.gamma, float) and self.gamma != 1:
            raise checks.InputError(
                f"differential SARSA does not discount: gamma must be 1, not {self.gamma}"
            )


needs_next_action = "next_action" in Config.needs


class State(learner.State[Config]):
    """Adds R̄, the estimate of the average reward."""

    average_reward: jax.Array


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions, average_reward=jnp.zeros(()))


def td_error(state: State, transition: Transition) -> jax.Array:
    """δ = R − R̄ + q̂(S′, A′, w) − q̂(S, A, w) (10.11)."""
    return sarsa.td_error(state, transition) - jax.lax.stop_gradient(state.average_reward)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """R̄ ← R̄ + β δ, and w ← w + α δ ∇q̂(S, A, w) (10.12)."""
    delta, beta = td_error(state, transition), schedules.value_at(state.config.beta, state.step)
    state = state.ascend(delta, state.gradient(transition.obs, transition.action))
    return state.replace(average_reward=state.average_reward + beta * delta)

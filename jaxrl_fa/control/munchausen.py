"""Munchausen DQN (Vieillard et al. 2020): DQN with the log of its own policy added to the reward."""

from typing import Annotated

import jax
import jax.numpy as jnp

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa.control import dqn
from jaxrl_fa.control.dqn import act, predict, td_error, update
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(dqn.Config):
    """Settings of Munchausen DQN. With `fa.distributions.Implicit` it is their M-IQN.

    Attributes:
        temperature: τ of the policy softmax(q̂ / τ) in the target. Default: 0.03.
        bonus_scale: α, on the log of the policy. 0 gives soft DQN. Default: 0.9.
        bonus_limit: τ log π is clipped at minus this. Default: 1.0.

    The other fields are those of `dqn.Config`, but for `target`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import munchausen
        >>> config = munchausen.Config(fa.Linear(fa.features.OneHot(1)), temperature=1)
        >>> state = munchausen.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> round(float(munchausen.td_error(state, step)), 3)  # 4 + 0.9 log ½
        3.376
    """

    temperature: Annotated[float, checks.positive, LEAF, "τ of the policy in the target."] = 0.03
    bonus_scale: Annotated[float, checks.fraction, LEAF, "α, on the log of the policy."] = 0.9
    bonus_limit: Annotated[
        float, checks.non_negative, LEAF, "τ log π is clipped at minus this."
    ] = 1.0

    def check(self) -> None:
        super().check()
        if self.target is not None:
            raise checks.InputError("munchausen has its own target; give yours to dqn")


class State(dqn.State):
    """DQN's state, with another target."""

    config: Config

    def backups(self, batch: Transition) -> dqn.Backups:
        """R + α [τ log π(A|S)] + γ Σₐ π(a|S′) (q̂(S′, a, w⁻) − τ log π(a|S′)).

        π is softmax(q̂ / τ) under w⁻, or at S′ with `double` under w.
        """
        config, tau, beta = self.config, self.config.temperature, 1 / self.config.temperature
        q = self.target_values(batch.obs)
        taken = config.over_minibatch.means(self.target_outputs(batch.obs, batch.action))
        # log π(A) = log π(the best action) + β (q̂(A) − max q̂), for any A, even between candidates.
        scaled_log_pi = tau * jax.nn.log_softmax(q * beta).max(1) + (taken - q.max(1))
        bonus = jnp.clip(scaled_log_pi, -config.bonus_limit, 0)

        log_pi = jax.nn.log_softmax(self.choosing_values(batch.next_obs) * beta)
        return dqn.Backups(
            rewards=batch.reward + config.bonus_scale * bonus,
            chances=jnp.exp(log_pi),
            shifts=-tau * log_pi,
            outputs=self.target_outputs(batch.next_obs),
        )


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)

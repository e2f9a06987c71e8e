"""Parts as a user would write them."""

import jax
import jax.numpy as jnp

import jaxrl_fa as fa


class Counting(fa.Settings, fa.policies.Exploration):
    """Prefers the actions that it has taken least."""

    power: float = 2.0

    def init(self, obs, num_actions):
        return jnp.zeros(num_actions)

    def observe(self, counts, transition):
        return counts.at[transition.action].add(1)

    def probabilities(self, q, now):
        return (1 + now.memory) ** -self.power


class Normalised(fa.Settings, fa.step_rules.StepRule):
    """Divides each weight's step by the root of the sum of its squared gradients."""

    floor: float = 1.0

    def init(self, params, step_size):
        return fa.vectors.zeros_like(params)

    def update(self, squares, params, step):
        x, z = fa.vectors.dense(step.gradient), fa.vectors.dense(step.trace)
        squares = jax.tree.map(lambda total, x: total + x**2, squares, x)
        change = jax.tree.map(lambda z, total: z / jnp.sqrt(self.floor + total), z, squares)
        return squares, fa.vectors.add(params, change, step.step_size * step.error)


class Quantiles(fa.Settings, fa.distributions.Distribution):
    """The quartiles ¼ and ¾, by the pinball loss."""

    size = 2

    def mean(self, outputs):
        return outputs.mean()

    def target(self, reward, discount, next_outputs):
        return reward + discount * next_outputs

    def loss(self, outputs, target):
        errors = target[:, None] - outputs
        return (errors * (jnp.array([0.25, 0.75]) - (errors < 0))).mean(0).sum()


class Greatest(fa.Settings, fa.replay.Priorities):
    """Replays the transitions with the greatest last errors, new ones first, at falling weights."""

    decay: float = 0.5

    def init(self, slots):
        return jnp.full(slots, -1.0)

    def add(self, errors, replay):
        return errors.at[replay.newest].set(1e6)

    def draw(self, errors, replay, key, count, step):
        return jnp.argsort(-errors)[:count], self.decay ** jnp.arange(count)

    def update(self, errors, indices, new):
        return errors.at[indices].set(jnp.where(errors[indices] < 0, -1, new))


def munchausen(state, batch, discounts, tau=0.5, alpha=0.9):
    now, later = state.target_values(batch.obs), state.target_values(batch.next_obs)
    log_pi = jax.nn.log_softmax(now / tau)[jnp.arange(len(now)), batch.action]
    soft_value = tau * jax.nn.logsumexp(later / tau, axis=1)
    return batch.reward + alpha * jnp.clip(tau * log_pi, -1, 0) + discounts * soft_value

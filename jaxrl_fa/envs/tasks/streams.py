"""Endless streams with nothing to control, on which step sizes and predictions are studied."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from numpy.typing import ArrayLike

from jaxrl_fa._config import checks
from jaxrl_fa._numerics import randomness
from jaxrl_fa.envs.base import Env, Outcome


class TrackingState(NamedTuple):
    inputs: jax.Array
    signs: jax.Array
    time: jax.Array


class Tracking(Env[TrackingState]):
    """Sutton's (1992) drifting regression. The reward is ±x₁ ± … ± x₅ of the last observation.

    Inputs are standard normal, and the others are irrelevant. Every `period` steps one sign flips.
    Learn it with γ = 0, where δ² is the paper's squared error.

    Args:
        inputs: how many there are.
        relevant: how many of the first ones count.
        period: the steps between flips.
        scale: a factor on what is observed, or one for each input. Rewards stay as they are.
    """

    num_actions, action_space, is_continuing = 1, spaces.Discrete(1), True

    def __init__(
        self, inputs: int = 20, relevant: int = 5, period: int = 20, scale: ArrayLike = 1.0
    ) -> None:
        self.inputs, self.period = checks.count("inputs", inputs), checks.count("period", period)
        self.relevant = checks.whole("relevant", relevant, least=1, most=self.inputs)
        scales = checks.each(checks.positive)("scale", scale)
        if len(scales) not in (1, self.inputs):
            raise checks.InputError(f"scale needs one number or {self.inputs}, not {len(scales)}")
        self.scale = scales if len(scales) > 1 else scales[0]
        self.protocol = dict(vars(self))
        self.bounds = np.full(self.inputs, -np.inf), np.full(self.inputs, np.inf)

    def reset(self, key: jax.Array) -> tuple[TrackingState, jax.Array]:
        sign_key, input_key = randomness.split(key)
        signs = 2.0 * randomness.to_index(randomness.bits(sign_key, self.relevant), 2) - 1
        inputs = randomness.normal(input_key, self.inputs)
        return TrackingState(inputs, signs, jnp.int32(0)), inputs * np.array(self.scale)

    def step(
        self, key: jax.Array, state: TrackingState, action: jax.Array
    ) -> Outcome[TrackingState]:
        flip_key, input_key = randomness.split(key)
        reward = (state.signs * state.inputs[: self.relevant]).sum()
        time = (state.time + 1) % self.period
        chosen = randomness.to_index(randomness.bits(flip_key, 1), self.relevant)
        signs = jnp.where((time == 0) & (jnp.arange(self.relevant) == chosen), -1, 1) * state.signs
        inputs = randomness.normal(input_key, self.inputs)
        return Outcome(
            TrackingState(inputs, signs, time), inputs * np.array(self.scale), reward, False
        )


class ConditioningState(NamedTuple):
    """Steps since each stimulus last began, and steps until the next US and the next trial."""

    ages: jax.Array
    until_us: jax.Array
    until_trial: jax.Array


class TraceConditioning(Env[ConditioningState]):
    """The trace-conditioning stream of Rafiee et al. (2022). The reward is the US.

    A trial begins with a conditioned stimulus (CS) of 4 steps. After a gap, an unconditioned one
    (US) lasts for 2. Distractors last for 4, and number k begins once in 10·k steps on average.
    The paper's γ is 1 − 1 / the mean `interval`.

    Args:
        interval: the fewest and the most steps from the start of the CS to that of the US.
        rest: the same from the start of the US to the next trial.
        distractors: how many there are.
        memory: with 0, the observation is the paper's: whether the CS, the US and each distractor
            is on. Otherwise each has a row of this length, with a 1 at the steps since it last
            began, which gives a linear learner the memory that it needs.
    """

    num_actions, action_space, is_continuing = 1, spaces.Discrete(1), True

    def __init__(
        self,
        interval: tuple[int, int] = (7, 13),
        rest: tuple[int, int] = (80, 120),
        distractors: int = 10,
        memory: int = 20,
    ) -> None:
        self.interval, self.rest = _range("interval", interval), _range("rest", rest)
        self.distractors = checks.whole("distractors", distractors)
        self.memory = checks.whole("memory", memory)
        self.protocol = dict(vars(self))
        self._lengths = np.array([4, 2] + [4] * self.distractors)
        self._long_ago = max(self.memory, 4)
        size = len(self._lengths) * max(self.memory, 1)
        self.bounds = np.zeros(size), np.ones(size)

    def reset(self, key: jax.Array) -> tuple[ConditioningState, jax.Array]:
        ages = jnp.full(len(self._lengths), self._long_ago, jnp.int32)
        out = self.step(key, ConditioningState(ages, jnp.int32(0), jnp.int32(1)), jnp.int32(0))
        return out.state, out.obs

    def step(
        self, key: jax.Array, state: ConditioningState, action: jax.Array
    ) -> Outcome[ConditioningState]:
        bits = randomness.bits(key, len(self._lengths))
        interval, rest = (
            low + randomness.to_index(bits[i], high - low + 1)
            for i, (low, high) in enumerate((self.interval, self.rest))
        )
        has_trial, has_us = state.until_trial == 1, state.until_us == 1
        distracts = randomness.to_uniform(bits[2:]) < 0.1 / np.arange(1, self.distractors + 1)
        begins = jnp.concatenate([jnp.stack([has_trial, has_us]), distracts])
        ages = jnp.where(begins, 0, jnp.minimum(state.ages + 1, self._long_ago))
        state = ConditioningState(
            ages,
            until_us=jnp.where(has_trial, interval, state.until_us - 1),
            until_trial=jnp.where(has_trial, interval + rest, state.until_trial - 1),
        )
        is_on = ages < self._lengths
        obs = ages[:, None] == jnp.arange(self.memory) if self.memory else is_on
        return Outcome(state, obs, is_on[1].astype(float), False)


def _range(name: str, value: object) -> tuple[int, int]:
    ends = checks.each(checks.count)(name, value)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise checks.InputError(f"{name} must be a number of steps, or the fewest and the most")
    return ends[0], ends[-1]

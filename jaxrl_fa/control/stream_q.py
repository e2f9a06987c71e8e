"""Stream Q(λ) (Elsayed et al. 2024): deep Q(λ) from one transition at a time.

It relies on a sparsely initialised network with layer norm: `fa.networks.Streaming`.
"""

from typing import Annotated

import jax

from jaxrl_fa import learner, schedules, traces, vectors
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF
from jaxrl_fa.learner import act, predict
from jaxrl_fa.learner.config import Epsilon, Lambda, StepSize
from jaxrl_fa.learner.streaming import NormalizeObservations, ScaleRewards, StreamState, td_error
from jaxrl_fa.step_rules import ObGD
from jaxrl_fa.transition import Obs, Transition

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(learner.ControlConfig):
    """Settings of stream Q. Only a bare `fa.Neural` can have its observations normalised.

    Attributes:
        approximator: such as `fa.Linear(features)` or `fa.Neural(module)`.
        gamma: γ, the discount. Default: 0.99.
        epsilon: ε, the chance of a random action. Default: Linear(1, 0.01, 20000).
        exploration: an `fa.policies.Exploration`, in place of `epsilon`.
        step_size: α, the learning rate. Default: 1.0.
        lam: λ, from one-step TD at 0 to Monte Carlo at 1. Default: 0.8.
        kappa: κ: larger values bound steps more tightly. Default: 2.0.
        normalize_observations: standardise a network's inputs, except labels such as state
            numbers. Default: True.
        scale_rewards: divide rewards by the spread of their trace. Default: True.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import stream_q
        >>> table = fa.Linear(fa.features.OneHot(1))
        >>> config = stream_q.Config(table, kappa=1)
        >>> state = stream_q.init(config, jax.random.key(0), obs=0, num_actions=2)
        >>> ends = dict(terminated=True, truncated=False)
        >>> step = fa.Transition(obs=0, action=0, reward=4, next_obs=0, **ends)
        >>> stream_q.predict(stream_q.update(state, step), 0).round(3).tolist()
        [1.0, 0.0]
    """

    step_size: StepSize = 1.0
    epsilon: Epsilon = schedules.Linear(1.0, 0.01, 20_000)
    lam: Lambda = 0.8
    kappa: Annotated[float, checks.positive, LEAF, "κ: larger values bound steps more tightly."] = (
        2.0
    )
    normalize_observations: NormalizeObservations = True
    scale_rewards: ScaleRewards = True

    @property
    def step_rule(self) -> ObGD:
        """Always ObGD, with this config's κ."""
        return ObGD(self.kappa)


State = StreamState[Config]


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return State.create(config, key, obs, num_actions)


@learner.update_rule
def update(state: State, transition: Transition) -> State:
    """z ← γλz + ∇q̂(S, A, w), then w ← w + α δ z, with α bounded by `fa.step_rules.ObGD`.

    If A is not greedy the trace is cut after this step, as in the authors' code.
    """
    config, t, x = state.config, transition, state.gradient(transition.obs, transition.action)
    z = vectors.add(state.trace, x)
    delta, cut = td_error(state, t), t.done | ~state.is_greedy(t.obs, t.action)
    state = state.counted(t).ascend(delta, z, x)
    return state.replace(trace=traces.decay(z, config.gamma * config.lam, cut))

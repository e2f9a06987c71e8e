"""Rainbow (Hessel et al. 2018): DQN with six of its extensions switched on."""

import dataclasses
from typing import Annotated

import jax

from jaxrl_fa import schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import LEAF, part
from jaxrl_fa.approximators import stages
from jaxrl_fa.control import dqn
from jaxrl_fa.control.dqn import Double, Steps, act, predict, td_error, update
from jaxrl_fa.control.dqn import State as State
from jaxrl_fa.distributions import Categorical, Distribution
from jaxrl_fa.learner.config import Epsilon
from jaxrl_fa.replay import Priorities, Prioritised
from jaxrl_fa.transition import Obs

__all__ = ["Config", "State", "act", "init", "predict", "td_error", "update"]


class Config(dqn.Config):
    """Settings of Rainbow. To leave an extension out, give it `dqn.Config`'s value, or False.

    Attributes:
        priorities: which transitions to replay. Default: Prioritised(0.5, Linear(0.4, 1, 300000)).
        epsilon: ε; 0 leaves exploring to the noise. Default: Linear(1, 0.01, 20000).
        double: let the online weights pick the target's action. Default: True.
        n: rewards in a target. Default: 3.
        distribution: it holds the returns of rewards within ±1. Default: Categorical(-100, 100).
        dueling: sets that field of an `fa.Neural`. Default: True.
        noisy: sets that field of an `fa.Neural`. Default: True.

    The other fields are those of `dqn.Config`.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import rainbow
        >>> network = rainbow.Config(fa.Neural(fa.networks.MLP()), noisy=False).approximator
        >>> network.dueling, network.noisy
        (True, False)
    """

    priorities: Annotated[Priorities | None, part(Priorities), LEAF] = dataclasses.field(
        default=Prioritised(0.5, schedules.Linear(0.4, 1, 300_000)), kw_only=True
    )
    epsilon: Epsilon = schedules.Linear(1.0, 0.01, 20_000)
    double: Double = True
    n: Steps = 3
    distribution: Annotated[Distribution | None, part(Distribution), LEAF] = dataclasses.field(
        default=Categorical(-100, 100), kw_only=True
    )
    dueling: Annotated[bool, checks.flag, "Give a network a dueling head."] = True
    noisy: Annotated[bool, checks.flag, "Give a network noisy layers."] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        network = stages.with_network(
            self.approximator, lambda net: net.replace(dueling=self.dueling, noisy=self.noisy)
        )
        object.__setattr__(self, "approximator", network)


def init(config: Config, key: jax.Array, obs: Obs, num_actions: int) -> State:
    """The first state, for observations like `obs`."""
    return dqn.init(config, key, obs, num_actions)

"""Settings for DQN's descendants, as changes to DQN's own on the same environment.

Atari's are from each method's paper. MinAtar's are from Obando-Ceron and Castro, Revisiting Rainbow
(2021), who ran them all. Those for other environments were tuned here on CartPole and Acrobot.
"""

import optax

from jaxrl_fa.distributions import Categorical, Implicit, Quantile
from jaxrl_fa.presets import published
from jaxrl_fa.presets.budget import ForBudget
from jaxrl_fa.presets.environments import ATARI, EVERY, MINATAR, Fields
from jaxrl_fa.replay import Prioritised
from jaxrl_fa.schedules import DelayedLinear, Linear


def c51_adam(step_size: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam with Bellemare et al.'s ε, which is 0.01 over the size of a minibatch."""
    return optax.adam(step_size, eps=0.01 / 32)


def rainbow_adam(step_size: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam with Hessel et al.'s ε."""
    return optax.adam(step_size, eps=1.5e-4)


def _annealed(exponent: float, usual: float) -> ForBudget:
    return ForBudget(lambda steps: Prioritised(exponent, Linear(0.4, 1, steps)), usual)


_ATARI_STEPS = 5e7
_NATURE = published.ATARI["nature"].settings
_ATARI_ADAM = _NATURE | {
    "optimizer": c51_adam,
    "loss": "squared",
    "step_size": 5e-5,
    "epsilon": DelayedLinear(1, 0.01, 1e6, delay=50_000),
}
_MINATAR = {
    "optimizer": c51_adam,
    "loss": "squared",
    "step_size": 2.5e-4,
    "epsilon": DelayedLinear(1, 0.01, 250_000, delay=1_000),
    "learning_starts": 1_000,
    "train_period": 4,
}
_MINATAR_DISTRIBUTIONAL = _MINATAR | {"step_size": 1e-4}
_MINATAR_PRIORITIES = Prioritised(exponent=0.5, correction=0.5)
_OTHER = {"n": 3}
_UNIT_REWARDS = Categorical(-100, 100)

Changes = dict[str, Fields]

OF_DQN: dict[str, Changes] = {
    "prioritised": {
        EVERY: _OTHER | {"double": True, "priorities": _annealed(0.6, 300_000)},
        MINATAR: _MINATAR | {"priorities": _MINATAR_PRIORITIES},
        ATARI: _NATURE
        | {
            "double": True,
            "priorities": _annealed(0.6, _ATARI_STEPS),
            "step_size": 2.5e-4 / 4,
            "epsilon": DelayedLinear(1, 0.01, 1e6, delay=50_000),
            "target_period": 30_000,
        },
    },
    "noisy": {
        EVERY: _OTHER | {"noisy": True, "epsilon": 0.0},
        MINATAR: _MINATAR | {"noisy": True},
        ATARI: _NATURE | {"noisy": True, "epsilon": 0.0},
    },
    "c51": {
        EVERY: _OTHER | {"distribution": _UNIT_REWARDS},
        MINATAR: _MINATAR_DISTRIBUTIONAL | {"distribution": _UNIT_REWARDS},
        ATARI: _ATARI_ADAM | {"distribution": Categorical(-10, 10), "step_size": 2.5e-4},
    },
    "quantile": {
        EVERY: _OTHER | {"distribution": Quantile(16)},
        MINATAR: _MINATAR_DISTRIBUTIONAL | {"distribution": Quantile(51)},
        ATARI: _ATARI_ADAM | {"distribution": Quantile(200)},
    },
    "iqn": {
        EVERY: _OTHER | {"distribution": Implicit()},
        MINATAR: _MINATAR_DISTRIBUTIONAL | {"distribution": Implicit(32, hidden=128)},
        ATARI: _ATARI_ADAM | {"distribution": Implicit(64, hidden=512)},
    },
}
"""What `preset=` chooses among for `dqn`, on any environment."""

MUNCHAUSEN: Changes = {
    MINATAR: _MINATAR,
    ATARI: _ATARI_ADAM
    | {
        "loss": "huber",
        "epsilon": DelayedLinear(1, 0.01, 250_000, delay=20_000),
        "learning_starts": 20_000,
        "target_period": 8_000,
    },
}

RAINBOW: Changes = {
    EVERY: {"priorities": _annealed(0.5, 300_000)},
    MINATAR: _MINATAR_DISTRIBUTIONAL | {"priorities": _MINATAR_PRIORITIES},
    ATARI: _ATARI_ADAM
    | {
        "distribution": Categorical(-10, 10),
        "priorities": _annealed(0.5, _ATARI_STEPS),
        "optimizer": rainbow_adam,
        "step_size": 6.25e-5,
        "epsilon": 0.0,
        "learning_starts": 20_000,
        "target_period": 8_000,
    },
}

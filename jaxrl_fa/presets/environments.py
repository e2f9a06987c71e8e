"""What presets know of each environment, or family of them. To add one, add a record."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import jax

from jaxrl_fa import features, networks
from jaxrl_fa.approximators import Approximator, Linear, Neural
from jaxrl_fa.envs.games import game2048, tic_tac_toe
from jaxrl_fa.envs.policy import PolicyLike
from jaxrl_fa.envs.tasks import textbook
from jaxrl_fa.transition import Obs

T = TypeVar("T")

Fields = Mapping[str, Any]
"""Values for fields of a config. A config that lacks one of them goes without it."""

# Tables are keyed by an environment's name, or by a shell pattern for the names of a family.
EVERY, MINATAR, ATARI = "*", "*[Mm]in[Aa]tar*", "ALE/*"
JUMANJI, CRAFTAX_PIXELS = "jumanji/*", "craftax/*Pixels*"
PACKAGES = "craftax/*", JUMANJI, "navix/*", "pgx/*"
LANDER = "gymnasium/LunarLander-v*"


class Game(NamedTuple):
    """Which moves are legal, and how to build the afterstate values that suit online control."""

    legal: Callable[[Obs], jax.Array]
    afterstates: Callable[[], Approximator]


class Sample(NamedTuple):
    """The size of a Monte Carlo estimate of the true values, as `fa.exact.Rollouts` takes it."""

    states: int = 200
    rollouts: int = 20
    step_limit: int = 10_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class EnvPreset:
    """One environment's record. The defaults serve any environment that has none.

    Attributes:
        settings: for every learner.
        control: for learners that choose their actions.
        online_control: for those of them that are neither deep nor batch learners.
        batch: for learners that take whole data sets.
        approximator: what every learner gets, if the problem comes with its own features.
        game: set if only some moves are legal.
        network: the approximator of the kind "network", unless the learner has its own.
        has_linear_observations: a large observation is good features, once made `linear_kind`.
        linear_kind: the kind of linear approximator for a large observation.
        unused: entries of a dict observation that an encoding leaves out.
        policy, behaviour: what prediction evaluates and follows; by default, random actions.
        sample: what the command line measures prediction against, if there is no model.
    """

    settings: Fields = dataclasses.field(default_factory=dict)
    control: Fields = dataclasses.field(default_factory=dict)
    online_control: Fields = dataclasses.field(default_factory=dict)
    batch: Fields = dataclasses.field(default_factory=dict)
    approximator: Approximator | None = None
    game: Game | None = None
    network: Approximator = dataclasses.field(default_factory=lambda: Neural(networks.MLP()))
    has_linear_observations: bool = False
    linear_kind: str = "identity"
    unused: tuple[str, ...] = ()
    policy: PolicyLike | None = None
    behaviour: PolicyLike | None = None
    sample: Sample = dataclasses.field(default_factory=Sample)


_UNDISCOUNTED = {"gamma": 1.0}
_PACKAGE = EnvPreset(
    network=Neural(networks.Mixed()), has_linear_observations=True, linear_kind="encoded"
)

ENVIRONMENTS = {
    EVERY: EnvPreset(),
    **dict.fromkeys(PACKAGES, _PACKAGE),
    # Learners bootstrap through the time limit, so no value depends on the clock.
    JUMANJI: dataclasses.replace(_PACKAGE, unused=("step_count",)),
    CRAFTAX_PIXELS: dataclasses.replace(_PACKAGE, has_linear_observations=False),
    MINATAR: EnvPreset(network=Neural(networks.MinAtar()), has_linear_observations=True),
    ATARI: EnvPreset(
        network=Neural(networks.Nature()), sample=Sample(states=16, rollouts=2, step_limit=30_000)
    ),
    "RandomWalk19": EnvPreset(settings=_UNDISCOUNTED),
    "RandomWalk1000": EnvPreset(
        settings=_UNDISCOUNTED, approximator=Linear(features.Aggregation(1000, 10))
    ),
    "BoyanChain": EnvPreset(settings=_UNDISCOUNTED, approximator=Linear(textbook.BOYAN_FEATURES)),
    "Baird": EnvPreset(
        approximator=Linear(textbook.BAIRD_FEATURES, textbook.BAIRD_WEIGHTS),
        policy=textbook.BAIRD_POLICY,
        behaviour=textbook.BAIRD_BEHAVIOUR,
    ),
    "Tracking": EnvPreset(settings={"gamma": 0.0}, has_linear_observations=True),
    "TraceConditioning": EnvPreset(settings={"gamma": 0.9}, has_linear_observations=True),
    # Values start too high, which explores better than chance.
    "MountainCar-v0": EnvPreset(online_control={"epsilon": 0.0}),
    # Early data misses the goal, and a full step blows up.
    "PuddleWorld": EnvPreset(batch={"regularization": 30.0}),
    "TicTacToe": EnvPreset(
        settings=_UNDISCOUNTED, game=Game(tic_tac_toe.legal, tic_tac_toe.approximator)
    ),
    "2048": EnvPreset(
        settings=_UNDISCOUNTED,
        control={"epsilon": 0.0},
        game=Game(game2048.legal, functools.partial(game2048.approximator, game2048.FOUR_TUPLES)),
    ),
}


def look_up(table: Mapping[str, T], name: str, default: T) -> T:
    """A table's entry for the environment of this name. The last match wins, so list families first."""
    return next((table[key] for key in reversed(list(table)) if fnmatchcase(name, key)), default)


def preset_of(name: str) -> EnvPreset:
    """The record of the environment of this name."""
    return look_up(ENVIRONMENTS, name, ENVIRONMENTS[EVERY])

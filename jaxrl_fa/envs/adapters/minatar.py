"""MinAtar under its published protocol (Young and Tian 2019), on gymnax's games."""

import dataclasses
from typing import Annotated, Any

import gymnax
import jax
import jax.numpy as jnp
from gymnax.environments.minatar import (
    MinAsterix,
    MinFreeway,
    asterix,
)

from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import Settings
from jaxrl_fa._numerics import randomness
from jaxrl_fa.envs.adapters.adapter import GymnaxEnv
from jaxrl_fa.envs.adapters.seaquest import QuickSeaquest, Seaquest
from jaxrl_fa.envs.base import Outcome
from jaxrl_fa.transition import Obs

NAMES = tuple(
    f"{game}-MinAtar" for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
)


class Protocol(Settings):
    """The choices that papers differ on.

    Attributes:
        sticky: the chance that the previous action is repeated instead of the chosen one.
        all_actions: all 6 actions, or only those that the game uses.
        original_rules: correct gymnax's games where they depart from the `minatar` package.
        max_steps: the time limit. Freeway ends after 2,501 steps by its own rules.
    """

    sticky: Annotated[float, checks.fraction] = 0.1
    all_actions: Annotated[bool, checks.flag] = True
    original_rules: Annotated[bool, checks.flag] = True
    max_steps: Annotated[int | None, checks.optional(checks.count)] = None


class Asterix(MinAsterix):
    """gymnax's Asterix can spawn into an occupied row and erase what is there; this one cannot."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
        side_key, gold_key, row_key = jax.random.split(key, 3)
        free, due = state.entities[:, 4] == 0, state.spawn_timer == 0
        slot = jnp.where(free, jax.random.uniform(row_key, free.shape), -1).argmax()
        rightward, gold = jax.random.bernoulli(side_key), jax.random.bernoulli(gold_key, 1 / 3)
        entity = jnp.array([9 * ~rightward, slot + 1, rightward, gold, 1], state.entities.dtype)
        state = state.replace(
            entities=jnp.where(
                due & free.any(), state.entities.at[slot].set(entity), state.entities
            ),
            spawn_timer=jnp.where(due, state.spawn_speed, state.spawn_timer),
        )
        state, reward, hit = asterix.step_entities(
            asterix.step_agent(state, self.action_set[action])
        )
        state = asterix.step_timers(state, params).replace(time=state.time + 1, terminal=hit)
        return self.get_obs(state), state, reward, self.is_terminal(state, params), {}


class Freeway(MinFreeway):
    """gymnax leaves Freeway's clock to its time limit; in the original it is a rule of the game."""

    def is_terminated(self, state: Any, params: Any) -> jax.Array:
        return state.time > 2500


_CORRECTED = {"Asterix-MinAtar": Asterix, "Freeway-MinAtar": Freeway, "Seaquest-MinAtar": Seaquest}
_QUICKER = {"Seaquest-MinAtar": QuickSeaquest}


class MinAtar(GymnaxEnv):
    """One game, with bool observations. `protocol` is "published" or "gymnax"."""

    def __init__(self, name: str, protocol: str = "published", **options: Any) -> None:
        game, params = gymnax.make(name)
        rules = Protocol()
        if checks.one_of("published", "gymnax")("protocol", protocol) == "gymnax":
            rules = Protocol(0, False, False, params.max_steps_in_episode)
        self.rules = rules = rules.replace(**options)
        kind = (_CORRECTED if rules.original_rules else _QUICKER).get(name, type(game))
        params = params.replace(max_steps_in_episode=rules.max_steps or checks.MAX_COUNT)
        with jax.enable_x64(False):  # under x64, gymnax's games mix integer types and fail
            game = kind(use_minimal_action_set=not rules.all_actions)
        super().__init__(game, params, dataclasses.asdict(rules))

    def _reset(self, key: jax.Array) -> tuple[Any, Obs]:
        with jax.enable_x64(False):
            state, obs = jax.tree.map(jnp.asarray, super()._reset(key))
        return (state, jnp.zeros((), jnp.int32)), obs.astype(bool)

    def _step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        game, last_action = state
        action = jnp.where(randomness.uniform(key) < self.rules.sticky, last_action, action)
        with jax.enable_x64(False):
            out = super()._step(key, game, action)
        return out._replace(state=(out.state, action), obs=out.obs.astype(bool))

"""pgx's games for one player."""

import functools
from typing import Any

import jax
import pgx

from jaxrl_fa._config import checks
from jaxrl_fa.envs.adapters import packages
from jaxrl_fa.envs.base import Env, Outcome
from jaxrl_fa.transition import Obs, with_mask, without_mask


def make(task: str, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A game by its id. The options are arguments of its constructor."""
    game = pgx.make(checks.one_of(*pgx.available_envs())("pgx game", task))
    _check_one_player(game)
    options = packages.read_options(options, packages.defaults_of(type(game)))
    if "sticky_action_prob" in options:
        checks.fraction("sticky_action_prob", options["sticky_action_prob"])
    return Pgx(type(game)(**options), max_steps)


def adapt(game: pgx.Env, *, max_steps: packages.Limit = ..., **options: Any) -> Env:
    """A game that is already built."""
    packages.read_options(options, {})
    _check_one_player(game)
    return Pgx(game, max_steps)


class Pgx(Env):
    """pgx neither resets nor limits time, so its steps need only be renamed."""

    def __init__(self, game: Any, max_steps: packages.Limit) -> None:
        self._game, self.name = game, f"pgx/{game.id}"
        self.max_steps = packages.time_limit(max_steps, None)
        settings = packages.settings_of(game)
        self.protocol = {**settings, "version": game.version, "max_steps": self.max_steps}
        # MinAtar's masks allow every action.
        self._has_mask = not type(game).__module__.startswith("pgx.minatar.")
        state, obs = jax.eval_shape(lambda: self.reset(jax.random.key(0)))
        self.num_actions = state.legal_action_mask.size
        if (board := without_mask(obs)).dtype == bool:
            self.bounds = [0] * board.size, [1] * board.size

    @functools.partial(jax.jit, static_argnums=0)  # to be traced once, however often it is used
    def reset(self, key: jax.Array) -> tuple[Any, Obs]:
        state = self._game.init(key)
        return state, self._observed(state)

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> Outcome:
        state = self._game.step(state, action, key)
        return Outcome(
            state, self._observed(state), state.rewards, state.terminated, state.truncated
        )

    def _observed(self, state: Any) -> Obs:
        obs = state.observation
        return with_mask(obs, state.legal_action_mask) if self._has_mask else obs


def _check_one_player(game: Any) -> None:
    if game.num_players != 1:
        raise checks.InputError(
            f"pgx's {game.id} has {game.num_players} players, but a learner plays alone; choose "
            "2048 or a MinAtar game such as minatar-breakout"
        )

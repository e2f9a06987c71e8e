"""gymnax's Seaquest, with the same outcomes in less time, and as the `minatar` package has it."""

from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments.minatar import MinSeaquest
from gymnax.environments.minatar import seaquest_helpers as buffers

# The player fires at most once a step, and a bullet crosses the board at a cell a step.
_MOST_BULLETS = buffers.BOARD_SIZE


class QuickSeaquest(MinSeaquest):
    """gymnax tries all 100 slots for bullets against each enemy, which is most of its step's time."""

    def _step_friendly_bullets(self, state: Any) -> tuple[Any, jax.Array]:
        bullets, count = buffers.move_bullets(state.f_bullets, state.f_bullet_count)
        state, fish = _shoot(state.replace(f_bullets=bullets, f_bullet_count=count), "e_fish")
        state, subs = _shoot(state, "e_subs")
        return state, fish + subs

    def _step_enemy_fish(self, state: Any) -> tuple[Any, jax.Array, jax.Array]:
        state, is_rammed = _move(state, "e_fish")
        return *_shoot(state, "e_fish"), is_rammed

    def _step_enemy_subs(self, state: Any, params: Any) -> tuple[Any, jax.Array, jax.Array]:
        state, is_rammed = _move(state, "e_subs")
        state, reward = _shoot(state, "e_subs")
        return _fire(state, params), reward, is_rammed


class Seaquest(QuickSeaquest):
    """A submarine that moves onto a bullet still fires a shot that is due; gymnax's does not."""

    def _step_enemy_subs(self, state: Any, params: Any) -> tuple[Any, jax.Array, jax.Array]:
        state, is_rammed = _move(state, "e_subs")
        return *_shoot(_fire(state, params), "e_subs"), is_rammed


def _enemies(state: Any, kind: str) -> tuple[jax.Array, jax.Array]:
    return getattr(state, kind), getattr(state, f"{kind}_count")


def _with_enemies(state: Any, kind: str, rows: jax.Array, count: jax.Array) -> Any:
    return state.replace(**{kind: rows, f"{kind}_count": count})


def _move(state: Any, kind: str) -> tuple[Any, jax.Array]:
    """The state after some enemies have moved, and whether one met the player before or after."""

    def meets_player(rows: jax.Array, count: jax.Array) -> jax.Array:
        is_there = (rows[:, 0] == state.sub_x) & (rows[:, 1] == state.sub_y)
        return (is_there & buffers.active_mask(count)).any()

    before = _enemies(state, kind)
    after = buffers.move_entities(*before, state.move_speed)
    return _with_enemies(state, kind, *after), meets_player(*before) | meets_player(*after)


def _fire(state: Any, params: Any) -> Any:
    subs, timers = state.e_subs, state.e_subs[:, 4]
    is_due = buffers.active_mask(state.e_subs_count) & (timers == 0)
    shots, count = buffers.append_many(state.e_bullets, state.e_bullet_count, subs[:, :3], is_due)
    timers = jnp.where(is_due, params.enemy_shot_interval, jnp.maximum(timers - 1, 0))
    return state.replace(e_subs=subs.at[:, 4].set(timers), e_bullets=shots, e_bullet_count=count)


def _shoot(state: Any, kind: str) -> tuple[Any, jax.Array]:
    """In each cell that has both, the last bullet and the first enemy are gone. That pays 1."""
    (enemies, count), bullets = _enemies(state, kind), state.f_bullets[:_MOST_BULLETS]
    order, is_enemy = jnp.arange(_MOST_BULLETS), buffers.active_mask(count)
    is_bullet = order < state.f_bullet_count
    cells = bullets[:, 0] * buffers.BOARD_SIZE + bullets[:, 1]
    has_later = ((cells[:, None] == cells) & (order[:, None] < order) & is_bullet).any(1)
    meets = (cells[:, None] == enemies[:, 0] * buffers.BOARD_SIZE + enemies[:, 1]) & is_enemy
    hits = is_bullet & ~has_later & meets.any(1)
    is_hit = (hits[:, None] & (meets.argmax(1)[:, None] == jnp.arange(len(enemies)))).any(0)

    bullets, left = buffers.compact(bullets, is_bullet & ~hits)
    state = state.replace(
        f_bullets=state.f_bullets.at[:_MOST_BULLETS].set(bullets), f_bullet_count=left
    )
    state = _with_enemies(state, kind, *buffers.compact(enemies, is_enemy & ~is_hit))
    return state, hits.sum(dtype=jnp.float32)

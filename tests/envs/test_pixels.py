"""MinAtar against the `minatar` package, and Atari against ale-py's own preprocessing."""

import sys

import gymnax
import jax
import jax.numpy as jnp
import minatar
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from PIL import Image

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa
from jaxrl_fa.envs.adapters import atari, emulator
from jaxrl_fa.envs.base import Outcome
from tests.support import KEY, assert_close, sweep

pytestmark = pytest.mark.slow

GAMES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}


@pytest.mark.parametrize("game", GAMES)
def test_minatar_follows_the_original_step_by_step(game):
    """The two draw random numbers differently, so at each step we try keys until the outcomes match."""
    env, original = fa.envs.make(f"{game}-MinAtar", sticky=0), minatar.Environment(GAMES[game], 0)
    original.seed(0)
    original.env._randomize_cars = lambda initialize=False: (
        None
    )  # Freeway's are copied from ours instead
    rng, keys = np.random.default_rng(0), np.array(jax.random.split(jax.random.PRNGKey(0), 8192))
    reset, step = jax.jit(env.reset), jax.jit(env.step)

    def matching(attempt, outcome=None):
        for key in keys:
            result = attempt(key)
            if game == "Freeway" and (outcome is None or outcome[0]):
                original.env.cars = np.array(result[0][0].cars).tolist()
            if outcome is not None and outcome != (result.reward, result.terminated):
                continue
            is_terminal = outcome is not None and outcome[1]  # whose observation is never read
            if is_terminal or (
                np.array_equal(result[1], original.state())
                and hidden_state_matches(result[0][0], original.env)
            ):
                return result[0]
        pytest.fail(f"no random draw leads to {vars(original.env)}")

    done = True
    for _ in range(400):
        if done:
            original.reset()
            state = matching(reset)
        action = rng.integers(6)
        reward, done = original.act(action)
        state = matching(lambda key, s=state, a=action: step(key, s, a), (reward, done))


def hidden_state_matches(ours, original):
    """A new entity's direction may not show in the observation."""
    if hasattr(ours, "entities"):
        return [row[:4] if row[4] else None for row in ours.entities.tolist()] == original.entities
    names = {"e_fish": "e_fish_count", "e_subs": "e_subs_count", "divers": "divers_count"}
    return not hasattr(ours, "e_fish") or all(
        sorted(np.array(getattr(ours, name))[: int(getattr(ours, count))].tolist())
        == sorted(getattr(original, name))
        for name, count in names.items()
    )


@pytest.mark.parametrize("free", [0, 1])
def test_asterix_never_erases_an_entity(free):
    env = fa.envs.make("Asterix-MinAtar")
    game, last_action = env.reset(KEY)[0]
    entities = jnp.array([[2, row + 1, 1, 0, 1] for row in range(8)]).at[:free].set(0)
    state = game.replace(entities=entities, spawn_timer=0 * game.spawn_timer), last_action
    after = jax.jit(jax.vmap(lambda key: env.step(key, state, 0).state[0].entities))(
        jax.random.split(KEY, 300)
    )
    assert (after[:, free:] == entities[free:]).all()
    assert after[:, :, 4].all()


def test_a_submarine_that_is_hit_as_it_fires_still_fires():
    sub, bullet = [3, 4, 1, 0, 0], [5, 4, 0]  # due to move and to fire; they meet in column 4
    original = minatar.Environment("seaquest", 0)
    original.reset()
    original.env.e_subs, original.env.f_bullets = [list(sub)], [list(bullet)]
    env = fa.envs.make("Seaquest-MinAtar", sticky=0)
    game, last_action = env.reset(KEY)[0]
    game = game.replace(
        e_subs=game.e_subs.at[0].set(jnp.array(sub)),
        e_subs_count=game.e_subs_count + 1,
        f_bullets=game.f_bullets.at[0].set(jnp.array(bullet)),
        f_bullet_count=game.f_bullet_count + 1,
    )
    out = jax.jit(env.step)(KEY, (game, last_action), 0)
    assert (out.reward, out.terminated) == original.act(0) == (1, False)
    assert len(original.env.e_bullets) == 1
    np.testing.assert_array_equal(out.obs, original.state())


@pytest.mark.optimised
def test_freeway_ends_by_its_own_clock():
    data = fa.collect("Freeway-MinAtar", KEY, 2600)
    assert (np.flatnonzero(data.terminated).tolist(), data.truncated.any()) == ([2500], False)


@pytest.mark.parametrize(
    ("protocol", "repeats", "actions", "limit"),
    [("published", 1000, 6, None), ("gymnax", 0, 3, 1000)],
)
def test_minatar_protocols(protocol, repeats, actions, limit):
    env = fa.envs.make("Breakout-MinAtar", protocol=protocol)

    def ask_for_another(state, key):
        after = env.step(key, state, (state[1] + 1) % 3).state
        return after, after[1] == state[1]

    repeated = jax.lax.scan(ask_for_another, env.reset(KEY)[0], jax.random.split(KEY, 10_000))[1]
    assert repeated.sum() == pytest.approx(repeats, rel=0.12)
    assert (env.num_actions, env.max_steps, env.protocol["sticky"]) == (
        actions,
        limit,
        repeats / 10_000,
    )
    assert env.reset(KEY)[1].dtype == bool


def test_atari_frames_equal_ale_pys():
    env = fa.envs.make("ale/pong-v5", sticky=0)
    reference = AtariVectorEnv(
        "pong", 1, full_action_space=True, noop_max=0, use_fire_reset=False, reward_clipping=False
    )
    reference.reset(seed=0)
    state, step = env.reset(KEY)[0], jax.jit(env.step)
    unplayed = emulator.Game(env.rules)
    unplayed.console = emulator.new_console("pong", opening_frames=0)  # as the reference opens
    state = state._replace(snapshot=env.padded(unplayed.save()))
    score = 0
    for i, action in enumerate(np.random.default_rng(0).integers(18, size=150)):
        out = step(KEY, state, action)
        obs, reward, *_ = reference.step(np.array([action]))
        state, score = out.state, score + out.reward
        assert out.reward == reward[0]
        assert i < 4 or abs(np.array(out.obs, int) - obs[0]).max() <= 1
    assert (score < 0, env.num_actions) == (True, 18)


def test_atari_scores_are_whole_games_unclipped_and_runs_do_not_mix():
    env = fa.envs.make("ALE/SpaceInvaders-v5", protocol="nature")
    config = sarsa.Config(fa.Linear(lambda obs: jnp.ones(1)), epsilon=1, step_size=0)
    track = {
        "reward": lambda _, t: t.reward,
        "lives_lost": lambda _, t: t.terminated,
        "big": lambda _, t: t.reward > 1,
    }
    results = sweep(sarsa, config, env, seeds=2, episodes=1, track=track)
    assert_close((results.lives_lost * results.episode_length).values, np.full((2, 1), 3))
    assert_close((results.reward * results.episode_length).values, results.episode_return.values)
    assert (results.big > 0).all()
    alone = sweep(sarsa, config, env, seeds=[1], episodes=1, track=track)
    assert alone.episode_length.item() == results.episode_length[1] != results.episode_length[0]


@pytest.mark.optimised
def test_live_consoles_play_as_the_pure_game_does():
    pure = fa.envs.make("ALE/Breakout-v5", sticky=0, terminal_lives=True, max_steps=150)
    both = [fa.collect(env, KEY, 400) for env in (pure, pure.hosted)]
    jax.tree.map(np.testing.assert_array_equal, *both)
    assert (both[0].terminated.any(), both[0].truncated.any()) == (True, True)


def test_an_action_sticks_at_each_frame_with_the_protocols_chance():
    game, played = emulator.Game(fa.envs.make("ALE/Pong-v5").rules), []
    game.reset(0)
    game._play = lambda actions: (played.append(actions), 0)
    for t in range(4000):
        game.step(t % 17 + 1)
    is_stuck = np.array(played) != (np.arange(4000) % 17 + 1)[:, None]
    np.testing.assert_allclose(is_stuck.mean(0), 0.25 ** np.arange(1, 5), atol=0.02)


def test_the_lists_of_games_and_their_human_scores():
    assert set(fa.envs.ATARI_5) < set(fa.envs.ATARI_57) < set(atari.games())
    assert (len(fa.envs.ATARI_5), len(fa.envs.ATARI_57)) == (5, 57)
    assert_close(
        fa.analysis.human_normalised([1.7, 30.5, 16.1], "ale/breakout-v5"), np.array([0, 1, 0.5])
    )
    with pytest.raises(fa.InputError, match="unknown Atari-57 game"):
        fa.analysis.human_normalised(3, "ALE/Tetris-v5")


def test_true_values_end_at_a_lost_life_where_the_learners_do():
    class Lives(fa.envs.Env):
        name, num_actions, max_steps = "Lives", 1, None

        def reset(self, key):
            return jnp.int32(0), jnp.int32(0)

        def step(self, key, state, action):
            no = jnp.array(False)
            return Outcome(state, state, jnp.array(1.0), no, no, lost_life=~no)

    assert fa.exact.Rollouts(Lives(), 0.9, states=2, rollouts=2).values.tolist() == [1, 1]


@pytest.mark.parametrize("game", ["Joust", "Combat", "MazeCraze", "Warlords"])
def test_atari_games_for_two_players_are_refused(game):
    with pytest.raises(fa.InputError, match="unknown environment"):
        fa.envs.make(f"ALE/{game}-v5")


def test_a_preset_never_runs_under_another_protocol_by_accident():
    with pytest.raises(fa.InputError, match="protocol='nature'"):
        fa.presets.config(dqn, "ALE/Pong-v5", preset="nature")
    for protocol in "nature", "sticky":
        env = fa.envs.make("ALE/Pong-v5", protocol=protocol)
        assert fa.presets.config(dqn, env, preset="nature").target_period == 10_000


def test_atari_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(fa.InputError, match=r"\[atari\]"):
        fa.envs.make("ALE/Pong-v5")


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "Breakout-MinAtar"])
def test_dqn_trains_on_pixels_and_its_episode_can_be_saved(name, tmp_path):
    config = fa.presets.config(dqn, name, replay_capacity=64, learning_starts=8, batch_size=2)
    state = fa.train(dqn, config, name, steps=16)
    assert state.replay.size == 16
    assert not np.array_equal(state.params["head"]["bias"], state.target_params["head"]["bias"])
    fa.analysis.save_gif(dqn, state, name, tmp_path / "game.gif", max_steps=30)
    assert Image.open(tmp_path / "game.gif").n_frames > 3


def test_atari_resumes_in_the_middle_of_a_game(tmp_path):
    env = fa.envs.make("ALE/Pong-v5")
    config = dqn.Config(fa.Neural(fa.networks.MLP(())), frame_stack=4, replay_capacity=64)
    brightness = {"screen": lambda _, t: t.next_obs.sum()}
    run = lambda steps, **out: fa.sweep(  # noqa: E731
        dqn, config, env, steps=steps, points=steps, track=brightness, progress=False, **out
    )
    run(25, out=tmp_path)
    resumed = run(60, out=tmp_path).screen
    assert len(np.unique(resumed[0, 25:])) > 3
    np.testing.assert_array_equal(resumed, run(60).screen)


@pytest.mark.optimised
def test_the_quicker_seaquest_has_gymnaxs_states_even_when_crowded():
    theirs, params = gymnax.make("Seaquest-MinAtar")
    ours = fa.envs.make("Seaquest-MinAtar", protocol="gymnax").gymnax
    params = params.replace(shot_cool_down=0, init_spawn_speed=1, init_move_interval=2)

    def turn(state, key):
        action = jax.random.choice(key, 6, p=np.array([0, 1, 1, 1, 1, 6]) / 10)
        a, b = (env.step_env(key, state, action, params)[:4] for env in (theirs, ours))
        is_same = jax.numpy.array(jax.tree.leaves(jax.tree.map(jax.numpy.array_equal, a, b))).all()
        return a[1], (is_same, a[2], a[1].f_bullet_count)

    keys = jax.random.split(jax.random.key(0), 10_000)
    is_same, rewards, bullets = jax.lax.scan(turn, theirs.reset_env(keys[0], params)[1], keys)[1]
    assert is_same.all()
    assert (rewards > 1).sum() > 20
    assert bullets.max() >= 8

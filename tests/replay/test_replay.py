import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_fa as fa
from jaxrl_fa.control import dqn
from jaxrl_fa.replay import Replay
from tests.support import KEY, configure, feed, stack, step

add = jax.jit(Replay.add)
draw = jax.jit(lambda replay, n: replay.sample_n_step(KEY, 1000, n, 0.5), static_argnums=1)


def filled(steps, capacity, **options):
    replay = Replay.create(steps[0], capacity, **options)
    for transition in steps:
        replay = add(replay, transition)
    return replay


def contents(replay, n=1):
    batch, discounts = jax.device_get(draw(replay, n))
    columns = batch.obs, batch.reward, batch.next_obs, batch.terminated, batch.truncated, discounts
    return {tuple(tuple(np.ravel(x).tolist()) for x in row) for row in zip(*columns, strict=True)}


def listed(steps, n=1):
    """What a plain list of these transitions would replay."""
    rows = set()
    for first, t in enumerate(steps):
        stretch = []
        for later in steps[first : first + n]:
            stretch.append(later)
            if later.terminated or later.truncated:
                break
        reward, end = sum(0.5**k * u.reward for k, u in enumerate(stretch)), stretch[-1]
        row = t.obs, reward, end.next_obs, end.terminated, end.truncated, 0.5 ** len(stretch)
        rows.add(tuple(tuple(np.ravel(x).tolist()) for x in row))
    return rows


def stacked(ends, pad_with_zeros=True, first=1):
    """Steps whose observations stack three numbered frames."""
    steps, obs, frames = [], None, iter(range(first, 10**6))
    for i, end in enumerate(ends):
        if obs is None:
            frame = next(frames)
            obs = np.array([0, 0, frame] if pad_with_zeros else [frame] * 3, np.uint8)
        next_obs = np.array([*obs[1:], next(frames)], np.uint8)
        steps.append(step(obs, float(i), next_obs, end))
        obs = None if end else next_obs
    return steps


ENDS = st.lists(st.sampled_from(["", "", "terminated", "truncated"]), min_size=1, max_size=60)


@pytest.mark.parametrize("frame_stack", [None, 3])
@pytest.mark.parametrize("n", [1, 3])
@given(ENDS, st.booleans())
def test_replay_equals_a_list(frame_stack, n, ends, pad_with_zeros):
    steps = stacked(ends, pad_with_zeros)
    replay = filled(steps, capacity=20, frame_stack=frame_stack)
    held = int(replay.size)
    # 52 frames hold at least 13 transitions, as each takes at most 4.
    assert min(len(steps), 13 if frame_stack else 20) <= held <= min(len(steps), 20)
    assert contents(replay, n) == listed(steps[-held:], n)


@pytest.mark.parametrize("frame_stack", [None, 3])
def test_each_environments_steps_stay_apart(frame_stack):
    lanes = stacked(["", "terminated", "", "", ""]), stacked([""] * 5, first=100)
    replay = Replay.create(lanes[0][0], capacity=8, num_envs=2, frame_stack=frame_stack)
    for both in zip(*lanes, strict=True):
        replay = add(replay, stack(both))
    assert contents(replay, 2) == listed(lanes[0][1:], 2) | listed(lanes[1][1:], 2)


@pytest.mark.parametrize("frame_stack", [None, 1])
def test_no_pair_crosses_the_write_position_and_no_slot_is_empty(frame_stack):
    steps = [step(s, 0.0, s + 1) for s in range(1, 7)]
    for written, expected in (2, {(1, 2), (2, 3)}), (6, {(3, 4), (4, 5), (5, 6), (6, 7)}):
        rows = contents(filled(steps[:written], 4, frame_stack=frame_stack))
        assert {(row[0][0], row[2][0]) for row in rows} == expected


def test_stacks_do_not_cross_episodes():
    rows = contents(filled(stacked(["", "truncated"]) + stacked([""], first=7), 10, frame_stack=3))
    assert {(row[0], row[2]) for row in rows} == {
        ((0, 0, 1), (0, 1, 2)),
        ((0, 1, 2), (1, 2, 3)),
        ((0, 0, 7), (0, 7, 8)),
    }


def test_transitions_in_any_order_come_back_as_they_were():
    steps = stacked([""] * 6)[::-1]
    assert contents(filled(steps, 10, frame_stack=3)) == listed(steps)


def test_a_five_step_episode_is_five_records():
    env = fa.envs.FiniteMDP(np.eye(5, 6, k=1)[:, None], np.ones((5, 1)))
    config = dqn.Config(fa.Linear(fa.features.OneHot(5)), frame_stack=1, replay_capacity=50)
    replay = fa.train(dqn, config, env, episodes=1).replay
    assert (replay.size, replay.ring.records.terminated.sum()) == (5, 1)


def test_a_million_atari_frames_are_stored_once():
    obs = np.zeros((4, 84, 84), np.uint8)
    replay = jax.eval_shape(lambda: Replay.create(step(obs, 0, obs), 10**6, frame_stack=4))
    assert (
        7.056e9 < sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(replay)) < 7.4e9
    )


def test_dqn_learns_from_n_step_targets():
    values = fa.Linear(fa.features.OneHot(4), [0, 0, 0, 8])
    config = configure(
        dqn,
        values,
        n=3,
        gamma=0.5,
        replay_capacity=3,
        learning_starts=3,
        batch_size=3000,
        step_size=1,
    )
    state = feed(dqn, dqn.init(config, KEY, 0, 1), [step(0, 1, 1), step(1, 2, 2), step(2, 4, 3)])
    shares = state.params[0, :3] / np.array([4, 6, 8])
    assert (shares.sum(), shares.min()) == (
        pytest.approx(1, abs=1e-4),
        pytest.approx(1 / 3, abs=0.03),
    )


def test_misuse_is_named():
    with pytest.raises(fa.InputError, match="empty"):
        Replay.create(step(0, 0, 0), 4).sample(KEY, 1)
    state = dqn.init(
        dqn.Config(fa.Linear(fa.features.Identity()), frame_stack=2), KEY, [0.0, 0.0], 1
    )
    with pytest.raises(fa.InputError, match="moved on by one frame"):
        dqn.update(state, step([1.0, 2.0], 0, [3.0, 4.0]))

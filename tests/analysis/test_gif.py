"""Recordings show the episode that was played, or say why they cannot."""

import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers import FlattenObservationWrapper
from PIL import Image, ImageColor, ImageSequence

import jaxrl_fa as fa
from jaxrl_fa.analysis import cameras, drawing
from jaxrl_fa.control import q_learning


def record(env, path, **options):
    """The score and the frames of an agent that has learnt nothing."""
    env, key = fa.envs.make(env), jax.random.key(0)
    approximator = fa.Linear(fa.features.Identity())
    if env.num_actions is None:
        approximator = fa.ActionInput(approximator, actions=[-1.0, 1.0])
    obs = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(lambda: env.reset(key)[1])
    )
    state = q_learning.init(q_learning.Config(approximator), key, obs, env.num_actions or 2)
    score = fa.analysis.save_gif(q_learning, state, env, path, **{"max_steps": 4} | options)
    with Image.open(path) as gif:
        return score, [np.asarray(x.convert("RGB")) for x in ImageSequence.Iterator(gif)]


def place(env, obs, colour, **options):
    """The centre of what has a colour, as fractions of the picture from its left and its bottom."""
    with cameras.camera_for(fa.envs.make(env, **options), None) as camera:
        pixels = camera.start(None, np.array(obs, float))
    rows, columns = np.nonzero((pixels == ImageColor.getrgb(colour)).all(-1))
    return np.array([columns.mean() / pixels.shape[1], 1 - rows.mean() / pixels.shape[0]])


class Count(fa.envs.Env):
    num_actions, max_steps = 1, 3

    def reset(self, key):
        return 0, jnp.zeros(1)

    def step(self, key, n, action):
        return fa.envs.Outcome(n + 1, jnp.full(1, n + 1.0), reward=1.0, terminated=False)


@pytest.mark.parametrize(
    ("name", "milliseconds"),
    [("CartPole-v1", 20), ("MountainCarExploringStarts", 30), ("Pendulum-v1", 50)],
)
def test_classic_control_moves_at_its_own_rate_in_a_new_folder(name, milliseconds, tmp_path):
    path = tmp_path / "new" / "folder" / "episode.gif"
    _, frames = record(name, path)
    assert not np.array_equal(frames[0], frames[-1])
    assert list(path.parent.iterdir()) == [path]
    with Image.open(path) as gif:  # frames that are alike are merged
        assert sum(x.info["duration"] for x in ImageSequence.Iterator(gif)) == 5 * milliseconds


@pytest.mark.parametrize(
    ("name", "colour", "before", "after", "direction"),
    [
        ("CartPole-v1", drawing._BODY, [0, 0, 0, 0], [1, 0, 0, 0], [1, 0]),
        ("CartPole-v1", drawing._LIMB, [0, 0, -0.2, 0], [0, 0, 0.2, 0], [1, 0]),
        ("MountainCar-v0", drawing._BODY, [-0.5, 0], [0.5, 0], [1, 1]),
        ("MountainCarContinuous-v0", drawing._BODY, [-0.5, 0], [-1.2, 0], [-1, 1]),
        ("Acrobot-v1", drawing._LIMB, [1, 0, 1, 0, 0, 0], [0, 1, 0, 1, 0, 0], [1, 1]),
        ("Pendulum-v1", drawing._LIMB, [-1, 0, 0], [1, 0, 0], [0, 1]),
        ("PuddleWorld", drawing._INK, [0.2, 0.9], [0.8, 0.1], [1, -1]),
    ],
)
def test_things_are_drawn_where_they_are(name, colour, before, after, direction):
    moved = place(name, after, colour) - place(name, before, colour)
    assert np.sign(moved.round(2)).tolist() == direction


def test_a_shorter_pendulum_is_drawn_shorter():
    short, usual = (place("Pendulum-v1", [1, 0, 0], drawing._LIMB, l=x)[1] for x in (0.5, 1.0))
    assert 0.5 < short < usual - 0.05


@pytest.mark.parametrize("step", [85, 1 / 3])
def test_a_users_own_drawing_in_integers_or_floats(step, tmp_path):
    draw = lambda obs: np.full((2, 4, 3), step * int(obs[0]))  # noqa: E731
    score, frames = record(Count(), tmp_path / "count.gif", draw=draw)
    assert score == 3
    assert [x[0, 0, 0] for x in frames] == [0, 85, 170, 255]
    assert frames[0].shape == (168, 336, 3)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (None, r"cannot draw Count: .* of shape \(1,\), are not images; give draw="),
        ("circle", "draw must be a function"),
        (lambda obs: None, "not None"),
        (lambda obs: np.zeros((4, 4)), r"not one of shape \(4, 4\)"),
        (lambda obs: np.full((4, 4, 3), 200.0), "floats from 0 to 1"),
        (lambda obs: np.zeros((400 + int(obs[0]), 4, 3)), "the same size"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_the_old_file_stays(draw, message, tmp_path):
    (path := tmp_path / "old.gif").write_text("old")
    with pytest.raises(fa.InputError, match=message):
        record(Count(), path, draw=draw)
    assert path.read_text() == "old"


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(fa.InputError, match="is a folder"):
        record(Count(), tmp_path)


def test_a_wrapped_task_is_not_drawn_from_observations_that_may_have_changed(tmp_path):
    env = FlattenObservationWrapper(gymnax.make("CartPole-v1")[0])
    with pytest.raises(fa.InputError, match="a wrapper"):
        record(env, tmp_path / "wrapped.gif")


def walk(modes=("rgb_array",), is_seeded=True):
    class Walk(gymnasium.Env):
        """Pays its position, which is also the brightness of its picture."""

        metadata = {"render_modes": modes, "render_fps": 4}  # noqa: RUF012
        observation_space = gymnasium.spaces.Box(0, 255, (1,))
        action_space = gymnasium.spaces.Discrete(2, start=1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed if is_seeded else None)
            self.x = self.np_random.uniform(0, 200, 1).astype(np.float32)
            return self.x, {}

        def step(self, action):
            self.x = self.x + action
            return self.x, int(self.x[0]), False, False, {}

        def render(self):
            assert self.render_mode == "rgb_array"
            return np.full((2, 2, 3), self.x[0]).astype(np.uint8)

    return Walk()


def test_gymnasium_renders_the_episode_that_was_scored(tmp_path):
    score, frames = record(walk(), tmp_path / "walk.gif")
    assert len(frames) == 5
    assert score == sum(int(x[0, 0, 0]) for x in frames[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"modes": ()}, "no render mode 'rgb_array'"), ({"is_seeded": False}, "do not repeat")],
)
def test_gymnasium_is_refused_with_the_cause(options, message, tmp_path):
    with pytest.raises(fa.InputError, match=message):
        record(walk(**options), tmp_path / "walk.gif")

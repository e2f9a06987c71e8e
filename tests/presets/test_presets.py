"""Presets against the numbers in their authors' code, and for learners that users write."""

import dataclasses
import types

import jax
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa._config.settings import fields_of
from jaxrl_fa.control import dqn, pqn, q_learning, rainbow, stream_q
from jaxrl_fa.presets import environments, learners
from tests.support import KEY, LEARNERS


def pong():
    return fa.envs.make("ALE/Pong-v5", protocol="nature")


@pytest.mark.parametrize(
    ("env", "options", "starts", "steps", "end"),
    [
        (pong, {"preset": "nature"}, 50_000, 10**6, 0.1),
        (pong, {"preset": "sticky"}, 20_000, 10**6, 0.01),
        (lambda: "Breakout-MinAtar", {}, 5_000, 10**5, 0.1),
        (lambda: "Breakout-MinAtar", {"learning_starts": "2e4"}, 20_000, 10**5, 0.1),
    ],
)
def test_dqn_acts_at_random_until_learning_starts(env, options, starts, steps, end):
    config = fa.presets.config(dqn, env(), **options)
    assert config.learning_starts == starts
    at = np.array([0, starts, starts + steps // 2, starts + steps, 10**8])
    np.testing.assert_allclose(config.epsilon(at), [1, 1, (1 + end) / 2, end, end], rtol=1e-6)


@pytest.mark.parametrize(
    ("learner", "env", "steps", "end"),
    [
        (pqn, lambda: "Breakout-MinAtar", 0.1 * 1e7, 0.05),
        (pqn, pong, 0.1 * 5e7, 0.001),
        (stream_q, lambda: "Breakout-MinAtar", 0.2 * 5e6, 0.01),
        (stream_q, pong, 0.05 * 1e7, 0.01),
    ],
)
def test_exploration_lasts_the_authors_share_of_their_budget(learner, env, steps, end):
    epsilon = fa.presets.config(learner, env()).epsilon
    np.testing.assert_allclose(epsilon(np.arange(3) * steps / 2), [1, (1 + end) / 2, end], 1e-6)


def test_pqn_has_the_authors_batches_and_step_sizes():
    small, large = (fa.presets.config(pqn, env) for env in ("Asterix-MinAtar", pong()))
    for c in small, large:
        assert (c.num_envs, c.rollout_steps, c.minibatches, c.epochs) == (128, 32, 32, 2)
        assert (c.gamma, c.lam, c.max_grad_norm) == (0.99, 0.65, 10)
    np.testing.assert_allclose(small.step_size(np.array([0, 5e6, 1e7])), [5e-4, 2.5e-4, 0], 1e-6)
    assert (large.step_size, large.optimizer) == (2.5e-4, "radam")
    assert (small.clip_rewards, large.clip_rewards) == (False, True)


def test_schedules_that_are_shares_of_a_run_follow_the_budget():
    config = fa.presets.config(pqn, "Breakout-MinAtar", steps="2e6")
    assert (config.epsilon.steps, config.step_size.steps) == (2e5, 2e6)
    assert fa.presets.config(rainbow, "CartPole-v1", steps=1000).priorities.correction(500) == 0.7
    assert fa.presets.config(dqn, "Breakout-MinAtar", steps=2e6).epsilon.steps == 1e5


def test_rainbow_on_atari_has_the_papers_settings():
    c = fa.presets.config(rainbow, pong())
    assert (c.step_size, c.n, c.epsilon, c.double, c.clip_rewards) == (6.25e-5, 3, 0, True, True)
    assert (4 * c.learning_starts, 4 * c.target_period) == (80_000, 32_000)  # in frames
    assert c.distribution == fa.distributions.Categorical(-10, 10, 51)
    assert c.priorities == fa.replay.Prioritised(0.5, fa.schedules.Linear(0.4, 1, 5e7))
    assert (c.approximator.noisy, c.approximator.dueling, c.frame_stack) == (True, True, 4)


@pytest.mark.parametrize("env", [pong, lambda: fa.envs.make("Seaquest-MinAtar")])
@pytest.mark.parametrize(
    "choice",
    ["rainbow", "munchausen", "recurrent-pqn", "prioritised", "noisy", "C51", "quantile", "iqn"],
)
def test_each_descendants_preset_takes_a_step_from_pixels(choice, env):
    env, learner = env(), LEARNERS.get(choice, dqn)
    config = fa.presets.config(learner, env, preset=None if choice in LEARNERS else choice)

    def step(obs):
        state = learner.init(config, KEY, obs, env.num_actions)
        t = jax.tree.map(
            lambda x: jax.numpy.broadcast_to(x, config.batch_shape + x.shape),
            fa.learner.example(config, obs),
        )
        return learner.predict(learner.update(state, t), t.obs)

    values = jax.eval_shape(step, jax.eval_shape(env.reset, KEY)[1])
    assert values.shape == (*config.batch_shape, env.num_actions)


def test_stream_q_on_atari_has_the_authors_network():
    values = fa.presets.config(stream_q, pong()).approximator
    screens = np.random.default_rng(0).normal(size=(4, 84, 84)).astype(np.float32)
    params = jax.jit(values.init, static_argnums=2)(KEY, screens, 6)
    *convs, dense = (np.array(w) for w in jax.tree.leaves(params["torso"]) if w.ndim > 1)
    head = np.array(params["head"]["kernel"]).T
    kernels = [*convs, dense, head]
    shapes = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64), (256, 256), (256, 6)]
    assert [w.shape for w in kernels] == shapes
    assert [(w == 0).mean() for w in kernels] == pytest.approx([0.9] * 5, abs=0.005)

    def activate(x):
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        return np.maximum(x, 0.01 * x)

    x = np.moveaxis(screens, 0, -1)
    for w, stride in zip(convs, (5, 3, 2), strict=True):
        patches = np.lib.stride_tricks.sliding_window_view(x, w.shape[:2], (0, 1))
        x = activate(np.einsum("yxcij,ijcf->yxf", patches[::stride, ::stride], w))
    with jax.default_matmul_precision("highest"):
        q = jax.jit(values.values)(params, screens)
    np.testing.assert_allclose(q, activate(x.ravel() @ dense) @ head, atol=1e-4)


def test_the_step_size_suits_features_that_grow_after_the_first_observation():
    # The chain moves at once from state 0, where xᵀx is 1, to state 1, where it stays and is 100.
    env = fa.envs.FiniteMDP([[0, 1, 0], [0, 1 - 1e-9, 1e-9]], [0, 1])
    values = fa.Linear(fa.features.Table([[1], [10]]))
    config = fa.presets.config(q_learning, env, approximator=values, gamma=0.5)
    assert config.step_size == pytest.approx(0.3 / 100, rel=0.01)
    state = fa.train(q_learning, config, env, steps=200)
    assert q_learning.predict(state, 1) == pytest.approx([2], abs=1e-4)


def like(learner, **parts):
    """A learner that is not a module, with some parts replaced."""
    names = "Config", "init", "update", "predict", "act"
    return types.SimpleNamespace(**{name: getattr(learner, name) for name in names} | parts)


class Mine(fa.learner.ControlConfig, fa.learner.GradientConfig):
    pass


def test_a_users_learner_gets_features_and_a_step_size_that_suit_them():
    # Its name does not make it DQN.
    for learner in like(q_learning, Config=Mine), like(q_learning, Config=Mine, __name__="my.dqn"):
        config = fa.presets.config(learner, "MountainCar-v0")
        assert vars(config) == vars(fa.presets.config(q_learning, "MountainCar-v0"))
        assert config.step_size == pytest.approx(0.3 / config.approximator.features.tilings, 0.01)
    assert fa.train(learner, config, "MountainCar-v0", steps=10).params.any()


def test_a_variant_of_a_built_in_learner_gets_its_settings():
    class Config(dqn.Config):
        temperature: float = 0.03

    config = fa.presets.config(like(dqn, Config=Config), "Breakout-MinAtar")
    assert vars(config) == vars(fa.presets.config(dqn, "Breakout-MinAtar")) | {"temperature": 0.03}
    for learner in LEARNERS.values():
        assert learner.__name__.endswith(f".{learners.lineage(learner)[0]}")


def test_the_tables_name_only_what_exists():
    """A misspelt name or field would be passed over in silence."""
    known = {*fa.envs.names(), environments.EVERY, environments.MINATAR, environments.ATARI}
    known |= {*environments.PACKAGES, environments.CRAFTAX_PIXELS, environments.LANDER}
    assert environments.ENVIRONMENTS.keys() <= known
    fields = {name for learner in LEARNERS.values() for name in fields_of(learner.Config)}
    for env in environments.ENVIRONMENTS.values():
        assert {*env.settings, *env.control, *env.online_control, *env.batch} <= fields
    configs = {learners.lineage(learner)[0]: learner.Config for learner in LEARNERS.values()}
    for name, each in learners.LEARNERS.items():
        assert {*each.networks, *each.settings, *each.named, *each.step_ratios} <= known
        named = [preset.settings for table in each.named.values() for preset in table.values()]
        changes = each.changes, *each.variants.values()
        assert {env for table in changes for env in table} <= known
        named += [fields for table in changes for fields in table.values()]
        for given in [*each.settings.values(), *each.step_ratios.values(), *named]:
            assert given.keys() - {"noisy"} <= fields_of(configs[name]).keys()
        assert each.unless_finite.keys() <= fields_of(configs[name]).keys()


def test_an_environments_own_entry_wins_over_its_familys():
    table = {environments.EVERY: 0, environments.ATARI: 1, "ALE/Pong-v5": 2}
    names = "CartPole-v1", "ALE/Breakout-v5", "ALE/Pong-v5"
    assert [environments.look_up(table, name, None) for name in names] == [0, 1, 2]


@pytest.mark.parametrize(
    ("part", "field"),
    [
        ("exploration", "epsilon"),
        ("step_rule", "optimizer"),
        ("distribution", "loss"),
        ("target", "double"),
    ],
)
def test_a_part_takes_the_place_of_the_presets_value(part, field, monkeypatch):
    class Config(fa.learner.Config):
        __annotations__ = {part: object, field: object}
        vars().update({part: None, field: "the config's"})

    record = learners.LearnerPreset(settings={environments.EVERY: {field: "the preset's"}})
    monkeypatch.setattr(learners, "preset_of", lambda _: record)
    learner = like(dqn, Config=Config)
    given = [{}, {part: None}, {part: "mine"}, {part: "mine", field: "mine too"}]
    found = [getattr(fa.presets.config(learner, "Baird", **each), field) for each in given]
    assert found == ["the preset's", "the preset's", "the config's", "mine too"]


def test_a_users_config_need_not_have_the_usual_fields():
    config = fa.presets.config(like(q_learning, Config=fa.learner.Config), "MountainCar-v0")
    assert vars(config).keys() == {"approximator", "gamma"}


@pytest.mark.parametrize("learner", ["dqn", like(dqn, Config=dict), types.ModuleType("mine")])
def test_a_learner_without_a_config_class_is_named(learner):
    with pytest.raises(fa.InputError, match=r"extends fa\.learner\.Config"):
        fa.presets.config(learner, "CartPole-v1")


def test_a_field_without_a_default_is_asked_for():
    class Config(Mine):
        temperature: float = dataclasses.field(kw_only=True)

    learner = like(q_learning, Config=Config)
    assert fa.presets.config(learner, "CartPole-v1", temperature=2).temperature == 2
    with pytest.raises(fa.InputError, match=r"pass it too.*temperature"):
        fa.presets.config(learner, "CartPole-v1")
    with pytest.raises(fa.InputError, match="did you mean 'temperature'"):
        fa.presets.config(learner, "CartPole-v1", temprature=2)

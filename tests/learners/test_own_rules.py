"""Rules and networks that users write, with the slips that they make."""

import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa
from jaxrl_fa.prediction import td0
from tests.support import KEY, LEARNERS, assert_close, car_tiles, step

TABLE = fa.Linear(fa.features.OneHot(3))


class Config(fa.learner.ControlConfig, fa.learner.GradientConfig):
    pass


class LookingAhead(Config):
    needs = ("action", "next_action")


def learner(update):
    return types.SimpleNamespace(
        init=fa.learner.State.create, update=update, act=fa.learner.act, predict=fa.learner.predict
    )


def sarsa_rule(state, t):
    target = fa.returns.one_step(t, state.config.gamma, state.value(t.next_obs, t.next_action))
    return state.ascend(target - state.value(t.obs, t.action), state.gradient(t.obs, t.action))


def test_a_config_that_needs_the_next_action_gets_it():
    mine = learner(fa.learner.update_rule(sarsa_rule))
    state = fa.train(mine, LookingAhead(car_tiles()), "MountainCar-v0", steps=50)
    expected = fa.train(sarsa, sarsa.Config(car_tiles()), "MountainCar-v0", steps=50)
    assert_close(state.params, expected.params)


@pytest.mark.parametrize(
    ("update", "config", "message"),
    [
        (fa.learner.update_rule(sarsa_rule), Config, "must set needs"),
        (sarsa_rule, LookingAhead, "did not advance state.step"),
        (fa.learner.update_rule(lambda s, t: None), Config, "must return the new state"),
        (fa.learner.update_rule(lambda s, t: s.ascend(1, jnp.ones(()))), Config, "shapes"),
        (
            fa.learner.update_rule(lambda s, t: s.ascend(1, jnp.ones(()) + s.gradient(t.obs, 0))),
            Config,
            "dense one of its size",
        ),
    ],
)
def test_a_slip_in_a_rule_is_named(update, config, message):
    with pytest.raises(fa.InputError, match=message):
        fa.train(learner(update), config(car_tiles()), "MountainCar-v0", steps=5)


@pytest.mark.parametrize(
    "tripled",
    [
        lambda g, w: jax.tree.map(lambda x: 3 * x**2, g),
        lambda g, w: 3 * g,
        lambda g, w: 3 * fa.vectors.dense(g),
        lambda g, w: jnp.zeros_like(w) + g * jnp.float32(2) + g,
    ],
)
def test_arithmetic_on_a_sparse_gradient_moves_only_its_own_weight(tripled):
    @fa.learner.update_rule
    def update(state, t):
        return state.ascend(1, tripled(state.gradient(t.obs, t.action), state.params))

    state = fa.learner.State.create(Config(TABLE, step_size=1), KEY, 0, 2)
    assert_close(update(state, step(2, 0, 0)).params, np.array([[0, 0, 3], [0, 0, 0]]))


def test_a_network_with_its_own_output_layer_gives_the_values():
    obs, module = np.array([0.5, -1], "f4"), nn.Dense(3)
    state = dqn.init(dqn.Config(fa.Neural(module, head=False), replay_capacity=4), KEY, obs, 3)
    assert_close(dqn.predict(state, obs), obs @ state.params["torso"]["kernel"])
    state = td0.init(td0.Config(fa.Neural(nn.Dense(1), head=False)), KEY, obs)
    assert td0.predict(state, obs).shape == ()
    with pytest.raises(fa.InputError, match="2 here, but it gives 3"):
        fa.Neural(module, head=False).init(KEY, obs, 2)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_config_keeps_the_checks_of_all_its_bases(name):
    base = LEARNERS[name].Config
    bases = (
        (base,) if issubclass(base, fa.learner.LinearConfig) else (base, fa.learner.LinearConfig)
    )
    with pytest.raises(fa.InputError, match="only for linear approximators"):
        type("Config", bases, {})(fa.Neural(fa.networks.MLP()))


def test_a_rule_that_names_its_config_has_presets():
    class Config(fa.learner.GradientConfig):
        mix: float = 0.5

    rule = fa.learner.update_rule(lambda state, _: state)
    mine = fa.learner.ForPrediction("mine", rule, Config=Config)
    assert fa.presets.config(mine, "RandomWalk19", mix=1) == Config(
        fa.Linear(fa.features.OneHot(19)), gamma=1, step_size=0.03, mix=1
    )
    with pytest.raises(fa.InputError, match="Config=Config"):
        fa.presets.config(fa.learner.ForPrediction("mine", rule), "RandomWalk19")

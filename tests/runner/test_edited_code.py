"""Saved numbers and weights are never paired with code that has been edited since."""

import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import q_learning
from jaxrl_fa.prediction import td0
from tests.support import sweep

SIMULATOR = """
import functools
import numpy as np

GAIN, TABLE = 2.0, np.ones(3)

def helper(x, offset=0.0):
    return x * 1 + offset

class Model:
    bias = 0.0

    def __init__(self):
        self.mass = 1.0

    @functools.cache
    def drag(self):
        return 0.5

    def __call__(self, x):
        known = {"a", "b", "c"}
        return np.float32(helper(x) * GAIN * TABLE[1] * self.mass + self.bias + self.drag() + len(known))

score = Model()
"""
EDITS = {
    "a helper's code": ("x * 1 +", "x * 1 -"),
    "a constant": ("x * 1", "x * 3"),
    "a default": ("offset=0.0", "offset=1.0"),
    "a global": ("= 2.0", "= 3.0"),
    "an array": ("np.ones", "np.zeros"),
    "an attribute": ("mass = 1.0", "mass = 4.0"),
    "a class attribute": ("bias = 0.0", "bias = 4.0"),
    "a cached method": ("0.5", "0.25"),
}
WALK = td0, td0.Config(fa.Linear(fa.features.OneHot(19))), "RandomWalk19"


def sweep_with(source, out):
    simulator = types.ModuleType("simulator")
    exec(source, vars(simulator))

    def measure(state):
        shape = jax.ShapeDtypeStruct((), jnp.float32)
        return jax.pure_callback(lambda x: simulator.score(x), shape, state.step)

    return sweep(*WALK, steps=10, points=1, measure={"score": measure}, out=out).score.item()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    out = tmp_path_factory.mktemp("callback")
    assert sweep_with(SIMULATOR, out) == 10 * 2 + 0.5 + 3
    return out


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_host_callback_never_gets_the_old_numbers(edit, saved):
    with pytest.raises(fa.InputError, match="computation has changed"):
        sweep_with(SIMULATOR.replace(*EDITS[edit]), saved)


def test_the_same_callback_is_known_in_a_new_process_and_after_a_comment(saved):
    script = (
        "import sys; from tests.runner.test_edited_code import *; "
        "print(sweep_with('# a note\\n' + SIMULATOR, sys.argv[1]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert float(output) == 23.5


def car_with(power):
    def features(obs):
        return jnp.array([1, obs[0] ** power, obs[1]])

    return q_learning.Config(fa.Linear(features), step_size=0.01)


def test_a_state_is_refused_for_features_redefined_under_their_old_name(tmp_path):
    sweep(q_learning, car_with(1), "MountainCar-v0", steps=50, out=tmp_path)
    assert fa.load_state(tmp_path, q_learning, car_with(1), "MountainCar-v0").step == 50
    with pytest.raises(fa.InputError, match="redefined"):
        fa.load_state(tmp_path, q_learning, car_with(2), "MountainCar-v0")


def test_a_state_is_refused_for_a_redefined_activation(tmp_path):
    def config(slope):
        torso = fa.networks.MLP((8,), activation=lambda x: jax.nn.leaky_relu(x, slope))
        return q_learning.Config(fa.Neural(torso), step_size=0.01)

    sweep(q_learning, config(0.01), "CartPole-v1", steps=50, out=tmp_path)
    assert fa.load_state(tmp_path, q_learning, config(0.01), "CartPole-v1").step == 50
    with pytest.raises(fa.InputError, match="redefined"):
        fa.load_state(tmp_path, q_learning, config(0.02), "CartPole-v1")


def test_settings_that_differ_only_in_a_functions_code_are_told_apart(tmp_path):
    grid = {"approximator": {power: car_with(power).approximator for power in (1, 2)}}
    measure = {"w": lambda state: state.params}
    car = q_learning, car_with(1), "MountainCar-v0"
    results = sweep(*car, steps=50, points=1, grid=grid, measure=measure, out=tmp_path)
    for power in (1, 2):
        state = fa.load_state(tmp_path, q_learning, car_with(power), "MountainCar-v0")
        np.testing.assert_array_equal(state.params, results.w.sel(approximator=power)[0, 0])

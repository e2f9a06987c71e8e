"""What every learner promises. A new module in `prediction` or `control` is tested automatically."""

import dataclasses
import functools
import inspect
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from tests.support import (
    BATCH,
    CONTROL,
    KEY,
    LEARNERS,
    Compilations,
    Tanh,
    assert_close,
    configure,
    is_linear_only,
    plain,
    random_steps,
    scan,
    stack,
    start,
)

TILES = fa.Linear(fa.features.TileCoding((0, 0), (1, 1), tiles=2, tilings=2))
APPROXIMATORS = {"tiles": TILES, "network": fa.Neural(Tanh())}
CASES = [
    (name, kind)
    for name, learner in LEARNERS.items()
    for kind in APPROXIMATORS
    if kind == "tiles" or not is_linear_only(learner)
]
# Approximators that come with settings of their own.
APPROXIMATORS |= {"rainbow": APPROXIMATORS["network"].replace(initial_noise=0.4)}
APPROXIMATORS |= {"implicit": APPROXIMATORS["network"].replace(dueling=True)}
WITH_PARTS = {
    APPROXIMATORS["rainbow"]: {
        "distribution": fa.distributions.Categorical(-3, 3, 5),
        "priorities": fa.replay.Prioritised(),
        "dueling": True,
        "noisy": True,
    },
    APPROXIMATORS["implicit"]: {"distribution": fa.distributions.Implicit(3, cosines=4, hidden=5)},
}
CASES += [("rainbow", "rainbow"), ("munchausen", "implicit")]
ENDS = ["", "", "truncated", "", "", "terminated"]
every_case = pytest.mark.parametrize(("name", "kind"), CASES)


def prepare(name, approximator, seed=0, **settings):
    """A learner, its first state, and the arguments of six updates."""
    learner = LEARNERS[name]
    optimizer = "sgd" if approximator.is_linear else "adam"
    sizes = {
        "step_size": 0.01,
        "replay_capacity": 4,
        "target_period": 2,
        "rollout_steps": 2,
        "regularization": 0.5,
    }
    settings |= WITH_PARTS.get(approximator, {})
    config = configure(learner, approximator, optimizer=optimizer, **sizes | settings)
    steps = random_steps(6, seed, ENDS)
    return (
        learner,
        start(learner, config, steps[0].obs),
        [stack(steps)] * 6 if name in BATCH else steps,
    )


def types(state):
    return jax.tree.structure(state), [
        (x.shape, x.dtype, jax.typeof(x).weak_type) for x in jax.tree.leaves(state)
    ]


@every_case
@pytest.mark.slow
def test_eager_jit_vmap_and_scan_agree_and_compile_once(name, kind):
    learner, first, steps = prepare(name, APPROXIMATORS[kind])
    _, other, other_steps = prepare(name, APPROXIMATORS[kind], seed=1, gamma=0.5, step_size=0.003)
    before = plain((first, steps))
    eager = functools.reduce(learner.update, steps, first)
    assert_close((first, steps), before, tolerance=0)
    assert not all(map(np.array_equal, plain(eager.params), plain(first.params)))

    update = jax.jit(learner.update)
    state = update(first, steps[0])
    with Compilations() as compilations:
        state = functools.reduce(update, steps[1:], state)
        other_result = functools.reduce(update, other_steps, other)
    assert compilations.count == 0
    assert_close(state, eager)

    both = jax.tree.map(
        lambda *leaves: jnp.stack(leaves), (first, stack(steps)), (other, stack(other_steps))
    )
    together = jax.jit(jax.vmap(functools.partial(scan, learner)))(*both)
    assert_close(jax.tree.map(lambda leaf: leaf[0], together), eager, tolerance=1e-4)
    assert_close(jax.tree.map(lambda leaf: leaf[1], together), other_result, tolerance=1e-4)


@every_case
@pytest.mark.parametrize("x64", [False, True])
def test_types_are_stable(name, kind, x64):
    with jax.enable_x64(x64):
        learner, state, steps = prepare(name, APPROXIMATORS[kind])
        single = jax.tree.map(
            lambda x: np.float32(x) if np.result_type(x).kind == "f" else x, steps[0]
        )
        for transition in (steps[0], single):
            assert types(jax.eval_shape(learner.update, state, transition)) == types(state)
        value = jax.eval_shape(learner.predict, state, np.zeros(2))
        assert (value.shape, value.dtype) == (
            (3,) * (name in CONTROL),
            "float64" if x64 else "float32",
        )


@every_case
def test_lowers_for_accelerators(name, kind):
    learner, state, steps = prepare(name, APPROXIMATORS[kind])

    def use(state, transition):
        state = learner.update(state, transition)
        action = learner.act(state, KEY, jnp.zeros(2)) if name in CONTROL else None
        return jax.tree.leaves((state, action, learner.predict(state, jnp.zeros(2))))

    exported = jax.export.export(jax.jit(use), platforms=["cuda", "tpu"])(state, steps[0])
    assert exported.platforms == ("cuda", "tpu")


@pytest.mark.parametrize("name", LEARNERS)
def test_a_state_can_be_donated(name):
    _, state, _ = prepare(name, TILES)
    pointers = [leaf.unsafe_buffer_pointer() for leaf in jax.tree.leaves(state)]
    assert len(set(pointers)) == len(pointers)


@pytest.mark.parametrize("name", LEARNERS)
def test_equal_configs_are_one_pytree_and_are_not_checked_when_unflattened(name):
    def build(low):
        return LEARNERS[name].Config(fa.Linear(fa.features.TileCoding(low, [1, 1])))

    config = build([0, 0])
    assert config == build(np.zeros(2, np.float32))
    assert hash(jax.tree.structure(config)) == hash(jax.tree.structure(build(("0", 0.0))))
    assert jax.tree.map(lambda _: "placeholder", config).gamma == "placeholder"
    with pytest.raises(fa.InputError, match=r"gamma must be between 0 and 1, not 1\.5"):
        config.replace(gamma=1.5)


def slide(obs, action):
    return obs * 0.5 + 0.2 * action, action * 0.1


SHAPES = {
    "one-hot": lambda linear: fa.ActionInput(TILES if linear else fa.Neural(Tanh()), actions=3),
    "real": lambda _: fa.ActionInput(
        fa.Linear(fa.features.RadialBasis([0] * 3, [2] * 3, 2)), [0, 1, 2]
    ),
    "afterstates": lambda _: fa.Masked(
        fa.Afterstates(TILES, slide, 3), lambda obs: jnp.ones(3, bool)
    ),
}


@pytest.mark.parametrize("name", CONTROL)
@pytest.mark.parametrize("shape", SHAPES)
def test_control_learners_take_every_shape_of_action_value(name, shape):
    if name == "recurrent-pqn":
        with pytest.raises(fa.InputError, match="cell needs outputs for each action"):
            prepare(name, SHAPES[shape](False))
        return
    learner, state, steps = prepare(name, SHAPES[shape](is_linear_only(LEARNERS[name])))
    learnt = jax.jit(scan, static_argnums=0)(learner, state, stack(steps))
    before, after = (jax.jit(learner.predict)(s, np.full(2, 0.4)) for s in (state, learnt))
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)


def test_importing_learners_is_light_and_changes_nothing():
    program = """
import os, sys, jax
before = dict(os.environ), dict(jax.config.values)
import jaxrl_fa as fa
from jaxrl_fa import _catalogue as catalogue
for name in catalogue.modules():
    catalogue.learner(name).Config(fa.Linear(fa.features.TileCoding((0,), (1,))))
assert not {"gymnax", "xarray", "matplotlib", "orbax"} & sys.modules.keys()
assert not jax._src.xla_bridge.backends_are_initialized()
assert before[0] == dict(os.environ)
assert all(jax.config.values[name] == value for name, value in before[1].items())
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_configs_docstring_has_each_field_and_its_default(name):
    config = LEARNERS[name].Config
    listed = inspect.getdoc(config).partition("Attributes:")[2].partition("Examples:")[0]
    entries = dict(re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", listed, re.MULTILINE))
    fields = dataclasses.fields(config)
    if parent := re.search(r"other fields are those of `(\w+)\.Config`", listed):
        inherited = {f.name: f.default for f in dataclasses.fields(LEARNERS[parent[1]].Config)}
        fields = [f for f in fields if inherited.get(f.name, "new") != f.default]
    assert list(entries) == [field.name for field in fields]
    names = vars(fa.schedules) | vars(fa.replay) | vars(fa.distributions)
    for field in fields:
        stated = re.search(r"Default:\s+(.*)\.", entries[field.name], re.DOTALL)
        if stated or field.default not in (dataclasses.MISSING, None, ()):
            assert eval(stated[1], names) == field.default

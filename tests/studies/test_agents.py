import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.agents import rebuilding
from jaxrl_fa.control import dqn, sarsa, sarsa_lambda
from jaxrl_fa.presets import learners
from jaxrl_fa.runner.storage import blueprints
from tests.runner.test_grids import Wage
from tests.support import CONTROL, LEARNERS, sweep

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "env",
    [
        "MountainCar-v0",
        "RandomWalk1000",
        "BoyanChain",
        "TicTacToe",
        "2048",
        "Breakout-MinAtar",
        "ALE/Pong-v5",
        "Pendulum-v1",
    ],
)
def test_every_preset_is_built_again(env):
    has_pixels, env, built = "MinAtar" in env or "ALE" in env, fa.envs.make(env), 0
    for learner in LEARNERS.values():
        if (
            has_pixels and not learners.preset_of(learner).is_deep
        ):  # their step sizes take long to find
            continue
        try:
            config = fa.presets.config(learner, env, steps=1000)
        except fa.InputError:
            continue
        blueprint = json.loads(json.dumps(blueprints.of(config)))
        assert rebuilding.config(learner, blueprint) == config
        built += 1
    assert built >= (6 if has_pixels else len(CONTROL))


@pytest.mark.parametrize(
    "parts",
    [
        {"exploration": fa.policies.Softmax(fa.schedules.Exponential(1, 0.1, 50))},
        {
            "distribution": fa.distributions.Categorical(-1, 1),
            "priorities": fa.replay.Prioritised(),
        },
        {
            "approximator": fa.Neural(fa.networks.MLP((3,), activation=jax.nn.tanh)),
            "extras": {"p": 0.0},
        },
        {"approximator": fa.NearestNeighbours(np.arange(40.0).reshape(20, 2))},
        {
            "approximator": fa.Linear(
                fa.features.Concatenation([fa.features.Identity(), fa.features.OneHot(2)])
            )
        },
    ],
)
def test_the_library_s_parts_are_built_again(parts):
    config = dqn.Config(**{"approximator": fa.Neural(fa.networks.MLP())} | parts)
    assert rebuilding.config(dqn, json.loads(json.dumps(blueprints.of(config)))) == config


def test_an_agent_needs_only_the_folder_and_is_the_run_that_was_asked_for(tmp_path):
    env = fa.envs.make("MountainCar-v0", max_steps=30)
    config = fa.presets.config(sarsa_lambda, env)
    grid = {
        "lam": {"short": 0.1, "long": 0.9},
        "approximator.features.tiles": [3, 4],
        "env.gravity": [0.001, 0.002],
    }
    measure = {"q": lambda state: sarsa_lambda.predict(state, jnp.array([-0.5, 0]))}
    results = sweep(
        sarsa_lambda,
        config,
        env,
        seeds=[5, 3],
        episodes=2,
        grid=grid,
        measure=measure,
        out=tmp_path,
    )
    agent = fa.load_agent(tmp_path, seed=3, lam="long", tiles=4, gravity=np.float32(0.002))
    np.testing.assert_allclose(agent.predict([-0.5, 0]), results.q[1, 1, 1, 1, -1], rtol=1e-6)
    assert (agent.env.max_steps, agent.env.params.gravity) == (30, 0.002)
    assert float(agent.state.config.lam) == pytest.approx(0.9)
    assert int(agent.act(KEY, [-0.5, 0])) in range(3)
    with pytest.raises(fa.InputError, match=r"4 settings .* pick one"):
        fa.load_agent(tmp_path, lam="long")
    with pytest.raises(fa.InputError, match="did you mean 'lam'"):
        fa.load_agent(tmp_path, lamb=0)


def test_it_asks_for_each_part_that_is_the_user_s_own(tmp_path):
    class Identity(fa.features.Identity):  # the library has one of this name
        def encode(self, obs):
            return 2 * jnp.ones(1)

    config = sarsa.Config(fa.Linear(Identity()), step_size=0.25, gamma=0)
    sweep(
        sarsa, config, Wage(), steps=1, grid=[{"step_size": 0.25}, {"step_size": 0.5}], out=tmp_path
    )
    with pytest.raises(fa.InputError, match=r"\(Wage\); pass it as env="):
        fa.load_agent(tmp_path, setting=1)
    with pytest.raises(fa.InputError, match=r"\(Identity\); pass it as config="):
        fa.load_agent(tmp_path, setting=1, env=Wage())
    assert fa.load_agent(tmp_path, step_size=0.5, env=Wage(), config=config).predict(
        0
    ).tolist() == [4]
    with pytest.raises(fa.InputError, match="other values than the one saved"):
        fa.load_agent(
            tmp_path,
            setting=1,
            env=Wage(),
            config=config.replace(approximator=fa.Linear(fa.features.Identity())),
        )


def test_nothing_that_a_folder_names_is_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("build = None")
    monkeypatch.syspath_prepend(tmp_path)
    out, env = tmp_path / "out", "MountainCar-v0"
    sweep(sarsa, fa.presets.config(sarsa, env), env, steps=1, out=out)
    record = json.loads((out / "experiment.json").read_text())
    function = {"type": "Linear", "features": {"function": "build", "in": "planted"}}
    for change in [
        {"learner": "planted"},
        {"made_from": {"name": "planted:build", "options": {}}},
        {"made_from": {"name": "gymnasium/planted:Maze-v0", "options": {}}},
        {"blueprints": [{"settings": [0], "config": {"type": "Config", "approximator": function}}]},
    ]:
        (out / "experiment.json").write_text(json.dumps(record | change))
        with pytest.raises(fa.InputError, match="pass it as"):
            fa.load_agent(out)
    assert "planted" not in sys.modules

import json
import os
import subprocess
import sys

import jax
import pytest

import jaxrl_fa as fa
from jaxrl_fa.cli import main as cli
from jaxrl_fa.cli import options, train
from jaxrl_fa.presets import learners
from tests.support import LEARNERS


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_keep_compiled_code", lambda: None)

    def run(command):
        return cli.main(command.split()), *capsys.readouterr()

    return run


def test_train_saves_and_never_overwrites_other_results(run, tmp_path):
    command = "train Sarsa_Lambda --env mountaincar-v0 --max-steps none --seeds 3-4 --episodes 2"
    command += " --out car --lam 0 0.9 --tilings 4"
    status, out, err = run(command + " --epsilon linear:0.5,0,1e3")
    assert (status, "lam=0.9" in out, jax.default_backend() in err) == (0, True, True)
    results = fa.load("car")
    config = json.loads(results.attrs["config"])
    assert (results.seed.values.tolist(), results.lam.values.tolist()) == ([3, 4], [0, 0.9])
    assert (config["epsilon"]["steps"], config["approximator"]["features"]["tilings"]) == (1000, 4)
    assert results.episode_length.max() > 200
    assert (tmp_path / "car/curves.png").stat().st_size > 10_000

    status, _, err = run(command)
    assert (status, "config.epsilon" in err) == (2, True)
    assert run("report car")[0] == run("export car car.csv")[0] == 0
    assert "Best setting" in (tmp_path / "report.html").read_text()
    assert len((tmp_path / "car.csv").read_text().splitlines()) == 1 + 2 * 2 * 2


@pytest.mark.parametrize(
    "name", [name for name in LEARNERS if not learners.preset_of(LEARNERS[name]).is_deep]
)
@pytest.mark.slow
def test_every_learner_learns_at_its_default_settings(name, run):
    """The three deep learners take longer, and are in test_textbook.py."""
    assert run(f"train {name} --seeds 2 --steps 50000 --points 10 --out run")[0] == 0
    results = fa.load("run").isel(step=-1).mean(skipna=False)
    if "value_error" in results:
        assert results.value_error < 0.3  # from 0.405
    elif "reward_per_step" in results:
        assert results.reward_per_step > 2.4  # accepting everyone earns 2.18
    else:
        assert results.episode_return > 80  # random play lasts 22 steps


@pytest.mark.parametrize("env", [name for name in fa.envs.names() if "MNIST" not in name])
@pytest.mark.slow
def test_every_environment_has_defaults(env):
    learner, env = LEARNERS["q-learning"], fa.envs.make(env)
    config = fa.presets.config(learner, env)
    count = env.num_actions or len(config.approximator.candidates)

    def first_values(key):
        obs = env.reset(key)[1]
        return learner.predict(learner.init(config, key, obs, count), obs)

    assert jax.eval_shape(first_values, jax.random.key(0)).shape == (count,)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train sarsa --gamma 1.5", "gamma must be between 0 and 1, not 1.5"),
        ("train sarsa --step-size 0.1 -0.1", "step_size must be 0 or more, not -0.1"),
        ("train sarsa --env CartPole", "did you mean 'CartPole-v1'"),
        ("train dqn --env Pendulum-v1", "continuous action space"),
        ("train sarsah --lam 0", "did you mean 'sarsa'"),
        ("train dqn --preset nature", "only for dqn on ALE/*"),
        ("train dqn --tilings 4", "--tilings does not apply"),
        ("train dqn --epsilon linear:1,0", "linear:start,end,steps"),
        ("train sarsa --steps 5 --episodes 5", "either steps= or episodes="),
        ("train td0 --env Baird --policy 0.5,0.6", "sum to 1.1"),
        ("train sarsa --seeds 1,000", "write 1000 for the count"),
        ("train sarsa --device gup", "unknown device"),
        ("report nowhere", "nowhere has no results"),
    ],
)
def test_bad_values_get_one_line_and_a_failing_status(command, message, run):
    status, out, err = run(command)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_a_prediction_learner_runs_on_2048(run):
    assert run("train td0 --env 2048 --seeds 1 --steps 10")[0] == 0


def test_a_misspelt_flag_is_named(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("train sarsa-lambda --lamda 0")
    assert "--lamda" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["emphatic-td --interest", "sarsa --exploration", "dqn --extras"])
def test_a_field_that_cannot_be_typed_has_no_flag(flag, run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"train {flag} 1")
    assert flag.split()[1] in capsys.readouterr().err


def test_a_named_preset_brings_its_protocol():
    given, _ = options.parse(["dqn", "--env", "ale/pong-v5", "--preset", "Short"])
    env = train._environment(LEARNERS["dqn"], given, {})
    assert env.protocol == fa.envs.make("ALE/Pong-v5", protocol="nature").protocol


def test_list_names_every_learner(run):
    out = run("list")[1].split()
    assert {*LEARNERS, "CartPole-v1", "RandomWalk19"} <= set(out)


def test_output_in_an_encoding_without_greek():
    command = [sys.executable, "-m", "jaxrl_fa.cli.main", "list"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"sarsa-lambda" in subprocess.check_output(command, env=environment)


def test_help_does_not_load_jax():
    program = """
import sys
from jaxrl_fa.cli.main import main
try:
    main(["--help"])
finally:
    assert "jax" not in sys.modules
"""
    assert (
        b"demo"
        in subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    )


def test_prediction_is_ranked_by_its_error_on_any_environment(run, tmp_path):
    assert (
        run("train td0 --env CartPole-v1 --seeds 2 --steps 20000 --step-size 0 0.01 --out run")[0]
        == 0
    )
    errors = fa.load("run").value_error.isel(step=-1).mean("seed")
    assert errors.sel(step_size=0.01) < 0.5 * errors.sel(step_size=0)
    assert run("report run")[0] == 0
    assert (
        "step_size=0.01" in (tmp_path / "report.html").read_text().partition("Best setting")[2][:99]
    )


def test_values_that_do_not_exist_are_not_measured(run):
    status, _, err = run("train td0 --env MountainCar-v0 --gamma 1 --seeds 1 --steps 100")
    assert (status, "No value error is measured" in err) == (0, True)


@pytest.mark.parametrize("command", [["train", "sarsa"], ["run", "study.toml"]])
def test_a_cluster_is_joined_before_the_backend_starts(command):
    program = f"""
import jax
from jaxrl_fa.cli import main
def initialize():
    raise SystemExit(10 + jax._src.xla_bridge.backends_are_initialized())
jax.distributed.initialize = initialize
main.main({[*command, "--distributed"]})
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 10

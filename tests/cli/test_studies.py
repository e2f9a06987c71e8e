"""Study files, users' own code on the command line, `evaluate` and `watch`."""

import sys
from pathlib import Path

import pytest
from PIL import Image

import jaxrl_fa as fa
from jaxrl_fa.cli import study_file
from jaxrl_fa.runner.planning.fields import describe
from tests.cli.test_cli import run as run

pytestmark = pytest.mark.slow

STUDY = """\
# λ
seeds = 2
steps = 1e2
out = "runs/paper"
envs = ["PuddleWorld", { name = "CartPole-v1", label = "Moon", gravity = 1.6, steps = 50 }]

[grid]
step_size = [1e-2, 0.1]

[learners."A & B_1"]
learner = "sarsa-lambda"
epsilon = "linear:1,0.1,50"
tilings = 2
grid = { lam = [0, 0.9] }
"""
OWN = """\
import jaxrl_fa as fa
from jaxrl_fa.control.q_learning import Config, act, init, predict, update

class Maze(fa.envs.Env):
    num_actions, num_states, max_steps = 1, 1, 3
    def __init__(self, Pay=1.0):
        self.pay = Pay
    def reset(self, key):
        return (), 0
    def step(self, key, state, action):
        return fa.envs.Outcome((), 0, self.pay, False)
"""


def understood(path):
    arguments = study_file.read(path)
    (learner, config, grid), envs = arguments["learners"]["A & B_1"], arguments["envs"]
    each = {
        label: (describe(config(env)), grid(env), float(arguments["steps"](env)), env.protocol)
        for label, env in envs.items()
    }
    return learner, arguments["grid"], int(arguments["seeds"]), arguments["out"], each


def test_a_file_as_windows_and_people_write_it_means_the_same(tmp_path):
    typed = (
        STUDY.replace("1e2", '"1E2"').replace("step_size", "Step-Size").replace("seeds", "SEEDS")
    )
    typed = (
        typed.replace("[grid]", "[Grid]")
        .replace("CartPole", "cartpole")
        .replace("gravity", "Gravity")
    )
    (tmp_path / "clean.toml").write_text(STUDY, encoding="utf-8")
    (tmp_path / "typed.toml").write_text(
        typed.replace("sarsa-lambda", "SARSA_Lambda"), "utf-8-sig", newline="\r\n"
    )
    clean = understood(tmp_path / "clean.toml")
    assert understood(tmp_path / "typed.toml") == clean
    config, grid, steps, protocol = clean[-1]["Moon"]
    assert (config["epsilon"]["steps"], config["approximator"]["features"]["tilings"]) == (50, 2)
    assert (grid, steps, protocol["gravity"]) == ({"lam": [0, 0.9]}, 50, 1.6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seds", "unknown key 'seds'; did you mean 'seeds'"),
        ("seeds = 2", "seeds = true", "seeds must be a number or a list"),
        ("1e2", "2.5", "steps must be a whole number"),
        ("step_size", "step_sise", "did you mean 'step_size'"),
        ("epsilon =", "epsilom =", "did you mean 'epsilon'"),
        ("tilings = 2", "tilings = 2\nseeds = 3", "seeds is under [learners.A & B_1]"),
        ("learner =", "lerner =", "lerner"),
        ("0, 0.9", '0, "high"', "lam must be one number"),
        ("gravity", "gravty", "did you mean 'gravity'"),
        ("runs/paper", "runs\\new", "backslash"),
        ("seeds = 2", 'tune = "both"', "unknown tune"),
        ("[grid]", "[grid", "line 7"),
    ],
)
def test_a_mistake_is_refused_by_name_before_anything_runs(old, new, message, run):
    Path("study.toml").write_text(STUDY.replace(old, new), encoding="utf-8")
    status, _, err = run("run study.toml")
    assert (status, message in err, Path("runs").exists()) == (2, True, False), err


def test_one_command_gives_the_figure_the_table_and_the_report(run):
    Path("study.toml").write_text(STUDY.replace('"PuddleWorld", ', ""), encoding="utf-8")
    status, out, _ = run("run study.toml")
    assert (status, "| Learner | Moon |" in out) == (0, True)
    assert fa.load_study("runs/paper")["A & B_1", "Moon"].diverged.dims == (
        "step_size",
        "lam",
        "seed",
    )
    assert Path("runs/paper/curves.pdf").read_bytes().startswith(b"%PDF")
    assert r"A \& B\_1" in Path("runs/paper/table.tex").read_text()
    assert run("report runs/paper")[0] == 0
    assert Path("report.html").read_text() == Path("runs/paper/report.html").read_text()


def test_the_example_file_is_a_short_study_of_three_learners_on_three_tasks():
    path = Path(__file__).parents[2] / "experiments/traces.toml"
    arguments = study_file.read(path)
    assert (len(arguments["learners"]), len(arguments["envs"]), arguments["seeds"]) == (3, 3, 30)
    assert len(path.read_text(encoding="utf-8").splitlines()) < 30


def test_a_user_s_own_learner_and_environment_with_options(run, tmp_path, monkeypatch, request):
    (tmp_path / "my_package").mkdir()
    (tmp_path / "my_package/mine.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: [sys.modules.pop(x) for x in ("my_package", "my_package.mine")])
    env = "--env my_package.mine:Maze"
    command = (
        f"train my_package:mine {env} --env-option Pay=2.0 5e0 --env-option max_steps=4 --seeds 2"
    )
    assert run(f"{command} --episodes 1 --out a")[0] == 2  # a subclass's limit is its attribute
    command = command.replace(" --env-option max_steps=4", "")
    assert run(f"{command} --episodes 1 --greedy-episodes 1 --step-size 0.5 --out a")[0] == 0
    assert fa.load("a").greedy_return.mean("seed").values.ravel().tolist() == [6, 15]
    assert run(f"{command} --episodes 1 --start a --out b")[0] == 0

    status, _, err = run("evaluate b --setting Pay=5")
    assert (status, "--learner MODULE:NAME" in err) == (2, True)
    status, out, _ = run(
        f"evaluate b --setting Pay=5 --learner my_package:mine {env} --env-option Pay=7"
    )
    assert (status, "seed 1: 21" in out) == (0, True)


def test_evaluate_and_watch_need_only_the_folder(run):
    run(
        "train sarsa --env MountainCar-v0 --max-steps 9 --epsilon 0 1 --seeds 3-4 --episodes 1 --out car"
    )
    status, out, _ = run("evaluate car --episodes 2")
    assert (status, "best setting: epsilon=0" in out, "seed 4: -9" in out) == (0, True, True)
    assert (
        "seed 3: -5" in run("evaluate car --seed 3 --setting epsilon=1 --env-option max_steps=5")[1]
    )
    assert run("watch car --seed 4")[0] == 0
    with Image.open("car/seed-4.gif") as gif:
        assert gif.n_frames > 1

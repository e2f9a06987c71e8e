"""Every Python block of the docs runs, as do the notebooks and, at small size, the experiments."""

import re
import runpy
import sys
from pathlib import Path

import mypy.api
import nbclient
import nbformat
import pytest

from jaxrl_fa import _catalogue as catalogue

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in path.read_text()
]
HELPERS = {"baird", "common", "mountain_car", "walk_19"}
SCRIPTS = [path for path in sorted(ROOT.glob("experiments/*.py")) if path.stem not in HELPERS]

pytestmark = [pytest.mark.example, pytest.mark.usefixtures("scratch_folder")]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
    assert "fa" in runpy.run_path(str(tmp_path / "page.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_experiment(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), "--small"])
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "figures" / f"{script.stem}.png").stat().st_size > 5000


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbclient.NotebookClient(nbformat.read(path, 4), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert not [output.text for output in outputs if output.get("name") == "stderr"]


def test_a_notebook_shows_one_bar_that_is_updated_in_place():
    code = """
import jaxrl_fa as fa
from jaxrl_fa.control import sarsa
study = fa.study({"<b>": sarsa}, ["PuddleWorld"], steps=10)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    (bar,) = nbclient.NotebookClient(notebook).execute().cells[0].outputs
    assert '<progress value="1.0000"' in bar.data["text/html"]


CALLS = """
from typing import assert_type

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, sarsa
from jaxrl_fa.prediction import td0

env = "CartPole-v1"
config = fa.presets.config(dqn, env)
assert_type(config, dqn.Config)
state = fa.train(dqn, config, env, steps=1)
assert_type(state, dqn.State)
assert_type(fa.load_state("runs", dqn, config, env), dqn.State)
fa.sweep(dqn, config, env, steps=1, measure={"step": lambda state: state.step})

fa.Linear(abs, inital=0)  # wrong
fa.sweep(sarsa, config, env, steps=1)  # wrong
fa.train(sarsa, config, env, steps=1)  # wrong
fa.compile_for("cpu", sarsa, config, env, steps=1)  # wrong
fa.load_state("runs", sarsa, config, env)  # wrong
fa.sweep("dqn", config, env, steps=1)  # wrong
fa.sweep(dqn, config, env, steps=1, track={"step": lambda state, _: state.stpe})  # wrong
fa.analysis.plot_policy(td0, fa.train(td0, fa.presets.config(td0, env), env), env)  # wrong


class Config(fa.learner.GradientConfig):
    mix: float = 0.5


@fa.learner.update_rule
def update(state: fa.learner.State[Config], t: fa.Transition) -> fa.learner.State[Config]:
    assert_type(state.config.mix, float)
    return state.ascend(state.config.mixx, state.gradient(t.obs))  # wrong


state.config.target_peroid  # wrong
"""

EACH = """
import typing, jaxrl_fa, {0}
typing.assert_type(jaxrl_fa.presets.config({0}, "Baird"), {0}.Config)
"""


def test_a_users_calls_type_check_and_wrong_ones_do_not(tmp_path, monkeypatch):
    pages = (
        "README.md",
        "docs/own_loop.md",
        "docs/sweeps.md",
        "docs/saving.md",
        "docs/approximators.md",
        "docs/own_rule.md",
    )
    for page in map(ROOT.joinpath, pages):
        (tmp_path / f"{page.stem}.py").write_text(code_of(page))
    (tmp_path / "calls.py").write_text(CALLS)
    (tmp_path / "learners.py").write_text("".join(map(EACH.format, catalogue.modules().values())))
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-gymnasium.wrappers.*]\nfollow_imports = skip")
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    flags = ["--follow-imports=silent", "--ignore-missing-imports", "--allow-redefinition"]
    report, _, _ = mypy.api.run([*flags, "."])
    lines = enumerate(CALLS.splitlines(), 1)
    wrong = {f"calls.py:{number}" for number, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"(\w+\.py:\d+): error", report)) == wrong, report


@pytest.mark.parametrize(
    ("page", "most"), [("own_target", 10), ("own_step_rule", 15), ("own_exploration", 8)]
)
def test_a_new_idea_is_a_few_lines_of_public_names(page, most):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    idea = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[1]
    assert len([line for line in idea.splitlines() if line]) <= most
    assert not re.search(r"[. ]_[a-z]", idea)


def test_links_in_the_docs_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

"""Every Python block of the docs runs, as do the notebooks and, at small size, the experiments."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import mypy.api
import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text()
]
HELPERS = {"baird", "common", "mountain_car", "walk_19"}
SCRIPTS = [path for path in sorted(ROOT.glob("experiments/*.py")) if path.stem not in HELPERS]

pytestmark = pytest.mark.example


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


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


def test_a_users_calls_type_check_and_a_wrong_one_does_not(tmp_path, monkeypatch):
    pages = "README.md", "docs/algorithms.md", "docs/sweeps.md", "docs/approximators.md"
    for page in map(ROOT.joinpath, pages):
        (tmp_path / f"{page.stem}.py").write_text(code_of(page))
    (tmp_path / "wrong.py").write_text("import jaxrl_fa as fa\nfa.Linear(abs, inital=0)")
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    flags = ["--follow-imports=silent", "--ignore-missing-imports", "--allow-redefinition"]
    report, _, _ = mypy.api.run([*flags, "."])
    assert re.findall(r"(\w+)\.py:\d+: error", report) == ["wrong"], report


def test_links_in_the_docs_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

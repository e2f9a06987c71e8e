"""Every Python block of the docs runs, and so does every experiment at its small size."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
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


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "fa" in runpy.run_path(str(tmp_path / "page.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_experiment(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), "--small"])
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "figures" / f"{script.stem}.png").stat().st_size > 5000

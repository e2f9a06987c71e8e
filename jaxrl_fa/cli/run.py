"""`jaxrl-fa run`."""

import sys
from pathlib import Path
from typing import Any

import jax

import jaxrl_fa as fa
from jaxrl_fa import _files as files
from jaxrl_fa._config import checks
from jaxrl_fa.analysis import panels, tasks, tuning
from jaxrl_fa.cli import study_file


def run(path: Path, overrides: dict[str, Any]) -> None:
    """Run a study file, and write its figure, its table and its report beside its results."""
    sys.path.append(str(path.resolve().parent))  # for the modules that it names
    arguments = study_file.read(path) | {name: x for name, x in overrides.items() if x is not None}
    tune = checks.one_of(*tuning.WAYS)("tune", arguments.pop("tune", "per_env"))
    study, out = fa.study(**arguments), Path(arguments["out"]).expanduser()
    if jax.process_index() > 0:
        return
    markdown = fa.analysis.table(study, "markdown", tune=tune)
    print(markdown)
    files.write_text(out / "table.md", markdown)
    files.write_text(out / "table.tex", fa.analysis.table(study, "latex", tune=tune))
    figure = panels.figure_for(len({task for _, task in tasks.split(study)}))
    fa.analysis.plot_study(study, tune=tune, figure=figure)
    for name in "curves.pdf", "curves.png":
        figure.savefig(out / name, dpi=150)
    fa.analysis.write_report(study, out / "report.html", tune=tune)
    print(f"Saved table.md, table.tex, curves.pdf, curves.png and report.html in {out}")

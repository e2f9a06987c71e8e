"""A progress bar, for a terminal or a notebook."""

import contextlib
import html
from collections.abc import Callable, Iterator
from typing import TypeAlias

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from jaxrl_fa.runner.planning import hosts

Show: TypeAlias = Callable[[float, str], None]
"""Takes the fraction that is done, and a few words on what is under way."""


@contextlib.contextmanager
def bar(title: str, is_shown: bool) -> Iterator[Show]:
    """Print a title, and a bar that is full once the block has ended well."""
    quiet = not (is_shown and hosts.is_first())
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
    in_notebook = console.is_jupyter and not quiet
    with _in_notebook(title) if in_notebook else _in_terminal(title, console) as show:
        yield show
        show(1, "")


@contextlib.contextmanager
def _in_terminal(title: str, console: Console) -> Iterator[Show]:
    console.print(title)
    note = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), note
    with Progress(*columns, console=console, disable=console.quiet) as progress:
        task = progress.add_task("", total=1)
        yield lambda done, note: progress.update(task, completed=done, description=note)


@contextlib.contextmanager
def _in_notebook(title: str) -> Iterator[Show]:
    """rich's bar would need ipywidgets."""
    from IPython.display import display

    def content(done: float, note: str) -> dict[str, str]:
        status = f"{done:.0%} {note}"
        meter = f'<progress value="{done:.4f}" style="width: 20em"></progress>'
        return {
            "text/plain": f"{title}\n{status}",
            "text/html": f"{html.escape(title)}<br>{meter} {html.escape(status)}",
        }

    handle = display(content(0, ""), raw=True, display_id=True)
    yield lambda done, note: handle.update(content(done, note), raw=True)

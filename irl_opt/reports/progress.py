"""The one display of progress."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich import progress
from rich.console import Console
from rich.text import Text

from irl_opt.reports.document import cell
from irl_opt.runtime.progress import Progress, Step

SECONDS_BETWEEN_LINES = 2.0
"""Seconds between lines of progress where standard error is no terminal."""


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error, within a ``with`` block.

    In a terminal or a notebook it is a bar, and elsewhere a line every two seconds.

    Yields
    ------
    callable
        To pass as ``progress=``.
    """
    console = Console(stderr=True)
    # In a notebook Rich can redraw only through ipywidgets, and warns without them.
    if not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
        yield _progress_lines(console)
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        console.show_cursor()  # Ctrl-C may end a command before Rich could put it back.
        task = bar.add_task("starting", total=None)

        def report(step: Step) -> None:
            bar.tasks[0].total = step.total
            bar.update(task, description=cell(step.message), completed=step.done, refresh=True)

        yield report


def _progress_lines(console: Console) -> Progress:
    last = time.monotonic()

    def report(step: Step) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            share = f" ({step.done}/{step.total})" if step.total else ""
            console.print(Text(cell(step.message) + share), soft_wrap=True)

    return report

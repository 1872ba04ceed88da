"""The call context of a command."""

from collections.abc import Iterator
from contextlib import contextmanager

from irl_opt.reports.progress import progress_bar
from irl_opt.runtime.call import call_context


@contextmanager
def running(solver: str = "auto", time_limit: float | None = None) -> Iterator[None]:
    """Make the work in this block one call, which shows its progress on standard error."""
    with progress_bar() as progress, call_context(solver, time_limit, progress):
        yield

"""The command `irl-opt compare`."""

from typing import Annotated

from typer import Exit, Option

from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Sources, Tables, declare
from irl_opt.cli.running import running
from irl_opt.comparison.compare import DEFAULT_SOLVERS, DEFAULT_TIME_LIMIT, compare
from irl_opt.runtime.call import call_context


@options.grouped
def compare_command(
    *,
    sources: Sources,
    tables: Tables,
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    solvers: Annotated[str, Option(help="Separated by commas.")] = ",".join(DEFAULT_SOLVERS),
    form: options.Form = "auto",
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
    destination: Destination,
) -> None:
    """Give the paper's LP to several solvers, and say whether they agree."""
    destination.check(sources.files)
    with running():
        inputs = sources.load(tables)
        with call_context(time_limit=time_limit):  # Each solver gets the whole limit again.
            problem = declare(inputs, l1, r_max)
        comparison = compare(problem, solvers, form=form, time_limit=time_limit)
    destination.deliver(comparison.outputs())
    if not comparison.agree:
        raise Exit(1)

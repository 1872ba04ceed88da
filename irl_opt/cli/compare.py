"""The command `irl-opt compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.folders import in_folders
from irl_opt.cli.inputs import Sources, Tables, declare
from irl_opt.cli.running import running
from irl_opt.comparison.compare import DEFAULT_SOLVERS, DEFAULT_TIME_LIMIT, compare
from irl_opt.errors import IrlError
from irl_opt.examples import Example
from irl_opt.problem import Problem
from irl_opt.runtime.call import call_context


@options.grouped
def compare_command(
    *,
    folders: Annotated[
        list[Path] | None, Argument(help="Several models, each as with --model.")
    ] = None,
    model: options.ModelFolders = None,
    sources: Sources,
    tables: Tables,
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    solvers: Annotated[str, Option(help="Separated by commas.")] = ",".join(DEFAULT_SOLVERS),
    form: options.Form = "auto",
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
    destination: Destination,
) -> None:
    """Give the paper's LP, of one model or several, to solvers, and say whether they agree."""
    family = in_folders([*(folders or []), *(model or [])], sources)
    destination.check(path for x in family.values() or [sources] for path in x.files)

    def declared(inputs: Example) -> Problem:
        with call_context(time_limit=time_limit):  # Each solver gets the whole limit again.
            return declare(inputs, l1, r_max)

    with running():
        problems: Any = {} if family else declared(sources.load(tables))
        for name, own in family.items():
            try:
                problems[name] = declared(own.read(tables))
            except IrlError as error:
                error.args = (f"in the model {name}: {error}",)
                raise
        tables.check_used()
        comparison = compare(problems, solvers, form=form, time_limit=time_limit)
    destination.deliver(comparison.outputs())
    if not comparison.agree:
        raise Exit(1)

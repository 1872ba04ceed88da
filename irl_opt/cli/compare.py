"""The command `irl-opt compare`."""

from typing import Annotated

from typer import Exit, Option

from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Tables, declare, load
from irl_opt.comparison.compare import DEFAULT_SOLVERS, DEFAULT_TIME_LIMIT, compare
from irl_opt.reports.progress import progress_bar


@options.grouped
def compare_command(
    *,
    transitions: options.Transitions = None,
    policy: options.Policy = None,
    discount: options.Discount = None,
    features: options.Features = None,
    column: options.FeatureColumns = None,
    example: options.ExampleName = None,
    tables: Tables,
    l1: options.L1Weight = "auto",
    r_max: options.RMax = 1.0,
    solvers: Annotated[str, Option(help="Separated by commas.")] = ",".join(DEFAULT_SOLVERS),
    form: options.Form = "auto",
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Give the paper's LP to several solvers, and say whether they agree."""
    destination = Destination([transitions, policy, features], out, plot, report, json)
    with progress_bar() as progress:
        inputs = load(example, transitions, policy, features, discount, column, tables)
        problem = declare(inputs, l1, r_max, time_limit)
        comparison = compare(problem, solvers, form=form, time_limit=time_limit, progress=progress)
    destination.deliver(comparison.outputs())
    if not comparison.agree:
        raise Exit(1)

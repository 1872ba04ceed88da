"""The command `irl-opt sweep`."""

from typing import Annotated

from typer import Option

from irl_opt.algorithms.recover.sweep import POINTS, sweep
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Tables, load
from irl_opt.reports.progress import progress_bar


@options.grouped
def sweep_command(
    *,
    transitions: options.Transitions = None,
    policy: options.Policy = None,
    discount: options.Discount = None,
    features: options.Features = None,
    column: options.FeatureColumns = None,
    example: options.ExampleName = None,
    tables: Tables,
    points: Annotated[int, Option(help="How many values of λ, from 0 to past λ₀.")] = POINTS,
    l1: Annotated[list[float] | None, Option(help="A λ to solve at instead; repeat it.")] = None,
    r_max: options.RMax = 1.0,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    out: options.Out = None,
    plot: options.Plot = None,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Show the reward, its sparsity and its margin along λ."""
    destination = Destination([transitions, policy, features], out, plot, report, json)
    with progress_bar() as progress:
        inputs = load(example, transitions, policy, features, discount, column, tables)
        result = sweep(
            inputs.mdp,
            inputs.policy,
            features=inputs.features,
            l1=l1 or "auto",
            points=points,
            r_max=r_max,
            solver=solver,
            time_limit=time_limit,
            progress=progress,
        )
    destination.deliver(result.outputs())

"""The command `irl-opt sweep`."""

from typing import Annotated

from typer import Option

from irl_opt.algorithms.recover.sweep import POINTS, sweep
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Sources, Tables
from irl_opt.cli.running import running


@options.grouped
def sweep_command(
    *,
    sources: Sources,
    tables: Tables,
    points: Annotated[int, Option(help="How many values of λ, from 0 to past λ₀.")] = POINTS,
    l1: Annotated[list[float] | None, Option(help="A λ to solve at instead; repeat it.")] = None,
    r_max: options.RMax = 1.0,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    destination: Destination,
) -> None:
    """Show the reward, its sparsity and its margin along λ."""
    destination.check(sources.files)
    with running(solver, time_limit):
        inputs = sources.load(tables)
        result = sweep(
            inputs.mdp,
            inputs.policy,
            features=inputs.features,
            l1=l1 or "auto",
            points=points,
            r_max=r_max,
        )
    destination.deliver(result.outputs())

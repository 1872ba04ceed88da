"""The command `irl-opt improve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from irl_opt.algorithms.decisions.improve import improve
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import LogTables
from irl_opt.cli.running import running
from irl_opt.cli.scenario import Scenario


@options.grouped
def improve_command(
    *,
    scenario: Scenario,
    baseline: Annotated[
        Path | None, Option(help="The policy to beat. By default the expert's of today.")
    ] = None,
    tables: LogTables,
    draws: Annotated[int, Option(help="How many draws of a fit bound the risk.")] = 400,
    solver: options.Solver = "auto",
    time_limit: options.TimeLimit = None,
    destination: Destination,
) -> None:
    """Find a policy for a changed model that is safely better than a baseline."""
    destination.check([*scenario.files, baseline])
    with running(solver, time_limit):
        today, expert, changed = scenario.read_change(tables)
        given = None if baseline is None else tables.policy(baseline, changed.mdp)
        tables.check_used()
        result = scenario.estimate(today, expert)
        found = improve(
            result,
            changed.mdp,
            baseline=result if given is None else given,
            features=changed,
            draws=draws,
            seed=scenario.seed,
        )
    destination.deliver(found.outputs())

"""The command `irl-opt verify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import Sources, Tables
from irl_opt.reports.verification import verification_outputs
from irl_opt.runtime.arguments import number
from irl_opt.tables.rewards import read_reward
from irl_opt.verify.certificate import certify


@options.grouped
def verify_command(
    *,
    reward: Annotated[
        Path, Option(help="Table: state[,action],reward; or the .json of recover or fit.")
    ],
    transitions: options.Transitions = None,
    policy: options.Policy = None,
    discount: options.Discount = None,
    example: options.ExampleName = None,
    tables: Tables,
    tolerance: Annotated[
        float | None,
        Option(help="The gain that still passes, in the reward's units. By default certify's."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Pass only if every other action is proved worse.")
    ] = False,
    report: options.ReportPath = None,
    json: options.Json = False,
) -> None:
    """Check in exact arithmetic that a policy is optimal under a reward. Exit 1 if it is not."""
    destination = Destination(report=report, json=json)
    destination.check([transitions, policy, reward])
    if tolerance is not None:
        number(tolerance, "--tolerance", least=0)
    inputs = Sources(transitions, policy, discount, example=example).read(tables)
    values = read_reward(
        reward, inputs.mdp, **tables.names("state", "action", "next_state", "link")
    )
    tables.check_used()
    found = certify(inputs.mdp, inputs.policy, values, exact=True)
    if tolerance is not None:
        passes = (found.worst_advantage or 0.0) <= tolerance
        found = replace(found, policy_optimal=passes, tolerance=tolerance)
    destination.deliver(verification_outputs(inputs.mdp, found, strict))
    if not (found.proved if strict else found.policy_optimal):
        raise Exit(1)

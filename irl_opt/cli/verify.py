"""The command `irl-opt verify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from irl_opt.algorithms.recover.exceptions import without_exceptions
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.archive.file import load
from irl_opt.cli import options
from irl_opt.cli.destination import Destination
from irl_opt.cli.inputs import LogTables
from irl_opt.cli.recover import Demonstrations, Exceptions, parse_exceptions
from irl_opt.cli.saved import Saved, refuse_beside_saved, saved_evidence
from irl_opt.errors import InputError
from irl_opt.language.evidence import as_evidence
from irl_opt.model.rewards import as_reward
from irl_opt.reports.verification import verification_outputs
from irl_opt.runtime.arguments import number
from irl_opt.tables.rewards import read_reward
from irl_opt.verify.certificate import certify


@options.grouped
def verify_command(
    *,
    reward: Annotated[
        Path | None, Option(help="Table: state[,action],reward; or the .json of recover or fit.")
    ] = None,
    saved: Saved = None,
    transitions: options.Transitions = None,
    policy: options.Policy = None,
    log: options.Log = None,
    exceptions: Exceptions = None,
    discount: options.Discount = None,
    example: options.ExampleName = None,
    tables: LogTables,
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
    destination.check([transitions, policy, log, reward, saved])
    if reward is None and saved is None:
        raise InputError("give the --reward to check, or a saved result with --from")
    if tolerance is not None:
        number(tolerance, "--tolerance", least=0)
    sources = Demonstrations(transitions, policy, discount, example=example, log=log)
    most = parse_exceptions(exceptions)
    if saved is not None:
        refuse_beside_saved({name: x is not None for name, x in vars(sources).items()})
        tables.check_no_log()
        result = load(saved)
        evidence, values = saved_evidence(result), result.reward
        if exceptions is None and isinstance(result, Recovery):
            most = int(result.set_aside.sum())
    else:
        inputs = sources.read_decisions(tables)
        evidence = as_evidence(inputs.mdp, inputs.policy)
    mdp = evidence.mdp
    if reward is not None:
        values = read_reward(reward, mdp, **tables.names("state", "action", "next_state", "link"))
    tables.check_used()
    kept, set_aside = without_exceptions(evidence, as_reward(mdp, values), most)
    found = certify(mdp, kept, values, exact=True)
    if tolerance is not None:
        passes = (found.worst_advantage or 0.0) <= tolerance
        found = replace(found, policy_optimal=passes, tolerance=tolerance)
    destination.deliver(verification_outputs(mdp, evidence.counts, set_aside, found, strict))
    if not (found.proved if strict else found.policy_optimal):
        raise Exit(1)

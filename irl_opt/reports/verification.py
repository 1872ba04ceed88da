"""The summary and record of an exact check."""

from collections.abc import Iterator
from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import pandas as pd

from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import Report, Section, Verdict, counted, some
from irl_opt.reports.evidence import evidence_verdicts, exceptions_sections, observed_fact
from irl_opt.reports.findings import TRIVIAL, cycle_verdicts, model_facts, subject
from irl_opt.reports.outputs import Outputs
from irl_opt.verify.certificate import Certificate


def verification_outputs(
    mdp: MDP, counts: Floats, exceptions: pd.DataFrame, certificate: Certificate, strict: bool
) -> Outputs:
    """What `irl-opt verify` shows. With `strict`, anything short of `proved` is a failure."""
    verdicts = list(_verdicts(certificate, strict, subject(certificate, not exceptions.empty)))
    verdicts += evidence_verdicts(mdp, counts, exceptions)
    facts = (
        model_facts(mdp)
        | observed_fact(mdp, counts)
        | {"taken as exact": "every number as a 64-bit float"}
    )
    report = Report(
        "Exact check",
        verdicts,
        [*exceptions_sections(exceptions), Section("What was checked", facts=facts)],
    )
    table = pd.DataFrame({"mark": [v.mark for v in verdicts], "text": [v.text for v in verdicts]})
    record = {"certificate": asdict(certificate), "exceptions": exceptions}
    return Outputs("verification", lambda: table, lambda: record, None, lambda: report)


def _verdicts(certificate: Certificate, strict: bool, what: str) -> Iterator[Verdict]:
    # A bound stays a bound only if it is rounded outwards for show as well.
    gain = _rounded(certificate.worst_advantage or 0.0, ROUND_CEILING)
    if certificate.proved:
        text = f"Proved: {what} is strictly optimal."
        if certificate.least_loss is not None:
            loss = _rounded(certificate.least_loss, ROUND_FLOOR)
            text += f" Any other action loses at least {loss}."
        yield Verdict(text, True)
    elif certificate.exactly_optimal:
        yield Verdict(f"Proved: {what} is optimal. No action gains anything.", True)
    elif certificate.policy_optimal:
        yield Verdict(
            f"{what.capitalize()} is optimal within the tolerance: no action gains more than "
            f"{gain}.",
            True,
        )
    if certificate.exactly_optimal is None:
        text = f"A gain of at most {gain} is too small to be told from an exact tie."
        yield Verdict(text, None if certificate.policy_optimal else False)
    elif certificate.best_deviation is not None:
        state, action = certificate.best_deviation
        where = f"in state {state}, action {action} gains"
        if certificate.policy_optimal:
            yield Verdict(f"It is not exactly optimal: {where} a little.")
        else:
            yield Verdict(f"Proved: {what} is not optimal; {where} up to {gain}.", False)
    yield from cycle_verdicts(certificate)
    if certificate.trivial:
        yield TRIVIAL
    elif certificate.policy_optimal and (ties := certificate.ties):
        states = f"{counted(len(ties), 'state')}: {some(ties)}"
        yield Verdict(f"Another action is not proved worse in {states}.")
    if copies := certificate.indistinguishable:
        shown = some((f"{action} in {state}" for state, action in copies), 3)
        text = f"Left out as exact copies of the expert's: {counted(len(copies), 'action')}"
        yield Verdict(f"{text}: {shown}.")
    if strict and certificate.policy_optimal and not certificate.proved:
        yield Verdict(f"{what.capitalize()} is not proved strictly optimal.", False)


def _rounded(value: float, rounding: str) -> str:
    return f"{Context(prec=3, rounding=rounding).create_decimal(value):g}"

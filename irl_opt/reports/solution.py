"""The summary, record and plot of a solution."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_opt.algorithms.recover import Recovery
from irl_opt.builder.certificate import Certificate
from irl_opt.builder.solution import Solution
from irl_opt.model.mdp import MDP
from irl_opt.reports.document import Report, Section, Verdict, counted, seconds, some
from irl_opt.reports.outputs import Outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 10


def solution_outputs(solution: Solution) -> Outputs:
    if solution.plans:
        from irl_opt.reports.occupancy import plan_outputs

        return plan_outputs(solution)

    def figure() -> Figure:
        from irl_opt.reports.reward import reward_figure

        return reward_figure(solution.point)

    def report() -> Report:
        sections = [
            _largest(solution),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            Section("How it was found", facts=_facts(solution)),
            Section("Declaration", code=str(solution.problem), detail=True),
        ]
        return Report("Recovered reward", verdicts(solution.certificate), sections)

    return Outputs("solution", solution.to_frame, lambda: _record(solution), figure, report)


def verdicts(certificate: Certificate) -> list[Verdict]:
    found = []
    if certificate.policy_optimal is not None:
        verb = "is" if certificate.policy_optimal else "is not"
        text = (
            f"The policy {verb} optimal under this reward (worst advantage "
            f"{certificate.worst_advantage:.1e}, tolerance {certificate.tolerance:.1e})."
        )
        found.append(Verdict(text, certificate.policy_optimal))
    if certificate.gap is not None:
        text = f"The duals prove the objective optimal (gap {certificate.gap:.1e})."
        found.append(Verdict(text, True))
    if certificate.trivial:
        found.append(Verdict("The reward is trivial: it prefers no action to any other."))
    elif ties := certificate.ties:
        text = f"Ties: another action is as good in {counted(len(ties), 'state')}: {some(ties)}."
        found.append(Verdict(text))
    elif ties is not None:
        found.append(Verdict("No ties: the expert's action beats every distinct one.", True))
    if pairs := certificate.indistinguishable:
        text = (
            f"No reward of this form can tell {counted(len(pairs), 'action')} from the expert's: "
            f"{some((f'{action} in {state}' for state, action in pairs), 3)}."
        )
        found.append(Verdict(text))
    return found


def model_facts(mdp: MDP) -> dict[str, str]:
    """The model in a line, and its terminal states, which a mistyped label can create."""
    size = f"{counted(mdp.n_states, 'state')}, {counted(mdp.n_actions, 'action')}"
    facts = {"model": f"{size}, discount {mdp.discount:.10g}"}
    if mdp.terminal.any():
        facts["terminal states"] = some(mdp.states.pick(np.flatnonzero(mdp.terminal)), 20)
    return facts


def _largest(solution: Solution) -> Section:
    point = solution.point
    names = point.scope.names
    by_state = point.scope.features is not None and names == solution.features.mdp.states
    size = np.abs(point.weights * point.scope.sizes)
    order = np.argsort(-size.round(9), kind="stable")
    nonzero = order[size[order] > point.tolerance]
    shown = order if len(order) <= SHOWN else nonzero[:SHOWN]
    table = solution.weights.where(size > point.tolerance, 0.0).iloc[shown].reset_index()
    table.columns = ["state", "reward"] if by_state else ["feature", "weight"]
    text = f"{len(nonzero):,} of {len(names):,} are not zero."
    return Section("Largest rewards" if by_state else "Largest weights", text, table=table)


def _facts(solution: Solution) -> dict[str, Any]:
    features = solution.point.scope.features
    facts: dict[str, Any] = {**model_facts(features.mdp)} if features else {}
    if isinstance(solution, Recovery):
        facts["L1 weight"] = f"{solution.l1:.6g} (all zero from {solution.critical_l1:.6g})"
        facts["margin floor"] = solution.floor
    time = seconds(solution.timings["total"])
    return facts | {
        "objective": f"{solution.objective:.9g}",
        "solver": solution.solver,
        "time": time,
    }


def _record(solution: Solution) -> dict[str, Any]:
    record: dict[str, Any] = {
        "problem": str(solution.problem),
        "objective": solution.objective,
        "solver": solution.solver,
        "certificate": asdict(solution.certificate),
        "timings": solution.timings,
    }
    if isinstance(solution, Recovery):
        record |= {"l1": solution.l1, "critical_l1": solution.critical_l1, "floor": solution.floor}
    record["weights"] = solution.weights.reset_index()
    if solution.point.scope.features is not None:
        mdp = solution.features.mdp
        record["terminal"] = mdp.states.pick(np.flatnonzero(mdp.terminal))
        record["reward"] = solution.to_frame()
    return record

"""The summary, record and plot of a solution."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.recover.explain import has_few_features
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import SolverError
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import Report, Section, Verdict, counted, some
from irl_opt.reports.evidence import evidence_verdicts, exceptions_sections, observed_fact
from irl_opt.reports.findings import (
    SHOWN,
    declaration,
    model_facts,
    reward_record,
    solve_facts,
    verdicts,
)
from irl_opt.reports.occupancy import plan_outputs
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of
from irl_opt.solving.ranges import Ranges
from irl_opt.solving.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHORTEST = "This is the shortest list that a search found, and a shorter one may exist."
SEARCH_UP_TO = 200_000
"""Weights² × states, up to which a summary waits for ranges that take a search."""


@outputs_of.register
def solution_outputs(solution: Solution) -> Outputs:
    if solution.plans:
        return plan_outputs(solution)

    ends = cache(lambda: _ends(solution))

    def figure() -> Figure:
        from irl_opt.reports.reward import reward_figure

        return reward_figure(solution.point, set_aside=getattr(solution, "set_aside", None))

    def report() -> Report:
        exceptions = solution.exceptions if isinstance(solution, Recovery) else pd.DataFrame()
        sections = [
            _largest(solution) if ends() is None else _with_ends(solution, ends()),
            *exceptions_sections(exceptions, SHORTEST),
            Section("Reward", figures={"The recovered reward": figure}, detail=True),
            Section("How it was found", facts=_facts(solution)),
            declaration(solution.problem),
        ]
        certificate = solution.certificate
        if _is_searched(solution):  # The duals speak of the last LP, and not of the search.
            certificate = replace(certificate, gap=None)
        found = verdicts(certificate, not exceptions.empty)
        if (counts := _counts(solution)) is not None:
            found += evidence_verdicts(solution.features.mdp, counts, exceptions)
        return Report(
            "Recovered reward", [*found, *_mixed(solution), *_choice(solution, ends())], sections
        )

    return Outputs("solution", solution.to_frame, lambda: _record(solution, ends()), figure, report)


def _counts(solution: Solution) -> Floats | None:
    """S×A: all the decisions of the problem's own expert."""
    if isinstance(solution, Recovery):
        return solution.counts
    expert = solution.point.scope.expert
    return None if expert is None else expert.evidence.counts


def _mixed(solution: Solution) -> list[Verdict]:
    """A log's rare action may be a slip that the reward explains by a tie."""
    expert = solution.point.scope.expert
    if expert is None or expert.evidence.log is None or not solution.certificate.policy_optimal:
        return []
    if not len(states := np.flatnonzero((expert.policy > 0).sum(axis=1) > 1)):
        return []
    text = (
        f"The log has several actions in {counted(len(states), 'state')}, and this reward makes "
        f"them equally good: {some(expert.mdp.states.pick(states))}. If some are slips, remove "
        "them, or use fit."
    )
    return [Verdict(text)]


def _is_open(solution: Solution) -> bool:
    return isinstance(solution, Recovery) and not solution.uncertainty.evidence.closed


def _is_searched(solution: Solution) -> bool:
    return _is_open(solution) or (isinstance(solution, Recovery) and bool(solution.set_aside.any()))


def _ends(solution: Solution) -> pd.DataFrame | None:
    """How far each weight could lie, where `recover` had few features."""
    if not isinstance(solution, Recovery) or not has_few_features(solution.features):
        return None
    work = len(solution.weights) ** 2 * max(solution.features.mdp.n_states, 500)
    if _is_open(solution) and work > SEARCH_UP_TO:
        return None
    try:
        return solution.ranges().to_frame()
    except SolverError as error:
        # An end that could not be verified must not cost the summary.
        return error.partial.to_frame() if isinstance(error.partial, Ranges) else None


def _with_ends(solution: Solution, ends: pd.DataFrame | None) -> Section:
    assert isinstance(solution, Recovery) and ends is not None
    point = solution.point
    table = pd.DataFrame(
        {"feature": ends.index, "weight": np.where(point.nonzero, point.weights, 0)}
    )
    for end in ("low", "high"):
        table[end] = ends[end].to_numpy()
    scale = "" if solution.held is None else f", with {solution.held} held to set the scale"
    text = f"Low and high are how far each could lie and still explain the policy{scale}."
    if _is_searched(solution):
        text += " They come from a search, so the true ranges may be wider."
    return Section("Weights", text, table=table)


def _choice(solution: Solution, ends: pd.DataFrame | None) -> list[Verdict]:
    if not isinstance(solution, Recovery):
        return []
    if _is_searched(solution):
        kind = "sparse answer" if solution.choose == "sparse" else "centre"
        text = (
            f"This is the {kind} among the rewards that a search found. Others may explain the "
            "decisions too."
        )
        if ends is None and has_few_features(solution.features):
            text += " Their ranges take long to search here; ranges() finds them."
        return [Verdict(text)]
    if solution.choose == "sparse":
        return [
            Verdict("This is the sparse answer: a corner of the rewards that explain the policy.")
        ]
    found = [Verdict("This is the centre of the rewards that explain the policy.")]
    r_max = solution.uncertainty.r_max
    if ends is not None and r_max is not None and solution.held is None:
        reach = ends.abs().max(axis=1) * solution.consistent.feature_sizes
        if len(cut := ends.index[np.isfinite(reach) & (reach > r_max * 1.001)]):
            text = f"r_max cuts off a part of the range of {some(cut)}; raise it to count all."
            found.append(Verdict(text))
    return found


def _largest(solution: Solution) -> Section:
    point = solution.point
    names = point.scope.names
    by_state = point.scope.features is not None and names == solution.features.mdp.states
    size = np.abs(point.weights * point.scope.sizes)
    order = np.argsort(-size.round(9), kind="stable")
    nonzero = order[point.nonzero[order]]
    shown = order if len(order) <= SHOWN else nonzero[:SHOWN]
    table = solution.weights.where(point.nonzero, 0.0).iloc[shown].reset_index()
    table.columns = ["state", "reward"] if by_state else ["feature", "weight"]
    text = f"{len(nonzero):,} of {len(names):,} are not zero."
    return Section("Largest rewards" if by_state else "Largest weights", text, table=table)


def _facts(solution: Solution) -> dict[str, Any]:
    features = solution.point.scope.features
    facts: dict[str, Any] = {**model_facts(features.mdp)} if features else {}
    if (counts := _counts(solution)) is not None:
        facts |= observed_fact(solution.features.mdp, counts)
    if isinstance(solution, Recovery):
        if solution.l1 is not None:
            facts["L1 weight"] = f"{solution.l1:.6g} (all zero from {solution.critical_l1:.6g})"
        facts["margin floor"] = solution.floor
    return facts | solve_facts(solution)


def _record(solution: Solution, ends: pd.DataFrame | None) -> dict[str, Any]:
    choices = ("choose", "l1", "critical_l1", "floor") if isinstance(solution, Recovery) else ()
    record = {name: getattr(solution, name) for name in (*choices, "timings")}
    if isinstance(solution, Recovery):
        record |= {"observed": int(solution.observed.sum()), "exceptions": solution.exceptions}
        if ends is not None:
            exact = not _is_searched(solution)
            record |= {"held": solution.held, "ranges": ends.reset_index(), "exact": exact}
    return record | reward_record(solution)

"""Parts that several reports share: facts about the model, the program and its certificate."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.model.mdp import MDP
from irl_opt.problem import Problem
from irl_opt.reports.document import Section, Verdict, counted, seconds, some
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate

SHOWN = 10
TRIVIAL = Verdict("The reward is trivial: it prefers no action to any other.")


def subject(certificate: Certificate, has_exceptions: bool) -> str:
    """What a certificate is about, as the singular subject of a sentence."""
    if has_exceptions:
        return "the policy without its exceptions"
    return "the policy" if certificate.observed is None else "the observed part of the policy"


def verdicts(certificate: Certificate, has_exceptions: bool = False) -> list[Verdict]:
    """Put a certificate's findings into words."""
    found = []
    if certificate.policy_optimal is not None:
        verb = "is" if certificate.policy_optimal else "is not"
        text = (
            f"{subject(certificate, has_exceptions).capitalize()} {verb} optimal under this reward "
            f"(worst advantage {certificate.worst_advantage:.1e}, "
            f"tolerance {certificate.tolerance:.1e})."
        )
        found.append(Verdict(text, certificate.policy_optimal))
    found += cycle_verdicts(certificate)
    if certificate.gap is not None:
        text = f"The duals prove the objective optimal (gap {certificate.gap:.1e})."
        found.append(Verdict(text, True))
    if certificate.trivial:
        found.append(TRIVIAL)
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


def cycle_verdicts(certificate: Certificate) -> list[Verdict]:
    """With a discount of 1, say whether an optimal policy could go on for ever."""
    if cycle := certificate.paying_cycle:
        text = f"No policy is optimal: a cycle through state {some(cycle)} pays without limit."
        return [Verdict(text, False)]
    if certificate.policy_optimal and (endless := certificate.endless):
        text = (
            f"A tie with a policy that never ends, in {counted(len(endless), 'state')}: "
            f"{some(endless)}. The policy is optimal among those that end; a cost for each step "
            "would rule the others out."
        )
        return [Verdict(text)]
    return []


def model_facts(mdp: MDP) -> dict[str, str]:
    """Describe the model, and list terminal states and forbidden actions, in case of a typo."""
    size = f"{counted(mdp.n_states, 'state')}, {counted(mdp.n_actions, 'action')}"
    facts = {"model": f"{size}, {mdp.criterion}"}
    if mdp.terminal.any():
        facts["terminal states"] = some(mdp.terminal_states, 20)
    # A node with fewer links than a hub leaves some actions unused, which means nothing.
    if mdp.links is None and (barred := ~mdp.allowed & ~mdp.terminal[:, None]).any():
        pairs = [f"{mdp.actions[a]} in {mdp.states[s]}" for s, a in np.argwhere(barred)[:SHOWN]]
        more = f"; and {barred.sum() - SHOWN:,} more" if barred.sum() > SHOWN else ""
        facts["not allowed"] = "; ".join(pairs) + more
    return facts


def solve_facts(solution: Solution) -> dict[str, str]:
    return {
        "objective": f"{solution.objective:.9g}",
        "solver": solution.solver,
        "time": seconds(solution.timings["total"]),
    }


def declaration(problem: Problem) -> Section:
    return Section("Declaration", code=str(problem), detail=True)


def program_record(solution: Solution) -> dict[str, Any]:
    return {
        "problem": str(solution.problem),
        "objective": solution.objective,
        "solver": solution.solver,
        "certificate": asdict(solution.certificate),
    }


def reward_record(solution: Solution, reward: pd.DataFrame | None = None) -> dict[str, Any]:
    """The program and its weights and, on an MDP, the reward: by default the solution's."""
    record = program_record(solution) | {"weights": solution.weights.reset_index()}
    if (features := solution.point.scope.features) is not None:
        table = solution.to_frame() if reward is None else reward
        record |= {"terminal": features.mdp.terminal_states, "reward": table}
    return record

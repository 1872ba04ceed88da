"""What a report says about the decisions: how many were observed, and which were set aside."""

from __future__ import annotations

import numpy as np
import pandas as pd

from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.reports.document import Section, Verdict, counted, some

SHOWN = 20
"""Rows of exceptions in the terminal. A page and the JSON have all."""
NOISY = 0.2
"""An expert with more than this share of exceptions is better described as a noisy chooser."""


def observed_fact(mdp: MDP, counts: Floats) -> dict[str, str]:
    return {"states observed": f"{counts.any(axis=1).sum():,} of {(~mdp.terminal).sum():,}"}


def evidence_verdicts(mdp: MDP, counts: Floats, exceptions: pd.DataFrame) -> list[Verdict]:
    """Name the states that were left out, in case a row was lost, and count the exceptions."""
    found = []
    if len(unseen := np.flatnonzero(~counts.any(axis=1) & ~mdp.terminal)):
        text = (
            f"{observed_fact(mdp, counts)['states observed']} states were observed. The best "
            f"actions were planned in the others: {some(mdp.states.pick(unseen))}."
        )
        found.append(Verdict(text))
    if len(exceptions):
        seen = exceptions.iloc[:, -3].sum()
        text = (
            f"{counted(len(exceptions), 'exception')}, with {seen:,.6g} of {counts.sum():,.6g} "
            f"decisions, {'was' if len(exceptions) == 1 else 'were'} set aside as not optimal."
        )
        if len(exceptions) > 1 and seen > NOISY * counts.sum():
            text += " So many suggest a noisy expert, which is for fit, or a missing feature."
        found.append(Verdict(text))
    return found


def exceptions_sections(exceptions: pd.DataFrame, origin: str = "") -> list[Section]:
    """The table of the exceptions, if there are any."""
    if exceptions.empty:
        return []
    text = f"The loss is against the better action, each time. {origin}".strip()
    more = len(exceptions) - SHOWN
    if more <= 0:
        return [Section("Exceptions", text, table=exceptions)]
    return [
        Section("Exceptions", f"{text} These are the {SHOWN} dearest.", table=exceptions[:SHOWN]),
        Section(f"The other {more:,} exceptions", table=exceptions[SHOWN:], detail=True),
    ]

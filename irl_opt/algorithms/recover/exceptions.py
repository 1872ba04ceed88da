"""The observed decisions that are not optimal under a reward, as a table and in words."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from irl_opt.language.evidence import Evidence
from irl_opt.language.expert import Expert
from irl_opt.language.judgement import Judgement
from irl_opt.numerics.arrays import Floats, Mask

NAMED = 8
"""The decisions that a message names."""


def exceptions_table(counts: Floats, pairs: Mask, judged: Judgement) -> pd.DataFrame:
    """These S×A pairs, with what each loses against an optimal policy. The dearest come first."""
    chain, at = judged.comparisons.chain, np.flatnonzero(pairs)
    mdp, losses = chain.mdp, -judged.advantages.flat[at]
    order = np.argsort(-losses * counts.flat[at], kind="stable")
    at, states = at[order], at[order] // mdp.n_actions
    names, better = mdp.action_names(states * mdp.n_actions + chain.policy[states].argmax(axis=1))
    seen = counts.flat[at]
    columns = {
        "count": seen.astype(int) if (seen % 1 == 0).all() else seen,
        "better": names.pandas[better],
        "loss": losses[order],
    }
    return pd.concat([mdp.pair_frame(at), pd.DataFrame(columns)], axis=1)


def in_words(table: pd.DataFrame) -> str:
    """The first rows of that table, each on a new line."""
    lines = []
    for *labels, seen, better, _ in table.head(NAMED).astype(object).itertuples(index=False):
        pair = ", ".join(f"{part} {x!r}" for part, x in zip(table.columns, labels, strict=False))
        times = f" ({seen:,.6g} times)" if seen > 1 else ""
        lines.append(f"{pair}{times}, where {better!r} is better")
    if len(table) > NAMED:
        lines.append(f"and {len(table) - NAMED:,} more")
    return "".join(f"\n  - {line}" for line in lines)


def without_exceptions(
    evidence: Evidence, reward: Floats, most: int | Literal["auto"]
) -> tuple[Evidence, pd.DataFrame]:
    """Set aside the pairs that lose under a reward, unless they are all or more than `most`."""
    if most:
        judged = Expert(evidence.mdp, evidence.blank).judgement_of(reward)
        losing = (evidence.counts > 0) & (-judged.advantages > judged.tolerances)
        kept = evidence.without(losing)
        if judged.optimal and kept.observed.any() and (most == "auto" or losing.sum() <= most):
            return kept, exceptions_table(evidence.counts, losing, judged)
    return evidence, pd.DataFrame()

"""Fits that are scored on decisions which they have not seen, and the choice of λ from them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.descent import CLEAR, MANY_WEIGHTS, Descent, Fitter
from irl_opt.logit.likelihood import Logit, likeliest
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.runtime.call import announce

FOLDS = 5
ENOUGH = 1000
"""Held-out decisions after which a fit of many weights, whose rounds are slow, adds no fold."""
SHARES = (*10 ** (-np.arange(9) / 2), 0.0)
"""The candidates for λ, as shares of the one at which every weight stays zero."""
MODELS = ("fitted reward", "overall action rates", "action rates by state", "random choice")


def new_folds(decisions: Decisions, start: Logit) -> list[Logit]:
    """A start for each fold. The list is empty where there is nothing to hold out."""
    n = min(FOLDS, decisions.n_groups) if decisions.n_groups > 1 else 0
    if len(start.weights) > MANY_WEIGHTS:
        held = np.cumsum([decisions.counts(_held_out(decisions, i)).sum() for i in range(n)])
        n = min(n, int(np.searchsorted(held, ENOUGH)) + 1)
    return [start] * n


def refit(fitter: Fitter, decisions: Decisions, folds: Sequence[Logit], l1: float) -> list[Logit]:
    """Each fold's fit at this λ to the groups that it does not hold out, from where it was."""
    return [
        fitter.fit(decisions.counts(~_held_out(decisions, i)), l1, start, rough=True).logit
        for i, start in enumerate(folds)
    ]


def _held_out(decisions: Decisions, fold: int) -> Mask:
    """The groups of decisions that a fold does not see."""
    return np.asarray(np.arange(decisions.n_groups) % FOLDS == fold)


def overfits(fitter: Fitter, decisions: Decisions, fitted: Descent) -> bool:
    """Whether held-out decisions are clearly less likely, which is all that a penalty can mend.

    They are where the data are separated by chance, and not where an action is just never taken.
    """
    folds = refit(fitter, decisions, new_folds(decisions, fitted.logit), fitted.l1)
    lost = [fitted.logit.log_choices - fold.log_choices for fold in folds]
    return bool(_by_group(decisions, lost).sum() > CLEAR)


def choose_l1(
    fitter: Fitter, decisions: Decisions, start: Logit
) -> tuple[float, list[Logit], pd.DataFrame]:
    """Try falling values of λ, until one is clearly worse on held-out episodes than the best.

    That gives the best λ, its folds, and the held-out log-likelihood of each that was tried. If
    even λ = 0 is not clearly worse, it is the answer, unless the likelihood has no maximum there.
    """
    counts = decisions.counts()
    slope = start.gradient(counts / counts.sum())[start.layout.weights]
    top = largest((slope / fitter.features.sizes)[~fitter.region.fixed])
    folds = new_folds(decisions, start)
    tried: list[tuple[float, list[Logit], Floats]] = []
    sizes = _by_group(decisions, [np.ones(counts.shape)] * len(folds))
    for done, share in enumerate(SHARES):
        announce("choosing λ on held-out episodes", done, len(SHARES))
        folds = refit(fitter, decisions, folds, share * top)
        scores = _by_group(decisions, [fold.log_choices for fold in folds])
        tried.append((share * top, folds, scores))
        best = max(tried, key=lambda candidate: candidate[2].sum())
        lead, error = _mean(best[2] - scores, sizes)
        # A few very unlikely decisions make the standard error as large as the lead itself, so a
        # large enough lead is clear whatever its error.
        if lead * sizes.sum() > (CLEAR if lead > 2 * error else 3 * CLEAR):
            break
    else:
        if not fitter.fit(counts, 0.0, folds[0]).separated:
            best = tried[-1]
    rows = [(l1, scores.sum() / sizes.sum()) for l1, _, scores in tried]
    return best[0], best[1], pd.DataFrame(rows, columns=["l1", "held_out_log_likelihood"])


def held_out_scores(decisions: Decisions, folds: Sequence[Logit]) -> pd.DataFrame:
    """The fit beside three rules that need no reward, each learnt from the same other episodes."""
    columns = ["log_likelihood", "gain", "standard_error", "agreement"]
    if not folds:
        return pd.DataFrame(columns=columns, index=pd.Index([], name="model"), dtype=float)
    allowed, tables = decisions.allowed, []
    for i, fold in enumerate(folds):
        counts = decisions.counts(~_held_out(decisions, i))
        # A pseudo-count of 1 keeps an action that was not seen from being impossible.
        overall = _shares(allowed * (counts.sum(axis=0) + 1 / allowed.shape[1]))
        rules = [overall, _shares(counts + overall), _shares(allowed.astype(float))]
        logs = [fold.log_choices, *(np.log(np.where(allowed, p, 1.0)) for p in rules)]
        hits = map(likeliest, [fold.choices, *rules])
        tables.append(np.stack([*logs, *hits, np.ones(allowed.shape)], axis=-1))
    *scores, sizes = _by_group(decisions, tables).T
    rows = [
        (score.sum() / sizes.sum(), *_mean(scores[0] - score, sizes), agreed.sum() / sizes.sum())
        for score, agreed in zip(scores[: len(MODELS)], scores[len(MODELS) :], strict=True)
    ]
    return pd.DataFrame(rows, pd.Index(MODELS, name="model"), columns)


def _shares(table: Floats) -> Floats:
    """Each row over its sum. That of a terminal state stays 0."""
    return np.asarray(table / table.sum(axis=1, keepdims=True).clip(1e-300))


def _by_group(decisions: Decisions, tables: Sequence[Floats]) -> Floats:
    """For each held-out group, the sum over its decisions of its fold's table."""
    flat = (table.reshape(-1, *table.shape[2:]) for table in tables)
    return np.concatenate([decisions.groups[i::FOLDS] @ table for i, table in enumerate(flat)])


def _mean(sums: Floats, sizes: Floats) -> tuple[float, float]:
    """The mean for each decision and its standard error, from the groups' sums and sizes."""
    mean, n = sums.sum() / sizes.sum(), len(sizes)
    error = np.sqrt(((sums - sizes * mean) ** 2).sum() * n / max(n - 1, 1)) / sizes.sum()
    return float(mean), float(error)

"""Fits that are scored on decisions which they have not seen, and the choice of λ from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.descent import MANY_WEIGHTS, Fitter
from irl_opt.logit.likelihood import Logit, likeliest
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats, Mask, largest
from irl_opt.runtime.call import announce

FOLDS = 5
ENOUGH = 1000
"""Held-out decisions after which a fit of many weights, whose rounds are slow, adds no fold."""
CLEAR = 5.0
"""A gain in total log-likelihood that is clear. A useless parameter gains it once in 600 logs."""
SHARES = (*10 ** (-np.arange(9) / 2), 0.0)
"""The candidates for λ, as shares of the one at which every weight stays zero."""
MODELS = ("fitted reward", "overall action rates", "action rates by state", "random choice")


@dataclass(frozen=True, eq=False)
class Fold:
    """A fit that has not seen some of the decisions."""

    held_out: Mask
    """By group."""
    logit: Logit
    """Fitted to the other groups."""


def new_folds(decisions: Decisions, start: Logit) -> list[Fold]:
    """An empty list where there is nothing to hold out."""
    n = decisions.n_groups
    masks = [np.arange(n) % FOLDS == i for i in range(min(FOLDS, n))] if n > 1 else []
    if len(start.weights) > MANY_WEIGHTS:
        held = np.cumsum([decisions.counts(mask).sum() for mask in masks])
        masks = masks[: np.searchsorted(held, ENOUGH) + 1]
    return [Fold(mask, start) for mask in masks]


def refit(fitter: Fitter, decisions: Decisions, folds: Sequence[Fold], l1: float) -> list[Fold]:
    """The folds at this λ, each from where it was."""
    return [
        Fold(f.held_out, fitter.fit(decisions.counts(~f.held_out), l1, f.logit, rough=True).logit)
        for f in folds
    ]


def choose_l1(
    fitter: Fitter, decisions: Decisions, start: Logit
) -> tuple[float, list[Fold], pd.DataFrame]:
    """Try falling values of λ, until one is clearly worse on held-out episodes than the best.

    That gives the best λ, its folds, and the held-out log-likelihood of each that was tried. If
    even λ = 0 is not clearly worse, it is the answer, unless the likelihood has no maximum there.
    """
    counts = decisions.counts()
    slope = start.gradient(counts / counts.sum())[start.layout.weights]
    top = largest((slope / fitter.features.sizes)[~fitter.region.fixed])
    folds = new_folds(decisions, start)
    tried: list[tuple[float, list[Fold], Floats]] = []
    sizes = _by_group(decisions, folds, [np.ones(counts.shape)] * len(folds))
    for done, share in enumerate(SHARES):
        announce("choosing λ on held-out episodes", done, len(SHARES))
        folds = refit(fitter, decisions, folds, share * top)
        scores = _by_group(decisions, folds, [fold.logit.log_choices for fold in folds])
        tried.append((share * top, folds, scores))
        best = max(tried, key=lambda candidate: candidate[2].sum())
        lead, error = _mean(best[2] - scores, sizes)
        # A few very unlikely decisions make the standard error as large as the lead itself, so a
        # large enough lead is clear whatever its error.
        if lead * sizes.sum() > (CLEAR if lead > 2 * error else 3 * CLEAR):
            break
    else:
        if not fitter.fit(counts, 0.0, folds[0].logit).separated:
            best = tried[-1]
    rows = [(l1, scores.sum() / sizes.sum()) for l1, _, scores in tried]
    return best[0], best[1], pd.DataFrame(rows, columns=["l1", "held_out_log_likelihood"])


def held_out_scores(decisions: Decisions, folds: Sequence[Fold]) -> pd.DataFrame:
    """The fit beside three rules that need no reward, each learnt from the same other episodes."""
    columns = ["log_likelihood", "gain", "standard_error", "agreement"]
    if not folds:
        return pd.DataFrame(columns=columns, index=pd.Index([], name="model"), dtype=float)
    allowed, tables = decisions.allowed, []
    for fold in folds:
        counts = decisions.counts(~fold.held_out)
        # A pseudo-count of 1 keeps an action that was not seen from being impossible.
        overall = _shares(allowed * (counts.sum(axis=0) + 1 / allowed.shape[1]))
        rules = [overall, _shares(counts + overall), _shares(allowed.astype(float))]
        logs = [fold.logit.log_choices, *(np.log(np.where(allowed, p, 1.0)) for p in rules)]
        hits = map(likeliest, [fold.logit.choices, *rules])
        tables.append(np.stack([*logs, *hits, np.ones(allowed.shape)], axis=-1))
    *scores, sizes = _by_group(decisions, folds, tables).T
    rows = [
        (score.sum() / sizes.sum(), *_mean(scores[0] - score, sizes), agreed.sum() / sizes.sum())
        for score, agreed in zip(scores[: len(MODELS)], scores[len(MODELS) :], strict=True)
    ]
    return pd.DataFrame(rows, pd.Index(MODELS, name="model"), columns)


def _shares(table: Floats) -> Floats:
    """Each row over its sum. That of a terminal state stays 0."""
    return np.asarray(table / table.sum(axis=1, keepdims=True).clip(1e-300))


def _by_group(decisions: Decisions, folds: Sequence[Fold], tables: Sequence[Floats]) -> Floats:
    """For each held-out group, the sum over its decisions of its fold's table."""
    return np.concatenate(
        [
            decisions.groups[np.flatnonzero(fold.held_out)] @ table.reshape(-1, *table.shape[2:])
            for fold, table in zip(folds, tables, strict=True)
        ]
    )


def _mean(sums: Floats, sizes: Floats) -> tuple[float, float]:
    """The mean for each decision and its standard error, from the groups' sums and sizes."""
    mean, n = sums.sum() / sizes.sum(), len(sizes)
    error = np.sqrt(((sums - sizes * mean) ** 2).sum() * n / max(n - 1, 1)) / sizes.sum()
    return float(mean), float(error)

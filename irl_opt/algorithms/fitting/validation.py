"""Fits that are scored on decisions which they have not seen, and the choice of λ from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irl_opt.algorithms.fitting.descent import Fitter
from irl_opt.arrays import Floats, Mask, largest
from irl_opt.model.decisions import Decisions
from irl_opt.model.likelihood import Logit, favourite
from irl_opt.model.policy import policy_of, uniform_policy
from irl_opt.progress import Progress, Step

FOLDS = 5
ENOUGH = 1000
"""Held-out decisions after which a fit of many weights, whose rounds are slow, adds no fold."""
MANY_WEIGHTS = 100
SHARES = (*10 ** (-np.arange(9) / 2), 0.0)
"""The candidates for λ, as shares of the one at which every weight stays zero."""
MODELS = ("fitted reward", "overall action rates", "action rates by state", "random choice")


@dataclass(frozen=True, eq=False)
class Fold:
    held_out: Mask
    """By group."""
    logit: Logit
    """Fitted to the other groups."""


def new_folds(decisions: Decisions, start: Logit) -> list[Fold]:
    """None where there is nothing to hold out."""
    n = decisions.n_groups
    masks = [np.arange(n) % FOLDS == i for i in range(min(FOLDS, n))] if n > 1 else []
    if len(start.weights) > MANY_WEIGHTS:
        held = np.cumsum([decisions.counts(mask).sum() for mask in masks])
        masks = masks[: np.searchsorted(held, ENOUGH) + 1]
    return [Fold(mask, start) for mask in masks]


def refit(fitter: Fitter, decisions: Decisions, folds: Sequence[Fold], l1: float) -> list[Fold]:
    return [
        Fold(f.held_out, fitter.fit(decisions.counts(~f.held_out), l1, f.logit, rough=True).logit)
        for f in folds
    ]


def choose_l1(
    fitter: Fitter, decisions: Decisions, start: Logit, progress: Progress
) -> tuple[float, list[Fold], pd.DataFrame]:
    """The best λ, its folds, and the held-out log-likelihood of each candidate that was tried."""
    counts = decisions.counts()
    top = _critical_l1(start, counts / counts.sum())
    folds = new_folds(decisions, start)
    tests = [decisions.counts(fold.held_out) for fold in folds]
    best: tuple[float, float, list[Fold]] = (-np.inf, 0.0, [])
    tried, worse = [], 0
    for done, share in enumerate(SHARES if folds else ()):
        progress(Step("choosing λ on held-out episodes", done, len(SHARES)))
        folds = refit(fitter, decisions, folds, share * top)
        loss = sum(fold.logit.loss(test) for fold, test in zip(folds, tests, strict=True))
        score = -loss / float(np.sum(tests))
        tried.append((share * top, score))
        worse = worse + 1 if score < best[0] else 0
        if not worse:
            best = score, share * top, folds
        # Past the best λ the fits only overfit more, and they are the slowest ones.
        if worse >= (1 if len(start.weights) > MANY_WEIGHTS and done > 2 else 2):
            break
    return best[1], best[2], pd.DataFrame(tried, columns=["l1", "held_out_log_likelihood"])


def held_out_scores(decisions: Decisions, folds: Sequence[Fold]) -> pd.DataFrame:
    """The fit beside three rules that need no reward, each learnt from the same other episodes."""
    columns = ["log_likelihood", "gain", "standard_error", "agreement"]
    if not folds:
        return pd.DataFrame(columns=columns, index=pd.Index([], name="model"), dtype=float)
    allowed, scored = decisions.mdp.allowed, []
    for fold in folds:
        counts = decisions.counts(~fold.held_out)
        # One imagined decision keeps an action that was not seen from being impossible.
        overall = policy_of(decisions.mdp, allowed * (counts.sum(axis=0) + 1 / allowed.shape[1]))
        rules = [overall, policy_of(decisions.mdp, counts + overall), uniform_policy(decisions.mdp)]
        logs = [fold.logit.log_policy, *(np.log(np.where(allowed, p, 1.0)) for p in rules)]
        hits = map(favourite, [fold.logit.chain.policy, *rules])
        per_pair = np.stack([*logs, *hits, np.ones(allowed.shape)], axis=-1)
        scored.append(
            decisions.groups[np.flatnonzero(fold.held_out)] @ per_pair.reshape(allowed.size, -1)
        )
    by_group = np.concatenate(scored)
    n, means = by_group[:, -1:], by_group.sum(axis=0) / by_group[:, -1].sum()
    gain = means[0] - means[:4]
    errors = by_group[:, :1] - by_group[:, :4] - n * gain
    standard_error = np.sqrt((errors**2).sum(axis=0) * len(n) / max(len(n) - 1, 1)) / n.sum()
    table = np.column_stack([means[:4], gain, standard_error, means[4:8]])
    return pd.DataFrame(table, pd.Index(MODELS, name="model"), columns)


def _critical_l1(start: Logit, shares: Floats) -> float:
    return largest(start.gradient(shares, start.exposure(shares)) / start.features.sizes)

"""The same fit on episodes drawn with replacement."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from irl_opt.algorithms.fitting.descent import Descent, Fitter
from irl_opt.arrays import Floats
from irl_opt.errors import SolverError
from irl_opt.model.decisions import Decisions
from irl_opt.model.likelihood import Logit
from irl_opt.progress import Progress, spread

BATCH = 5
"""Resamples to a task, each of which carries the model to its worker."""
MOST_ROUNDS = 50
"""A resample starts at the fitted weights, and nearly always settles in under ten rounds."""


def bootstrap(
    fitter: Fitter,
    decisions: Decisions,
    best: Descent,
    resamples: int,
    seed: int,
    executor: Executor | None,
    progress: Progress,
) -> Floats:
    """A row of weights for each resample whose fit settled. λ and the MDP stay as they are."""
    n, rng = decisions.n_groups, np.random.default_rng([seed, 1])
    times = rng.multinomial(n, np.full(n, 1 / n), resamples)
    batches = [times[i : i + BATCH] for i in range(0, resamples, BATCH)]
    # Workers get the counts, not the rows.
    work = partial(_refit, fitter, replace(decisions, log=None), best.logit, best.l1)
    found = spread(work, batches, executor, progress, "resampling episodes")
    return np.reshape([row for rows in found for row in rows], (-1, len(best.logit.weights)))


def _refit(
    fitter: Fitter, decisions: Decisions, start: Logit, l1: float, batch: Floats
) -> list[Floats]:
    # The report counts the resamples that are missing.
    found = []
    for times in batch:
        if fitter.deadline.passed:
            break
        with suppress(SolverError):
            counts = decisions.counts(times)
            descent = fitter.fit(counts, l1, start, rough=True, max_rounds=MOST_ROUNDS)
            if descent.converged:
                found.append(descent.logit.weights)
    return found

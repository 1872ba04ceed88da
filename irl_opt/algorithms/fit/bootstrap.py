"""The same fit on episodes drawn with replacement."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from irl_opt.algorithms.fit.descent import Fitter
from irl_opt.algorithms.fit.discount import profile_discount
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.errors import SolverError
from irl_opt.logit.likelihood import Logit
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import current_call, spread

BATCH = 5
"""The resamples in one task. A task sends the whole model to its worker."""
MOST_ROUNDS = 50
"""A resample starts at the fitted weights, and nearly always converges in under ten rounds."""


def bootstrap(
    best: Maximum,
    decisions: Decisions,
    resamples: int,
    seed: int,
    executor: Executor | None,
) -> Floats:
    """A row of parameters for each resample whose fit converged. λ and the dynamics stay."""
    n, rng = decisions.n_groups, np.random.default_rng([seed, 1])
    times = rng.multinomial(n, np.full(n, 1 / n), resamples)
    batches = [times[i : i + BATCH] for i in range(0, resamples, BATCH)]
    # Workers need only the counts, so the log's rows are not sent to them.
    counts = replace(decisions, clusters=decisions.groups, copies=np.ones(n, int), log=None)
    fitter, start = best.fitter, best.descent.logit
    work = partial(_refit, fitter, counts, start, best.descent.l1, best.profile is not None)
    found = spread(work, batches, executor, "resampling episodes")
    return np.reshape([row for rows in found for row in rows], (-1, start.layout.size))


def _refit(
    fitter: Fitter, decisions: Decisions, start: Logit, l1: float, discount: bool, batch: Floats
) -> list[Floats]:
    # The report counts the resamples that are missing.
    found = []
    for times in batch:
        if current_call().deadline.passed:
            break
        with suppress(SolverError):
            counts = decisions.counts(times)
            if discount:
                descent = profile_discount(fitter, counts, l1, start, MOST_ROUNDS, fine=False).best
            else:
                descent = fitter.fit(counts, l1, start, rough=True, max_rounds=MOST_ROUNDS)
            if descent.converged:
                found.append(descent.logit.parameters.vector)
    return found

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
from irl_opt.logit.moves import probabilities_of
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.runtime.call import current_call, spread, until_time_limit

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
) -> tuple[Floats, Floats]:
    """For each resample whose fit converged: its parameters, and its outcomes' probabilities.

    λ stays. Moves are resampled apart from the episodes, since they may come from another log.
    """
    n, rng = decisions.n_groups, np.random.default_rng([seed, 1])
    times = rng.multinomial(n, np.full(n, 1 / n), resamples)
    samples = list(zip(times, rng.spawn(resamples), strict=True))
    batches = [samples[i : i + BATCH] for i in range(0, resamples, BATCH)]
    # Workers need only the counts, so the log's rows are not sent to them.
    counts = replace(decisions, clusters=decisions.groups, copies=np.ones(n, int), log=None)
    fitter, start = best.fitter, best.descent.logit
    work = partial(_refit, fitter, counts, start, best.descent.l1, best.profile is not None)
    found = spread(work, batches, executor, "resampling episodes")
    size = start.layout.size
    rows = np.reshape(
        [x for rows in found for x in rows], (-1, size + len(probabilities_of(start)))
    )
    return rows[:, :size], rows[:, size:]


def _refit(
    given: Fitter,
    decisions: Decisions,
    start: Logit,
    l1: float,
    discount: bool,
    batch: list[tuple[Ints, np.random.Generator]],
) -> list[Floats]:
    # The report counts the resamples that are missing.
    found = []
    for times, rng in batch:
        if current_call().deadline.passed:
            break
        with suppress(SolverError), until_time_limit():
            counts, fitter = decisions.counts(times.astype(float)), given
            if moves := given.moves:
                fitter = replace(
                    given, moves=replace(moves, evidence=moves.evidence.resampled(rng))
                )
            if discount:
                descent = profile_discount(fitter, counts, l1, start, MOST_ROUNDS, fine=False).best
            else:
                descent = fitter.fit(counts, l1, start, rough=True, max_rounds=MOST_ROUNDS)
            if descent.converged:
                found.append(
                    np.r_[descent.logit.parameters.vector, probabilities_of(descent.logit)]
                )
    return found

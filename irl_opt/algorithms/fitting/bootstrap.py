"""The same fit on episodes drawn with replacement."""

from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from irl_opt.algorithms.fitting.descent import Descent, Fitter
from irl_opt.arrays import Floats
from irl_opt.errors import SolverError
from irl_opt.lp.session import Deadline
from irl_opt.model.decisions import Decisions
from irl_opt.model.likelihood import Logit
from irl_opt.progress import Progress, Step

BATCH = 5
"""Resamples to a task, each of which carries the model to its worker."""


def bootstrap(
    fitter: Fitter,
    decisions: Decisions,
    best: Descent,
    resamples: int,
    seed: int,
    executor: Executor | None,
    deadline: Deadline,
    progress: Progress,
) -> Floats:
    """A row of weights for each resample whose fit settled. λ and the MDP stay as they are."""
    n, rng = decisions.n_groups, np.random.default_rng([seed, 1])
    times = rng.multinomial(n, np.full(n, 1 / n), resamples)
    batches = [times[i : i + BATCH] for i in range(0, resamples, BATCH)]
    # Workers get the counts and not the rows.
    work = partial(_refit, fitter, replace(decisions, log=None), best.logit, best.l1)
    found: list[Floats] = []
    with ExitStack() as stack:
        if executor is None:
            results = [partial(work, batch) for batch in batches]
        else:
            futures = [executor.submit(work, batch) for batch in batches]
            for future in futures:
                stack.callback(future.cancel)
            results = [partial(future.result) for future in futures]
        for done, result in enumerate(results):
            if deadline.remaining() == 0:
                break
            progress(Step("resampling episodes", done * BATCH, resamples))
            found += result()
    return np.reshape(found, (-1, len(best.logit.weights)))


def _refit(
    fitter: Fitter, decisions: Decisions, start: Logit, l1: float, batch: Floats
) -> list[Floats]:
    found = []
    for times in batch:
        # The report counts the resamples that are missing.
        with suppress(SolverError):
            descent = fitter.fit(decisions.counts(times), l1, start, rough=True)
            if descent.converged:
                found.append(descent.logit.weights)
    return found

"""What `fit` gives back."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from irl_opt.algorithms.estimate import Estimate
from irl_opt.algorithms.fitting.assessment import Assessment, assess
from irl_opt.algorithms.fitting.descent import Descent, Fitter
from irl_opt.algorithms.fitting.validation import Fold
from irl_opt.arrays import Floats
from irl_opt.deadline import Deadline, TimeLimit
from irl_opt.model.decisions import Decisions
from irl_opt.progress import Progress, as_progress

if TYPE_CHECKING:
    from irl_opt.reports.outputs import Outputs


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimate):
    """Weights of penalised maximum likelihood. `assess` says how far to trust them."""

    descent: Descent
    fitter: Fitter
    decisions: Decisions
    seed: int
    l1_search: pd.DataFrame | None
    """The held-out log-likelihood of each λ that was tried, unless λ was given."""
    folds: list[Fold]

    @property
    def reward(self) -> Floats:
        """Of shape S, or S×A for state-action features."""
        return self.solution.reward

    @property
    def policy(self) -> Floats:
        """S×A: the probability of each action under the fitted model."""
        return self.descent.logit.chain.policy.copy()

    @property
    def l1(self) -> float:
        """λ, for features scaled to a largest size of 1."""
        return self.descent.l1

    @property
    def log_likelihood(self) -> float:
        """Per decision."""
        return self.descent.rounds[-1]["log_likelihood"]

    @property
    def objective(self) -> float:
        """What was minimised: the penalty less the log-likelihood."""
        return self.descent.rounds[-1]["objective"]

    @property
    def converged(self) -> bool:
        """False only where `max_rounds` cut the fit short."""
        return self.descent.converged

    @property
    def separated(self) -> bool:
        """Whether a reward explains some choices perfectly, so that no size is the likeliest."""
        return self.descent.separated

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.descent.rounds)

    @property
    def stop_reason(self) -> str:
        if not self.converged:
            return f"it reached max_rounds = {len(self.descent.rounds):,}"
        kept = "; the data are separated, so only the penalty or a constraint keeps weights finite"
        return "no step improves the penalised likelihood" + kept * self.separated

    def assess(
        self,
        resamples: int | None = None,
        *,
        executor: Executor | None = None,
        time_limit: TimeLimit = None,
        progress: Progress | None = None,
    ) -> Assessment:
        """Intervals from a bootstrap over episodes, held-out scores, and what is left unexplained.

        By default there are 200 resamples, and fewer or none with many weights. The executor, such
        as a process pool, does not change the result. Resampling stops at `time_limit`.
        """
        progress = as_progress(progress)
        return assess(self, resamples, executor, Deadline.after(time_limit), progress)

    @cached_property
    def assessment(self) -> Assessment:
        """`assess()`, run when a plot or a report first needs it."""
        return self.assess()

    def outputs(self) -> Outputs:
        """The plot has the weights with their intervals."""
        from irl_opt.reports.fit import fit_outputs

        return fit_outputs(self.to_frame, lambda: self.assessment)

    def __repr__(self) -> str:
        return (
            f"Fit(log_likelihood={self.log_likelihood:.6g}, l1={self.l1:.3g}, {self.stop_reason})"
        )

"""What a fit has found, before anyone asks how far to trust it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.fit.draws import LikelyChoosers
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.inference.estimate import Estimate
from irl_opt.algorithms.inference.uncertainty import Inference
from irl_opt.logit.likelihood import Logit
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features
from irl_opt.model.logs.decisions import Decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import current_call
from irl_opt.types import Discount


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Estimate, Inference):
    """The estimates of a `Fit`, which is all that its assessment needs of it.

    Attributes
    ----------
    decisions : Decisions
        The logged decisions that were fitted.
    seed : int
        The seed that the fit was given.
    """

    decisions: Decisions
    seed: int
    _features: Features
    _maximum: Maximum
    _solver: SolverLike = field(default_factory=lambda: current_call().solver)

    @property
    def features(self) -> Features:
        """On the model of the fit. That keeps its own discount, whichever the expert has."""
        return self._features

    @cached_property
    def uncertainty(self) -> LikelyChoosers:
        """The experts that the log leaves open, as `assess`, `predict` and `improve` read them."""
        return LikelyChoosers(self._solver, self.chooser, self._maximum, self.decisions)

    @property
    def _logit(self) -> Logit:
        return self._maximum.descent.logit

    @property
    def reward(self) -> Floats:
        """Features × weights, plus the intercept at each step. S, or S×A if features are."""
        steps = self.mdp.allowed if self.features.per_action else ~self.mdp.terminal
        return np.asarray(self.solution.reward + self.intercept * steps)

    def to_frame(self) -> pd.DataFrame:
        """Give the reward as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state[,action],reward``. Where the recursive logit fitted features
            on links, it is ``state,next_state,reward``, which holds for every destination.
        """
        routes = self._maximum.fitter.routes
        by_link = routes.reward_frame(self._logit.weights) if routes else None
        if by_link is not None:
            return by_link.assign(reward=by_link["reward"] + self.intercept)
        return self.mdp.reward_frame(self.reward)

    @property
    def policy(self) -> Floats:
        """S×A: the probability of each action under the fitted model, mistakes included."""
        return self._logit.everywhere.choices.copy()

    @property
    def intercept(self) -> float:
        """What each step pays beside the features, or 0."""
        return float(self._logit.parameters.intercept)

    @property
    def mistake_rate(self) -> float:
        """The share of decisions that are drawn at random, or 0."""
        return self._logit.mistake_rate

    @property
    def discount(self) -> Discount:
        """As given, or as estimated."""
        return self._logit.features.mdp.discount

    @property
    def own_discount(self) -> bool:
        """Whether the discount is the expert's own, and not simply that of the MDP."""
        return self._maximum.profile is not None or self.discount != self.mdp.discount

    @property
    def chooser(self) -> Chooser:
        """The fitted expert, to be put into another MDP."""
        discount = self.discount if self.own_discount else None
        return Chooser(self.weights, self.intercept, self.mistake_rate, discount)

    @property
    def discount_profile(self) -> pd.DataFrame | None:
        """The best log-likelihood per decision at each discount that was tried, if any was."""
        if (profile := self._maximum.profile) is None:
            return None
        scores = [-fit.search.loss.value for fit in profile.fits]
        return pd.DataFrame({"discount": profile.discounts, "log_likelihood": scores})

    @property
    def l1(self) -> float:
        """λ, for features scaled to a size of 1."""
        return self._maximum.descent.l1

    @property
    def l1_search(self) -> pd.DataFrame | None:
        """The held-out log-likelihood of each λ that was tried, if there was a search."""
        return self._maximum.l1_search

    @property
    def log_likelihood(self) -> float:
        """Of the choices, per decision."""
        return -self._logit.loss(self._maximum.descent.search.loss.shares)

    @property
    def objective(self) -> float:
        """What was minimised: the penalty less the log-likelihood of choices and fitted moves."""
        return self._maximum.descent.objective

    @property
    def converged(self) -> bool:
        """False only where `max_rounds` cut the fit short."""
        return bool(self._maximum.descent.converged)

    @property
    def separated(self) -> bool:
        """Whether a reward explains some choices perfectly, so that no size is the likeliest."""
        return self._maximum.descent.separated

    @property
    def history(self) -> pd.DataFrame:
        """A row for each round of the final descent."""
        rounds = pd.DataFrame(list(self._maximum.descent.search.rounds))
        rounds.insert(0, "round", rounds.index + 1)
        return rounds.assign(loss=-rounds["loss"]).rename(columns={"loss": "log_likelihood"})

    @property
    def stop_reason(self) -> str:
        """In words."""
        if not self.converged:
            return f"it reached max_rounds = {len(self.history):,}"
        kept = "; the data are separated, so only the penalty or a constraint keeps weights finite"
        advice = f"; this expert is consistent, so use {self._better_method}"
        settled = "no step improves the penalised likelihood"
        return settled + kept * self.separated + advice * bool(self._better_method)

    @property
    def _better_method(self) -> str:
        """The call that suits an expert who is optimal and not noisy, or "" for a noisy one."""
        if not self.separated:
            return ""
        counts, logit = self.decisions.counts(), self._logit
        if self._maximum.fitter.is_perfect(logit, counts):
            return "recover"
        varies = ((counts > 0).sum(axis=1) > 1).any()
        sure = (logit.policy.max(axis=1)[counts.any(axis=1)] > 0.99).all()
        return 'recover with exceptions="auto"' if sure or not varies else ""

"""What a fit has found, before anyone asks how far to trust it."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.inference.estimate import Estimate
from irl_opt.errors import InputError
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import logit_of
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import listing
from irl_opt.model.logs.decisions import Decisions
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.arguments import number
from irl_opt.types import Discount, FeaturesLike


@dataclass(frozen=True, eq=False)
class Chooser:
    """A noisy expert, apart from any MDP.

    Attributes
    ----------
    weights
        By the name of each feature.
    intercept
        What each step pays, beside the features.
    mistake_rate
        The share of decisions that are drawn at random from the allowed actions.
    discount
        The expert's own, or None to take that of the MDP.
    """

    weights: pd.Series[float]
    intercept: float = 0.0
    mistake_rate: float = 0.0
    discount: Discount | None = None

    def __post_init__(self) -> None:
        number(self.intercept, "the intercept")
        if number(self.mistake_rate, "the mistake rate", least=0) >= 1:
            raise InputError(f"the mistake rate must be below 1, not {self.mistake_rate:g}")

    def logit(self, features: Features, near: Logit | None = None) -> Logit:
        """This expert in the features' MDP. A similar expert in that MDP, `near`, saves time."""
        names = features.names
        if len(names) != len(self.weights):
            raise InputError(
                f"the features are {listing(names)}, but the weights are for "
                f"{listing(self.weights.keys())}"
            )
        weights = names.vector(self.weights, "the fitted weights")
        mdp = features.mdp if self.discount is None else features.mdp.with_discount(self.discount)
        parameters = Parameters.of(weights, self.intercept, self.mistake_rate, mdp.gamma)
        return logit_of(features, parameters, near)

    def policy(self, mdp: MDP, features: FeaturesLike | Features | None = None) -> Floats:
        """The probability of each action, mistakes included.

        Parameters
        ----------
        mdp
            Any MDP.
        features
            On that MDP, with the names of the weights in any order.

        Returns
        -------
        numpy.ndarray
            S×A.

        Raises
        ------
        InputError
            If the features' names are not those of the weights.
        """
        return self.logit(as_features(as_mdp(mdp, "policy"), features)).choices


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Estimate):
    """The estimates of a `Fit`, which is all that its assessment needs of it.

    Attributes
    ----------
    found : Maximum
        The maximum of the likelihood, as the search left it.
    decisions : Decisions
        The logged decisions that were fitted.
    seed : int
        The seed that the fit was given.
    """

    found: Maximum
    decisions: Decisions
    seed: int
    _solver: SolverLike
    """As the user gave it to `fit`, for the linear programs of later work."""

    @property
    def logit(self) -> Logit:
        """The fitted expert, in the MDP of the fit. Its rows are those of the decisions' counts."""
        return self.found.descent.logit

    @property
    def reward(self) -> Floats:
        """Features × weights, without the intercept: S, or S×A for state-action features."""
        return self.solution.reward

    def to_frame(self) -> pd.DataFrame:
        """Give the reward as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state[,action],reward``. Where the recursive logit fitted features
            on links, it is ``state,next_state,reward``, which holds for every destination.
        """
        routes = self.found.fitter.routes
        by_link = routes.reward_frame(self.logit.weights) if routes else None
        return self.solution.to_frame() if by_link is None else by_link

    @property
    def policy(self) -> Floats:
        """S×A: the probability of each action under the fitted model, mistakes included."""
        return self.logit.everywhere.choices.copy()

    @property
    def intercept(self) -> float:
        """What each step pays beside the features, or 0."""
        return float(self.logit.parameters.intercept)

    @property
    def mistake_rate(self) -> float:
        """The share of decisions that are drawn at random, or 0."""
        return self.logit.mistake_rate

    @property
    def discount(self) -> Discount:
        """As given, or as estimated."""
        return self.logit.features.mdp.discount

    @property
    def own_discount(self) -> bool:
        """Whether the discount is the expert's own, and not simply that of the MDP."""
        return self.found.profile is not None or self.discount != self.decisions.mdp.discount

    @property
    def chooser(self) -> Chooser:
        """The fitted expert, to be put into another MDP."""
        discount = self.discount if self.own_discount else None
        return Chooser(self.weights, self.intercept, self.mistake_rate, discount)

    @property
    def discount_profile(self) -> pd.DataFrame | None:
        """The best log-likelihood per decision at each discount that was tried, if any was."""
        if (profile := self.found.profile) is None:
            return None
        scores = [fit.rounds[-1]["log_likelihood"] for fit in profile.fits]
        return pd.DataFrame({"discount": profile.discounts, "log_likelihood": scores})

    @property
    def l1(self) -> float:
        """λ, for features scaled to a size of 1."""
        return self.found.descent.l1

    @property
    def l1_search(self) -> pd.DataFrame | None:
        """The held-out log-likelihood of each λ that was tried, if there was a search."""
        return self.found.l1_search

    @property
    def log_likelihood(self) -> float:
        """Per decision."""
        return self.found.descent.rounds[-1]["log_likelihood"]

    @property
    def objective(self) -> float:
        """What was minimised: the penalty less the log-likelihood."""
        return self.found.descent.objective

    @property
    def converged(self) -> bool:
        """False only where `max_rounds` cut the fit short."""
        return bool(self.found.descent.converged)

    @property
    def separated(self) -> bool:
        """Whether a reward explains some choices perfectly, so that no size is the likeliest."""
        return self.found.descent.separated

    @property
    def history(self) -> pd.DataFrame:
        """A row for each round of the final descent."""
        return pd.DataFrame(list(self.found.descent.rounds))

    @property
    def stop_reason(self) -> str:
        """In words."""
        if not self.converged:
            return f"it reached max_rounds = {len(self.found.descent.rounds):,}"
        kept = "; the data are separated, so only the penalty or a constraint keeps weights finite"
        return "no step improves the penalised likelihood" + kept * self.separated

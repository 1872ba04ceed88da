"""A noisy expert who can choose in any model."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from irl_opt.errors import InputError
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import logit_of
from irl_opt.model.criterion import as_criterion
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Sparse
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
    transitions
        In a draw of a fit that estimated the transitions, those that go with these weights, with
        the entries of the fit's `mdp.matrix`. Otherwise None.
    """

    weights: pd.Series[float]
    intercept: float = 0.0
    mistake_rate: float = 0.0
    discount: Discount | None = None
    transitions: Sparse | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        number(self.intercept, "the intercept")
        if number(self.mistake_rate, "the mistake rate", least=0) >= 1:
            raise InputError(f"the mistake rate must be below 1, not {self.mistake_rate:g}")

    def logit(self, features: Features, near: Logit | None = None) -> Logit:
        """This expert in the features' MDP. A similar expert in that MDP, `near`, saves time."""
        if self.discount is not None:
            as_criterion(self.discount).check(features.mdp, features.mdp.matrix)
        return logit_of(features, self.parameters(features), near)

    def parameters(self, features: Features) -> Parameters:
        """Those of this expert in the features' MDP, with the weights in the features' order."""
        names = features.names
        if len(names) != len(self.weights):
            raise InputError(
                f"the features are {listing(names)}, but the weights are for "
                f"{listing(self.weights.keys())}"
            )
        weights = names.vector(self.weights, "the fitted weights")
        gamma = features.mdp.gamma if self.discount is None else as_criterion(self.discount).gamma
        return Parameters.of(weights, self.intercept, self.mistake_rate, gamma)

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

"""Experts that the data leave open, for whatever is computed from a fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.bootstrap import bootstrap
from irl_opt.algorithms.fit.covariance import Covariance, Scores
from irl_opt.algorithms.fit.result import Chooser, Fitted
from irl_opt.algorithms.fit.strays import Strays
from irl_opt.algorithms.fit.uncertainty import NOT_CURVED, Analytic, unpenalised
from irl_opt.errors import SolverError
from irl_opt.logit.likelihood import (
    GeneralLogit,
    Logit,
    NoValuesError,
)
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import Features, as_features
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats
from irl_opt.types import FeaturesLike


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of all the parameters of a fit.

    Attributes
    ----------
    choosers
        One noisy expert for each draw.
    caveat
        Why the spread of the draws is no statistical interval, or "" if it is one.
    """

    choosers: list[Chooser]
    caveat: str

    @property
    def weights(self) -> pd.DataFrame:
        """A row for each draw, and a column for each feature."""
        return pd.DataFrame([chooser.weights for chooser in self.choosers]).reset_index(drop=True)

    def policies(
        self, mdp: MDP, features: FeaturesLike | Features | None = None
    ) -> Iterator[Floats]:
        """Compute the expert's policy under each draw in turn.

        Parameters
        ----------
        mdp : MDP
            The model, which may differ from the one that was fitted.
        features : FeaturesLike, optional
            As in `Chooser.policy`.

        Yields
        ------
        numpy.ndarray
            The S×A probabilities of the actions.
        """
        checked, logit = as_features(as_mdp(mdp, "policies"), features), None
        for chooser in self.choosers:
            logit = chooser.logit(checked, logit)
            yield logit.choices


def draw(fit: Fitted, n: int, seed: int) -> Draws:
    """See `Fit.draws`."""
    rows, caveat = _parameters(fit, n, seed)
    layout = fit.logit.layout
    if fit.logit.features.mdp.gamma == 1:
        rows = rows[[_has_values(fit.logit, layout.parameters(row)) for row in rows]]
        if len(rows) < 0.99 * n and not caveat:
            caveat = (
                f"{n - len(rows)} of {n} draws were left out, since their experts have no values"
            )
        if not len(rows):
            raise SolverError("no draw gives the noisy expert values; use a discount below 1")
    names = fit.weights.index
    choosers = [
        Chooser(
            pd.Series(drawn.weights, names, name="weight"),
            drawn.intercept,
            # A draw of exactly 1 would leave no expert at all.
            min(drawn.mistake_rate, 1 - 1e-12),
            fit.chooser.discount if fit.found.profile is None else drawn.discount,
        )
        for drawn in map(layout.parameters, rows)
    ]
    return Draws(choosers, caveat)


def _has_values(near: Logit, parameters: Parameters) -> bool:
    features, mdp = near.features, near.features.mdp
    if mdp.terminal.any() and isinstance(near, GeneralLogit):
        # Where every step costs more than its choice is worth, no solve is needed to tell.
        reward = features.reward(parameters.weights).reshape(mdp.n_states, -1)
        weights = np.exp(np.minimum(reward + parameters.intercept, 0.0)) * mdp.allowed
        if weights.sum(axis=1).max() < 0.999:
            return True
    try:
        near.at(parameters)
    except NoValuesError:
        return False
    return True


def _parameters(fit: Fitted, n: int, seed: int) -> tuple[Floats, str]:
    decisions = fit.decisions
    if decisions.n_groups < 2:
        return np.tile(
            fit.logit.parameters.vector, (n, 1)
        ), "nothing was sampled, so all draws are alike"
    reason = basis = unpenalised(fit.found, decisions)
    if not isinstance(basis, str):
        scores, reason = Scores.of(basis.fitter, basis.descent.logit, decisions), NOT_CURVED
        if covariance := Covariance.of(scores, "clustered"):
            rows = Analytic(basis, covariance, "clustered").draws(n, np.random.default_rng(seed))
            if scores.directions.flat.size:
                return (
                    rows,
                    "some weights are confounded, and all draws split them alike",
                )
            if not basis.fitter.region.complete:
                return rows, "the draws ignore side constraints that have variables of their own"
            if Strays.of(basis, covariance):
                return rows, "some decisions may be mistakes, for which the draws leave no room"
            return rows, ""
    rows = bootstrap(fit.found, decisions, n, seed, None)
    if not len(rows):
        raise SolverError("no resample had a verified fit in time, so there are no draws")
    return rows, f"they are resamples of a fit that has {reason}"

"""What a log leaves open: a distribution of noisy experts, and how they behave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.chooser import Chooser, Draws
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.fit.uncertainty import Resampled, SamplingDistribution
from irl_opt.algorithms.inference.uncertainty import (
    Answers,
    Behaviour,
    Forecast,
    RewardDraws,
    Uncertainty,
)
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.logit.likelihood import GeneralLogit, Logit, NoValuesError
from irl_opt.logit.moves import probabilities_of
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import RouteLogit
from irl_opt.model.features import Features
from irl_opt.model.logs.decisions import Decisions
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.call import current_call

NEGLIGIBLE_SHARE = 0.01
"""So many of the draws may be left out without a caveat."""


@dataclass(frozen=True, eq=False)
class LikelyChoosers(Uncertainty):
    """The experts that a log leaves open. Each chooses by a logit."""

    kind = "distribution"

    estimate: Chooser
    maximum: Maximum
    decisions: Decisions

    @property
    def given(self) -> MDP:
        """The model that `fit` was given, before it estimated any transitions."""
        return self.maximum.fitter.features.mdp

    @cached_property
    def confounded(self) -> Floats:
        """Columns of moves in (weights, intercept) that change no observed choice.

        They keep to the equalities among the side constraints. No draw moves along them.
        """
        layout = self.logit.layout
        if (found := self.maximum.open_directions(self.decisions.counts())) is None:
            return np.zeros((layout.n_weights + 1, 0))
        moves = np.zeros((layout.size, found.flat.shape[1]))
        moves[found.columns] = found.flat / found.units[:, None]
        moves = moves[np.r_[layout.weights, layout.intercept]]
        return np.asarray(moves[:, moves.any(axis=0)])

    @property
    def logit(self) -> Logit:
        """The estimate, at the fit's own discount. Its rows are those of the decisions' counts."""
        return self.maximum.descent.logit

    def draws(self, n: int, seed: int) -> Draws:
        """See `Fit.draws`."""
        rows, probabilities, caveat = self._parameters(n, seed)
        drawn = list(zip(map(self.logit.layout.parameters, rows), probabilities, strict=True))
        if not self.logit.features.mdp.criterion.always_has_values:
            drawn = [x for x in drawn if _has_values(self.logit, x[0])]
            if not drawn:
                raise SolverError("no draw gives the noisy expert values; use a discount below 1")
            if (lost := n - len(drawn)) > NEGLIGIBLE_SHARE * n and not caveat:
                caveat = f"{lost} of {n} draws were left out, since their experts have no values"
        return Draws([self._chooser(*x) for x in drawn], caveat)

    def _parameters(self, n: int, seed: int) -> tuple[Floats, Floats, str]:
        """For each draw its parameters and any estimated probabilities, and the caveat."""
        found = SamplingDistribution.of(self.maximum, self.decisions, None, n, seed)
        if found.method is None:
            rows = np.tile(self.logit.parameters.vector, (n, 1))
            alike = np.tile(probabilities_of(self.logit), (n, 1))
            return rows, alike, "nothing was sampled, so all draws are alike"
        if not isinstance(found.method, Resampled):
            rows = found.method.draws(n, rng := np.random.default_rng(seed))
            joint = self.maximum.fitter.moves is not None
            return (
                rows,
                found.method.probabilities(rows, rng) if joint else rows[:, :0],
                found.caveat,
            )
        if not len(found.method.rows):
            late = " within the time limit" * current_call().deadline.passed
            raise SolverError(f"no resample had a verified fit{late}, so there are no draws")
        return found.method.rows, found.method.probabilities, found.caveat

    def _chooser(self, drawn: Parameters, probabilities: Floats) -> Chooser:
        moves = self.maximum.fitter.moves
        return replace(
            self.estimate,
            weights=pd.Series(drawn.weights, self.estimate.weights.index, name="weight"),
            intercept=drawn.intercept,
            mistake_rate=min(drawn.mistake_rate, 1 - ROUNDING),  # Large odds round to 1.
            discount=self.estimate.discount if self.maximum.profile is None else drawn.discount,
            transitions=moves.evidence.entries(self.given.matrix, probabilities) if moves else None,
        )

    def rewards(
        self, features: Features, n: int, seed: int, constraints: list[Constraint]
    ) -> RewardDraws:
        if constraints:
            raise InputError(f"{constraints[0]} is about the weights, so give it to fit")
        draws = self.draws(n, seed)
        caveats = [draws.caveat] if draws.caveat else []
        if (intercept := self.estimate.intercept) and features.mdp.terminal.any():
            caveats.append(
                f"gains leave out the fitted intercept, {intercept:.3g} for each step; if an "
                "episode's length matters to you, make it a feature"
            )
        return RewardDraws(draws.weights.to_numpy(), "; ".join(caveats))

    def forecast(self, features: Features, n: int, seed: int, answers: Answers | None) -> Forecast:
        if answers is not None:
            raise InputError(
                "for a fit an answer is one more decision: add it to the log and fit again"
            )
        draws, policy = self.draws(n, seed), self.estimate.logit(features).choices
        behaviours = _behaviours(draws.choosers, features)
        return Forecast(self.logit.weights, policy, behaviours, draws.caveat)


def _behaviours(choosers: list[Chooser], features: Features) -> Iterator[Behaviour | None]:
    logit = None
    for chooser in choosers:
        try:
            logit = chooser.logit(features, near=logit)
        except NoValuesError:
            yield None
            continue
        # A network's factors give the visits, unless mistakes lead drivers off their routes.
        if isinstance(logit, RouteLogit) and not logit.mistake_rate:
            yield Behaviour(logit.choices, logit.visits)
        else:
            yield Behaviour(logit.choices)


def _has_values(near: Logit, parameters: Parameters) -> bool:
    """Whether the undiscounted values of an expert with these parameters are finite."""
    if current_call().deadline.passed:
        raise SolverError("the time limit was reached while checking the draws")
    features, mdp = near.features, near.features.mdp
    if mdp.criterion.must_end and isinstance(near, GeneralLogit):
        # They are if Σₐ exp R(s, a) < 1 in every state, which takes no solve to tell.
        reward = features.reward(parameters.weights).reshape(mdp.n_states, -1)
        weights = np.exp(np.minimum(reward + parameters.intercept, 0.0)) * mdp.allowed
        if weights.sum(axis=1).max() < 0.999:
            return True
    try:
        near.at(parameters)
    except NoValuesError:
        return False
    return True

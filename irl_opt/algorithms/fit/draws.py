"""What a log leaves open: a distribution of noisy experts, and how they behave."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from irl_opt.algorithms.fit.behaviour import Setting, behaviour_of, behaviours, with_values
from irl_opt.algorithms.fit.chooser import Chooser
from irl_opt.algorithms.fit.covariance import Scores
from irl_opt.algorithms.fit.diagnostics import discount_test, spread_test
from irl_opt.algorithms.fit.rivals import rival_moves, that_pay, with_and_without_intercept
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.algorithms.fit.uncertainty import Resampled, SamplingDistribution
from irl_opt.algorithms.inference.uncertainty import (
    Answers,
    Forecast,
    RewardDraws,
    Uncertainty,
    require_room_for_draws,
)
from irl_opt.errors import InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.logit.likelihood import Logit
from irl_opt.logit.moves import probabilities_of
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import Features, as_features
from irl_opt.model.labels.names import listing
from irl_opt.model.logs.decisions import Decisions
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.tolerances import ROUNDING
from irl_opt.runtime.call import call_context, current_call
from irl_opt.types import FeaturesLike

NEGLIGIBLE_SHARE = 0.01
"""So many of the draws may be left out without a caveat."""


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
    _estimated: tuple[MDP, ...] = field(default=(), repr=False)
    _objections: tuple[str, ...] = field(default=(), repr=False)

    @property
    def weights(self) -> pd.DataFrame:
        """A row for each draw, and a column for each feature."""
        rows = np.array([chooser.weights.to_numpy() for chooser in self.choosers])
        return pd.DataFrame(rows, columns=self.choosers[0].weights.index)

    def policies(
        self, mdp: MDP, features: FeaturesLike | Features | None = None
    ) -> Iterator[Floats]:
        """Compute the expert's policy under each draw in turn.

        Parameters
        ----------
        mdp : MDP
            The model, which may differ from the one that was fitted. Where the fit estimated
            transitions that this model has too, each draw takes its own.
        features : FeaturesLike, optional
            As in `Chooser.policy`.

        Yields
        ------
        numpy.ndarray
            The S×A probabilities of the actions.
        """
        checked, logit = as_features(as_mdp(mdp, "policies"), features), None
        setting = Setting.of(checked, self._estimated)
        for chooser in self.choosers:
            logit = chooser.logit(setting.under(chooser.transitions) or checked, logit)
            yield logit.choices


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

    @property
    def log(self) -> Log | None:
        return self.decisions.log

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
        require_room_for_draws(n, self.logit.layout.size + 3 * self.given.matrix.nnz * self._joint)
        with call_context():  # It may finish past the time limit, and what follows may not.
            found = SamplingDistribution.of(self.maximum, self.decisions, None, n, seed)
        rows, probabilities, caveat = self._parameters(found, n, seed)
        drawn = list(map(self._chooser, map(self.logit.layout.parameters, rows), probabilities))
        kept = list(compress(drawn, with_values(drawn, self._today, self.logit)))
        if not kept:
            raise SolverError("no draw gives the noisy expert values; use a discount below 1")
        if (lost := len(drawn) - len(kept)) > NEGLIGIBLE_SHARE * n and not caveat:
            caveat = f"{lost} of {n} draws were left out, since their experts have no values"
        return Draws(kept, caveat, self._estimated, tuple(self._objections(found.scores)))

    def _objections(self, scores: Scores | None) -> Iterator[str]:
        """One for each test of the model that fails in the fit's own report."""
        if self.maximum.misfit:
            yield "it misses some decisions"
        if scores is None:
            return
        if (
            self.maximum.profile is None
            and (discount := discount_test(scores))
            and discount.rejects
        ):
            yield "another discount fits better"
        if (spread := spread_test(scores)) and spread.rejects:
            yield "the episodes do not share one reward"

    @property
    def _joint(self) -> bool:
        return self.maximum.fitter.moves is not None

    @property
    def _estimated(self) -> tuple[MDP, ...]:
        """The fitted model and the given one, if the fit estimated their transitions."""
        return (self.logit.features.mdp, self.given) if self._joint else ()

    @cached_property
    def _today(self) -> Setting:
        return Setting.of(self.logit.features, self._estimated)

    def _parameters(
        self, found: SamplingDistribution, n: int, seed: int
    ) -> tuple[Floats, Floats, str]:
        """For each draw its parameters and any estimated probabilities, and the caveat."""
        if found.method is None:
            rows = np.tile(self.logit.parameters.vector, (n, 1))
            alike = np.tile(probabilities_of(self.logit), (n, 1))
            return rows, alike, "nothing was sampled, so all draws are alike"
        if not isinstance(found.method, Resampled):
            rows = found.method.draws(n, rng := np.random.default_rng(seed))
            return (
                rows,
                found.method.probabilities(rows, rng) if self._joint else rows[:, :0],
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
        draws, setting = self.draws(n, seed), Setting.of(features, self._estimated)
        rows = np.array([[*x.weights.to_numpy(), x.intercept] for x in draws.choosers])
        directions = with_and_without_intercept(self.confounded, self.logit.features)
        directions, caveats = that_pay(directions, features), [draws.caveat] * bool(draws.caveat)
        if self.maximum.descent.separated:  # No draw can say how far from them the truth may be.
            directions = np.eye(rows.shape[1])
            caveats = [
                "some choices are explained perfectly, so the fit has no intervals and shows no "
                "change to be safe; for an expert who is that consistent, use recover"
            ]
        elif names := self._names(np.flatnonzero(directions[:-1].any(axis=1))):
            caveats.append(
                f"the data do not determine {listing(names)}, so the policy avoids any change "
                "whose worth depends on that; if you know a weight, give it to fit as subject_to="
            )
        if draws._objections:
            caveats.append(f"the log rejects the fitted model ({'; '.join(draws._objections)})")
        # Where episodes never end, a reward for each step is worth the same under every policy.
        constant = features.mdp.terminal.any() and (rows[:, -1].any() or directions[-1].any())
        k = len(features.names) + bool(constant)
        models = [setting.under(chooser.transitions) or features for chooser in draws.choosers]
        return RewardDraws(
            rows[:, :k],
            "; ".join(caveats),
            proved=not (draws.caveat or draws._objections),
            constant=bool(constant),
            open_directions=directions[:k, directions[:k].any(axis=0)],
            models=models if len(setting.entries) else None,
        )

    def forecast(self, features: Features, n: int, seed: int, answers: Answers | None) -> Forecast:
        if answers is not None:
            raise InputError(
                "for a fit an answer is one more decision: add it to the log and fit again"
            )
        draws, setting = self.draws(n, seed), Setting.of(features, self._estimated)
        today = self._forecast(draws, self._today, self.logit.everywhere)
        return replace(
            self._forecast(draws, setting, self.estimate.logit(setting.features)), today=today
        )

    def _forecast(self, draws: Draws, setting: Setting, logit: Logit) -> Forecast:
        estimate = behaviour_of(logit, setting.features)
        names, rivals = [x for x, _ in self._rivals], [x for _, x in self._rivals]
        return Forecast(
            self.logit.weights,
            estimate.policy,
            behaviours(draws.choosers, setting, logit),
            draws.caveat,
            estimate=estimate,
            objections=draws._objections,
            rivals=zip(names, behaviours(rivals, setting, logit), strict=True),
        )

    @cached_property
    def _rivals(self) -> list[tuple[list[Hashable], Chooser]]:
        """Experts on both sides of the estimate, along each set of confounded parameters."""
        weights, intercept = self.estimate.weights, self.estimate.intercept
        return [
            (
                self._names(members),
                replace(self.estimate, weights=weights + x[:-1], intercept=intercept + x[-1]),
            )
            for members, move in rival_moves(self.confounded, self.logit.features.sizes)
            for x in (move, -move)
        ]

    def _names(self, positions: Ints) -> list[Hashable]:
        names = [*self.logit.features.names, "intercept"]
        return [names[i] for i in positions]

"""The negative log-likelihood of some decisions, as a function of one vector for an optimiser.

That vector holds the mistake rate ε as η = −log(1 − ε). The log odds would not do: the slope in
them vanishes as ε nears 0, so that every tiny rate would look optimal. Nor would ε, since one step
could then reach ε = 1, where the weights have no gradient.

Far from the maximum the Hessian is seldom positive, so a search from zero weights begins with
Fisher scoring. That takes fewer steps, and needs the advantages only in the states that were seen.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from irl_opt.logit.likelihood import Logit, NoValuesError, gram
from irl_opt.logit.parameters import Parameters
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.tolerances import IMPOSSIBLE_TOL

PROBES = 24
"""Gradients from which `rough_scales` are estimated."""
FAR = 1e-3
"""A step that changes the loss per decision by more than this was taken far from the minimum."""


@dataclass(frozen=True, eq=False)
class LogitLoss:
    """The loss at the parameters of one `Logit`. Entries stand as in its `layout`."""

    logit: Logit
    shares: Floats
    """Each pair's share of the decisions."""
    point: Floats
    """The parameters, with η in place of the log odds of a mistake."""
    scoring_from: float | None = field(default=None, kw_only=True)
    """While Fisher scoring lasts, the loss before the last step."""

    @classmethod
    def of(cls, logit: Logit, shares: Floats) -> LogitLoss:
        """At the parameters of this expert."""
        point = logit.parameters.vector.copy()
        point[logit.layout.mistakes] = np.logaddexp(0.0, logit.parameters.mistake_log_odds)
        cold = not (logit.weights.any() or logit.mistake_rate)
        return cls(logit, shares, point, scoring_from=np.inf if cold else None)

    def at(self, point: Floats) -> LogitLoss | None:
        """At another point, or None if the expert has no values there."""
        try:
            logit = self.logit.at(self._parameters(point))
        except NoValuesError:
            return None
        return LogitLoss(logit, self.shares, point, scoring_from=self.value if self._far else None)

    @property
    def _far(self) -> bool:
        return self.scoring_from is not None and self.scoring_from - self.value > FAR

    def _parameters(self, point: Floats) -> Parameters:
        layout, vector = self.logit.layout, point.copy()
        eta = point[layout.mistakes]
        vector[layout.mistakes] = np.log(np.expm1(eta)) if eta else -np.inf
        return layout.parameters(vector)

    @cached_property
    def value(self) -> float:
        """Per decision."""
        return self.logit.loss(self.shares)

    @cached_property
    def gradient(self) -> Floats:
        """In every entry but the discount, at the cost of one solve."""
        return self.logit.gradient(self.shares)

    def derivatives(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """The gradient, the Hessian and the scales of some entries, none of them the discount."""
        logit, shares = self.logit, self.shares
        seen = np.flatnonzero(shares @ np.ones(shares.shape[1]))
        if self._far and not logit.mistake_rate:
            advantages, shares = logit.advantages_in(seen, columns), shares[seen]
            information = gram(advantages, shares.sum(axis=1, keepdims=True) * logit.policy[seen])
            return (
                -np.tensordot(shares, advantages),
                information,
                self._scales(columns, seen, advantages),
            )
        advantages = logit.advantages(columns)
        gradient = -np.tensordot(shares * logit.deliberate, advantages)
        scales = self._scales(columns, seen, advantages[seen])
        for i in np.flatnonzero(columns == logit.layout.mistakes):
            gradient[i], scales[i] = -np.vdot(shares, logit.rate_scores), self._rate_scale
        return gradient, logit.hessian(columns, advantages, shares), scales

    def rough_scales(self) -> Floats:
        """About the root of each entry's information, from a few solves whatever their number.

        The gradient is a sum of scores, so with random signs its mean square is the information.
        """
        logit, rng = self.logit, np.random.default_rng(0)
        root = np.sqrt(_mass(self.shares, logit.choices))
        probes = [logit.gradient(root * rng.choice([-1, 1], root.shape)) for _ in range(PROBES)]
        scales = np.maximum(np.sqrt(np.mean(np.square(probes), axis=0)), 1e-4 * logit.sizes)
        scales[logit.layout.mistakes] = self._rate_scale
        return np.asarray(scales)

    def _scales(self, columns: Ints, seen: Ints, advantages: Floats) -> Floats:
        """By how much a unit of each entry changes the log odds of the choices, on average.

        An action that is neither taken nor possible does not count, however huge its features.
        """
        policy = self.logit.policy[seen]
        gaps = advantages - advantages[np.arange(len(policy)), policy.argmax(axis=1)][:, None]
        mass = _mass(self.shares[seen], policy * (policy > IMPOSSIBLE_TOL))
        spread = np.sqrt(np.einsum("sa,sak,sak->k", mass, gaps, gaps))
        return np.where(spread > 0, spread, self.logit.sizes[columns])

    @property
    def _rate_scale(self) -> float:
        """The root of η's information, but enough that a step of a few scales keeps ε moderate."""
        return max(float(np.sqrt(np.vdot(self.shares, self.logit.rate_scores**2))), 4.0)


def _mass(shares: Floats, probabilities: Floats) -> Floats:
    """The mean of the observed shares and of those that these probabilities predict."""
    return np.asarray((shares + shares.sum(axis=1, keepdims=True) * probabilities) / 2)

"""Abbeel and Ng's loop in a simulator.

A mixture there would have to draw one of its policies for each episode, and could not act on an
observation alone. So the mixture only steers the search, and the answer is one of its policies.
"""

from __future__ import annotations

from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.mixture import Mixture
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.algorithms.sampled.behaviour import relative_distance
from irl_opt.algorithms.sampled.loop import Round, Search
from irl_opt.algorithms.sampled.trial import Totals, Trial
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE

NEAR = 0.01
"""The distance to reach where the user gives no epsilon, as a share of the random policy's."""


class SimulatedApprenticeship(Search):
    """One call of `apprentice` on a simulator."""

    def __init__(self, trial: Trial, method: str, epsilon: float | None) -> None:
        super().__init__(trial)
        self._method, self._epsilon, self._clock = method, epsilon, [perf_counter()]
        random = trial.baseline
        self._units = trial.units if epsilon is None else np.ones(len(trial.names))
        self._mixture = Mixture(self._point(random), method)

    def solve(self, max_rounds: int) -> Apprentice:
        """Run the loop."""
        self.run(max_rounds)
        trial, best = self.trial, self.rounds[self.best]

        def by_name(values: Floats, name: str = "expectation") -> pd.Series[float]:
            return pd.Series(values, trial.names.pandas.rename("name"), name=name)

        history = pd.DataFrame(self._gaps(x.totals) for x in self.rounds)
        seconds = np.subtract(self._clock[1:], self._clock[0])
        return Apprentice(
            policy=best.policy,
            feature_expectations=by_name(best.totals.mu),
            expert_expectations=by_name(trial.expert.mu),
            aim=by_name(trial.expert.mu),
            unseen=0.0,
            gap=history["gap"][self.best],
            scaled_gap=history["scaled_gap"][self.best],
            weights=by_name(best.weights / (np.linalg.norm(best.weights) or 1.0), "weight"),
            history=self.history().join(history).assign(seconds=seconds),
            round=self.best + 1,
            converged=self.converged,
            stop_reason=self.stop_reason,
            method=self._method,
            solver=None,
            goal=None,
            _judge=partial(getattr, self, "behaviour"),
        )

    def reward_step(self) -> Floats | None:
        """The weights under which the expert beats the mixture by the most."""
        mixture = self._mixture
        if self.rounds and not mixture.add(self._point(self.rounds[-1].totals)):
            self.stop_reason = "the planner finds no policy that brings the mixture nearer"
            return None
        if self.rounds and mixture.distance <= TOLERANCE * np.linalg.norm(mixture.points[0]):
            self.stop_reason = (
                "a mixture of the policies matches the expert, but no single one does"
            )
            return None
        return mixture.direction / self._units

    def goal_met(self, last: Round) -> str | None:
        """If this round's policy is within the gap, that in words."""
        self._clock.append(perf_counter())
        if self._epsilon:
            near = self._gaps(last.totals)["gap"] <= self._epsilon
            return f"the gap is at most {self._epsilon:g}" if near else None
        near = relative_distance(self.trial, last.totals) <= NEAR
        return f"the distance is at most {NEAR:.0%} of the random policy's" if near else None

    def _point(self, totals: Totals) -> Floats:
        return (totals.mu - self.trial.expert.mu) / self._units

    def _gaps(self, totals: Totals) -> dict[str, float]:
        difference = totals.mu - self.trial.expert.mu
        scaled = difference / self.trial.units
        return {
            "gap": float(np.linalg.norm(difference)),
            "scaled_gap": float(np.linalg.norm(scaled)),
        }

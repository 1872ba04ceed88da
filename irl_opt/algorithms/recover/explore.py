"""Exploring the rewards that explain partial evidence: their centre, and their far ends.

Around each reward the margins are rows (see `rivals.py`). The methods for a polyhedron propose a
point from those rows, and planning decides whether it explains the evidence. A point that fails
adds its own rows. For closed evidence every such row holds on the whole set, so this is Kelley's
method of cutting planes. Otherwise it is a local search, which may miss a part of the set.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.algorithms.recover.centre import Sample, sample
from irl_opt.algorithms.recover.rivals import Rivals, is_on_margins
from irl_opt.errors import InfeasibleError
from irl_opt.language.constraint import ConstraintsLike
from irl_opt.language.expert import Expert
from irl_opt.language.judgement import Judgement
from irl_opt.language.terms import L1, Optimal
from irl_opt.language.variables import Weights
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import INTERIOR_POINT_TOL, ROUNDING, STRICT_MARGIN_TOL, TOLERANCE
from irl_opt.problem import Problem

ROUNDS = 8
"""The most times that rewards are drawn."""
SETTLED = 0.5
"""The centre has settled when it moves by less than this share of the draws' spread."""
STEPS = 100
"""The most LPs on the way to one end."""
FAR = 1e4
"""A search that still gains at so many times the reward's size is taken to have no end."""


@dataclass(frozen=True, eq=False)
class Probe:
    """Weights that have been planned for."""

    weights: Floats
    expert: Expert
    """With the best completion, unless a cycle pays."""
    rows: Floats
    """The margins under that completion, each of length 1."""
    explains: bool

    @property
    def violated(self) -> Floats:
        """The rows that these weights do not meet."""
        return self.rows[self.rows @ self.weights < 0]


@dataclass(frozen=True, eq=False)
class Middle:
    """The middle of the rewards that explain the evidence."""

    centre: Probe | None
    """None if no centre was found that explains it."""
    drawn: Sample | None
    """Draws from `rows`, which have yet to be planned for. None if the set is too thin."""
    rows: Floats


class Explorer:
    """Searches the rewards of a problem that has `Optimal()` and side constraints."""

    def __init__(self, problem: Problem) -> None:
        assert problem.expert is not None
        self._expert = expert = problem.expert
        side = [c for c in problem.constraints if not is_on_margins(c)]
        self.rivals = Rivals(expert.evidence, expert.features, side)

    def probe(self, weights: Floats, near: Probe | None = None) -> Probe:
        """Plan for these weights, starting from the completion of others."""
        expert, rivals = near.expert if near else self._expert, self.rivals
        reward = expert.reward(weights, ROUNDING * rivals.size(weights) / rivals.sizes)
        try:
            expert = expert.planned(reward)
        except PayingCycleError as error:
            rivals.rule_out(error, expert.chain)
            return Probe(weights, expert, self._rows(expert), explains=False)
        rows = self._rows(expert)
        least = (rows @ weights).min(initial=0.0) / (rivals.size(weights) or 1.0)
        # The check is slow, so it decides only what may be a solver's error.
        explains = least >= -ROUNDING or (
            least >= -INTERIOR_POINT_TOL and Judgement(expert.comparisons, reward).optimal
        )
        return Probe(weights, expert, rows, bool(explains))

    def _rows(self, expert: Expert) -> Floats:
        rows = self.rivals.rows(expert.chain)
        lengths = self.rivals.lengths(rows)
        return np.asarray(rows[lengths > 0] / lengths[lengths > 0, None])

    def polyhedron(self, rows: Floats) -> Problem:
        """The weights that meet these rows and the side constraints."""
        return self.rivals.side.subject_to(Optimal(on=self.rivals.source(rows)))

    def middle(self, start: Floats, r_max: float | None, seed: int, tests: int) -> Middle:
        """Draw from the rows at `start`, and again at each centre until that settles.

        For closed evidence, the rows gather until the first `tests` draws all explain it.
        """
        at, closed = self.probe(start), self._expert.evidence.closed
        rows, centre, drawn = at.rows, None, None
        for _ in range(ROUNDS):
            if (found := sample(self.polyhedron(rows), r_max, seed)) is None:
                break
            drawn, trial = found, self.probe(found.centre, at)
            centre = trial if trial.explains else centre
            if closed or not trial.explains:
                others = (self.probe(w, trial) for w in drawn.draws[: tests * closed])
                if not (cuts := [x.violated for x in (trial, *others) if not x.explains]):
                    break
                rows = np.vstack([rows, np.unique(np.vstack(cuts), axis=0)])
                continue
            spread = self.rivals.size(np.median(np.abs(drawn.draws - drawn.centre), axis=0))
            if self.rivals.size(trial.weights - at.weights) <= SETTLED * spread:
                break
            at, rows = trial, trial.rows
        return Middle(centre, drawn, rows)

    def climb(
        self, best: Probe, direction: Floats, scale: ConstraintsLike, size: float
    ) -> tuple[Probe, bool]:
        """Go from a reward that explains the evidence to one with the largest direction·w nearby.

        `size` is the estimate's. The second result is whether it went on without limit.
        """
        rivals, cuts = self.rivals, list[Floats]()
        radius = rivals.size(best.weights)
        direction = direction / np.abs(direction / rivals.sizes).max()
        for _ in range(STEPS):
            if rivals.size(best.weights) > FAR * size:
                return best, True
            # A slight cost of moving keeps still the weights that do not matter.
            moving = STRICT_MARGIN_TOL * L1(best.weights, scale=rivals.sizes)
            rows = np.vstack([best.rows, *cuts])
            rows = rows[rivals.can_be_negative(rows, best.weights, radius)]
            problem = rivals.within(best.weights, radius)
            problem = problem.subject_to(scale, rows @ Weights() >= 0 if len(rows) else None)
            try:
                weights = problem.maximize(direction @ Weights() - moving).solve().point.weights
            except InfeasibleError:
                break  # The best reward meets its own rows only within the check's tolerance.
            if direction @ (weights - best.weights) <= TOLERANCE * size:
                break
            trial, step = self.probe(weights, best), rivals.size(weights - best.weights)
            if trial.explains:
                best, cuts, radius = trial, [], max(radius, (2 if cuts else 8) * step)
                continue
            # A row that excludes the best reward is not valid there, so the step was too long.
            holds = trial.violated @ best.weights >= -TOLERANCE * size
            cuts.append(trial.violated[holds])
            radius = min(radius, step) if holds.size and holds.all() else step / 2
        return best, False

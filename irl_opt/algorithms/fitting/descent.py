"""Penalised maximum likelihood by Newton's method, with a linear program for each step.

    minimise    loss(w) + λ Σᵢ sizeᵢ·|wᵢ|    subject to the side constraints

A round replaces the loss by `LocalLoss`, solves that program, and moves as far towards its answer
as lowers the true objective. It stops when the program, whose optimum the builder has checked,
shows that no step gains anything.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from irl_opt.arrays import Floats, csr, largest
from irl_opt.deadline import Deadline
from irl_opt.errors import SolverError
from irl_opt.language.loss import LocalLoss
from irl_opt.language.terms import L1
from irl_opt.lp.registry import SolverLike
from irl_opt.model.features import Features
from irl_opt.model.likelihood import Logit, favourite
from irl_opt.problem import Problem
from irl_opt.progress import Progress, Step, silent
from irl_opt.solving.solution import Solution

MOST_ROUNDS = 200
SETTLED = 1e-8
"""A gain in log-likelihood per decision that is not worth another round. Where the loss is above 1
it is a share of that, since a discount near 1 can make a loss whose rounding errors are larger."""
ROUGH = 0.01
"""The same for folds and resamples, in all and for each weight that is not zero. It is a step of a
seventh of a standard error, and that step is still taken."""
LEAST_PENALTY = 0.01
"""λ times the number of decisions, for data whose likelihood has no maximum."""
ZERO = 1e-7
"""Interior-point methods leave zeros about this large."""


@dataclass(frozen=True, eq=False)
class Descent:
    logit: Logit
    l1: float
    solution: Solution
    """Of the last program."""
    rounds: list[dict[str, float]]
    converged: bool
    separated: bool


@dataclass(frozen=True, eq=False)
class Fitter:
    """What stays the same across the folds and resamples of one fit."""

    features: Features
    problem: Problem
    """The weights and the side constraints."""
    solver: SolverLike
    deadline: Deadline

    def start(self) -> Logit:
        """The smallest weights that the side constraints allow."""
        weights = np.zeros(len(self.features.names))
        if self.problem.constraints:
            # A flat loss, so that this program too is solved at the logit's own scale.
            flat = LocalLoss(weights, 0.0, weights, csr((0, len(weights))), *np.zeros((2, 0)))
            weights = self._solve(self.problem.minimize(flat + self._norm)).point.weights
        return Logit.of(self.features, weights)

    def fit(
        self,
        counts: Floats,
        l1: float,
        start: Logit,
        *,
        rough: bool = False,
        max_rounds: int = MOST_ROUNDS,
        progress: Progress = silent,
    ) -> Descent:
        total = float(counts.sum())
        slack = ROUGH / total if rough else 0.0
        result = self._descend(counts / total, l1, start, slack, max_rounds, progress)
        if result.separated and l1 == 0:
            l1 = LEAST_PENALTY / total
            result = self._descend(counts / total, l1, start, slack, max_rounds, progress)
            return replace(result, separated=True)
        return result

    def _descend(
        self,
        shares: Floats,
        l1: float,
        here: Logit,
        slack: float,
        max_rounds: int,
        progress: Progress,
    ) -> Descent:
        sizes = self.features.sizes

        def objective(logit: Logit) -> float:
            return logit.loss(shares) + l1 * float(sizes @ np.abs(logit.weights))

        rounds: list[dict[str, float]] = []
        # A step may reach `span` standard deviations of a decision, and `trust` units of reward.
        span, trust, converged = 1.0, 4.0, False
        while not converged and len(rounds) < max_rounds:
            progress(Step(f"fitting, round {len(rounds) + 1}"))
            model = _local_loss(here, shares, l1, span, trust)
            solution = self._solve(
                self.problem.with_objective(model + l1 * self._norm if l1 else model)
            )
            target = solution.point.weights
            target = np.where(np.abs(target * sizes) < ZERO, 0.0, target)
            before, previous = objective(here), here
            promised = max(before - solution.objective, 0.0)
            settled = SETTLED * max(before, 1.0)
            tolerance = max(settled, slack * np.count_nonzero(target))
            converged = bool(promised + model.coarseness <= tolerance)
            for length in 0.4 ** np.arange(12 if promised > settled else 1):
                trial = Logit.of(
                    self.features, target + (1 - length) * (here.weights - target), here
                )
                if objective(trial) <= before - 0.1 * length * promised + settled / 10:
                    here = trial
                    break
            moved = largest(model.axes @ (here.weights - previous.weights))
            trust = max(trust, 3 * moved) if length == 1 else max(moved, 0.05)
            span = float(np.clip(np.sqrt(8 * promised), max(span / 100, 1e-3), 2.0))
            unproved = (solution.certificate.gap or 0.0) * max(before, 1.0)
            rounds.append(
                {
                    "round": len(rounds) + 1,
                    "objective": objective(here),
                    "log_likelihood": -here.loss(shares),
                    "possible_gain": promised + model.coarseness + unproved,
                    "step": float(length) if here is not previous else 0.0,
                }
            )
        # Where the likelihood has no maximum, steps gain nothing more and yet stay long.
        change = (trial.log_policy - previous.log_policy)[shares.any(axis=1)]
        runaway = l1 == 0 and (converged or len(rounds) >= MOST_ROUNDS) and largest(change) > 0.5
        choice = self.features.mdp.allowed.sum(axis=1, keepdims=True) > 1
        perfect = (favourite(here.chain.policy)[(shares > 0) & choice] == 1).all()
        return Descent(here, l1, solution, rounds, converged, bool(runaway or perfect))

    @property
    def _norm(self) -> L1:
        return L1(scale=self.problem.scope.sizes)

    def _solve(self, problem: Problem) -> Solution:
        if self.deadline.passed:
            raise SolverError("the fit reached the time limit with no verified answer")
        return problem.solve(self.solver, time_limit=self.deadline)


def _local_loss(logit: Logit, shares: Floats, l1: float, span: float, trust: float) -> LocalLoss:
    sizes, exposure = logit.features.sizes, logit.exposure(shares)
    slope = logit.gradient(shares, exposure)
    # A weight that the penalty holds at zero needs no curvature, which keeps the program small.
    free = (logit.weights != 0) | (np.abs(slope) >= l1 * sizes)
    free[np.argmax(np.abs(slope) / sizes)] = True
    columns, held = np.flatnonzero(free), np.flatnonzero(~free)
    advantages = logit.advantages(columns)
    curvature, vectors = np.linalg.eigh(logit.spread(advantages, exposure))
    if curvature[0] < -1e-9 * curvature[-1]:
        curvature, vectors = np.linalg.eigh(logit.spread(advantages, shares.sum(axis=1)))
    curvature = np.r_[curvature, np.full(len(held), curvature[-1])].clip(1e-12)
    vectors[np.abs(vectors) < 1e-10] = 0.0
    entries = np.r_[(vectors.T * sizes[columns]).ravel(), sizes[held]]
    widths = np.repeat([len(columns), 1], [len(columns), len(held)])
    at = np.r_[np.tile(columns, len(columns)), held]
    axes = csr((entries, at, np.r_[0, widths.cumsum()]))
    reach = np.minimum(span / np.sqrt(curvature), trust)
    return LocalLoss(logit.weights, logit.loss(shares), slope, axes, curvature, reach)

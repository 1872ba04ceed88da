"""Penalised maximum likelihood.

    minimise    loss(w) + λ Σᵢ sizeᵢ·|wᵢ|    subject to the side constraints

A round of Newton's method replaces the loss by a parabola, finds that model's lowest point, and
moves as far towards it as lowers the true objective. Where the penalty or a constraint matters,
finding that point is a linear program. Many weights under mere bounds descend by L-BFGS-B instead.
Either way a fit ends with a program, whose optimum the builder has checked, that shows that no step
gains anything.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from irl_opt.algorithms.fit.newton import Parabola, diagonal_parabola, newton_parabola
from irl_opt.algorithms.fit.quasi_newton import quasi_newton_round
from irl_opt.errors import SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.expressions import Expression
from irl_opt.language.loss import LocalLoss
from irl_opt.language.region import Region
from irl_opt.language.terms import L1
from irl_opt.logit.likelihood import (
    GeneralLogit,
    Logit,
    NoValuesError,
    favourite,
)
from irl_opt.logit.parameters import Layout, Parameters
from irl_opt.logit.route_logit import Routes
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import Floats, Mask, csr, largest
from irl_opt.problem import Problem
from irl_opt.runtime.call import current_call
from irl_opt.solving.solution import Solution

MOST_ROUNDS = 200
MANY_WEIGHTS = 100
"""With more, a program with the whole Hessian in it is slow."""
MOST_DENSE_WEIGHTS = 1000
MOST_DENSE_ENTRIES = 50_000_000
"""States × actions × weights. The whole Hessian takes a few dense arrays of that size."""
SETTLED = 1e-8
"""A gain in log-likelihood per decision that is not worth another round. Where the loss is above 1
it is a share of that, since a discount near 1 can make a loss whose rounding errors are larger."""
ROUGH = 0.01
"""The same for folds and resamples, in all and for each weight that is not zero. It is a step of a
seventh of a standard error, and that step is still taken."""
LEAST_PENALTIES = (0.01, 0.1, 1.0)
"""λ times the number of decisions, where the likelihood has no maximum: the first that settles."""
ZERO = 1e-7
"""Interior-point methods leave zeros about this large."""


@dataclass(frozen=True, eq=False)
class Descent:
    """Where a descent has got to."""

    logit: Logit
    l1: float
    objective: float
    rounds: tuple[dict[str, float], ...] = ()
    converged: bool = False
    separated: bool = False
    """Whether the likelihood was found to have no maximum."""
    last_step: Floats | None = None
    solution: Solution | None = None
    """Of the last round, if that was a program."""

    @property
    def stalled(self) -> bool:
        """Whether several rounds in a row found no better point, although they promised one."""
        return [row["step"] for row in self.rounds[-3:]] == [0, 0, 0]

    @property
    def ended(self) -> bool:
        """Whether more rounds are of no use."""
        return self.converged or self.stalled or len(self.rounds) >= MOST_ROUNDS


@dataclass(frozen=True, eq=False)
class Fitter:
    """What stays the same across the folds and resamples of one fit."""

    features: Features
    constraints: tuple[Constraint, ...]
    region: Region
    intercept: bool = False
    mistakes: bool = False
    """Whether each is estimated. Otherwise it keeps the value that it has at the start."""
    routes: Routes | None = None
    """Where the model for route choice applies. Counts then have rows only for its states."""

    def logit(self, parameters: Parameters) -> Logit:
        """The expert of these parameters, or a `NoValuesError`."""
        if self.routes:
            return self.routes.logit(parameters)
        return GeneralLogit.of(self.features, parameters)

    @property
    def layout(self) -> Layout:
        return Layout(len(self.features.names))

    @property
    def free(self) -> Mask:
        """The parameters that a descent moves."""
        return (
            self.layout.vector(
                weights=~self.region.fixed, intercept=self.intercept, mistakes=self.mistakes
            )
            > 0
        )

    @property
    def has_many_weights(self) -> bool:
        return len(self.features.names) > MANY_WEIGHTS

    @property
    def most_dense_weights(self) -> int:
        mdp = self.features.mdp
        entries = self.routes.allowed.size + mdp.n_states if self.routes else mdp.allowed.size
        return min(MOST_DENSE_WEIGHTS, MOST_DENSE_ENTRIES // entries)

    @property
    def hessian_fits(self) -> bool:
        return len(self.features.names) <= self.most_dense_weights

    def smallest_weights(self) -> Floats:
        """The smallest that the side constraints allow."""
        zeros = np.zeros(len(self.features.names))
        if (
            self.region.contains(weights := self.region.clip(zeros))
            and (self.region.lower <= self.region.upper).all()
        ):
            return weights
        # A flat loss, so that this program too is solved at the logit's own scale.
        flat = LocalLoss(zeros, 0.0, zeros, csr((0, len(zeros))), *np.zeros((2, 0)))
        sizes = self._program_sizes(self.features.sizes, weights)
        solution = self._solve(flat + L1(scale=sizes), self.features, sizes)
        return self.region.clip(solution.point.weights)

    def fit(
        self,
        counts: Floats,
        l1: float,
        start: Logit,
        *,
        rough: bool = False,
        slack: float = ROUGH,
        max_rounds: int = MOST_ROUNDS,
    ) -> Descent:
        """Descend from `start`. Where the likelihood has no maximum, λ = 0 is raised a little.

        A rough fit stops once a step gains less than `slack` in log-likelihood for each weight,
        which keeps it finite in any case.
        """
        total = float(counts.sum())
        run = _Run(self, counts / total, l1, slack / total if rough else 0.0, max_rounds)
        result = run.descend(run.at(start))
        if rough:
            return result
        for _ in range(3):
            if not run.runs_away(result) or not (leap := run.leap(result)):
                break
            result = leap
        # An expert who errs only by mistake has a likelihood that grows into a staircase.
        steps = start.mistake_rate and l1 == 0 and not result.converged and result.ended
        if not (steps or run.runs_away(result) or self.is_perfect(result.logit, counts)):
            return result
        for penalty in () if l1 else LEAST_PENALTIES:
            run = replace(run, l1=penalty / total)
            result = run.descend(run.at(start))
            if result.converged or not result.ended:
                break
        return replace(result, separated=True)

    def check(self, counts: Floats, descent: Descent, max_rounds: int) -> Descent:
        """The descent with a program as its last round, which leaves settled weights alone."""
        run = _Run(self, counts / counts.sum(), descent.l1, 0.0, max_rounds)
        here = replace(descent, rounds=descent.rounds[: max_rounds - 1])
        return replace(run.newton(here, checking=True), separated=descent.separated)

    def solve_parabola(self, loss: LocalLoss, l1: float, logit: Logit, units: Floats) -> Solution:
        """The program of one round."""
        objective = loss + l1 * L1(scale=self.penalised_sizes) if l1 else loss
        return self._solve(objective, logit.features, self._program_sizes(units, logit.weights))

    @property
    def penalised_sizes(self) -> Floats:
        """A fixed weight is a constant, and has no penalty."""
        return np.asarray(self.features.sizes * ~self.region.fixed)

    def is_perfect(self, logit: Logit, counts: Floats) -> bool:
        """Whether every decision took the one likeliest action."""
        choice = logit.allowed.sum(axis=1, keepdims=True) > 1
        return bool((favourite(logit.policy)[(counts > 0) & choice] == 1).all())

    def check_time(self) -> None:
        if current_call().deadline.passed:
            raise SolverError("the fit reached the time limit with no verified answer")

    def _program_sizes(self, units: Floats, weights: Floats) -> Floats:
        """A feature's size, unless most of that is a catastrophe which no choice comes near."""
        sizes = np.minimum(self.features.sizes, 1e3 * units)
        return np.asarray(sizes / np.maximum(1e-4 * np.abs(weights) * sizes, 1.0))

    def _solve(self, objective: Expression, features: Features, sizes: Floats) -> Solution:
        self.check_time()
        if (sizes != features.sizes).any():
            features = replace(features, _sizes=sizes)
        problem = Problem(features.mdp, features=features).subject_to(self.constraints)
        return problem.minimize(objective).solve()


@dataclass(frozen=True, eq=False)
class _Run:
    """Descents on one set of decisions, at one λ."""

    fitter: Fitter
    shares: Floats
    l1: float
    slack: float
    """For a rough fit, the gain for each weight that may be left."""
    max_rounds: int

    def at(self, logit: Logit) -> Descent:
        return Descent(logit, self.l1, logit.loss(self.shares) + self._penalty(logit.weights))

    def descend(self, here: Descent) -> Descent:
        fitter = self.fitter
        if not fitter.region.is_box:
            return self.newton(here)
        if not fitter.hessian_fits:
            return self._quasi_newton(here, self.max_rounds)
        unbounded = not np.isfinite([fitter.region.lower, fitter.region.upper]).any()
        if fitter.has_many_weights and (self.l1 or not unbounded):
            here = self._quasi_newton(here, min(self.max_rounds, MOST_ROUNDS // 4))
        return here if here.converged else self.newton(here)

    def newton(self, here: Descent, *, checking: bool = False) -> Descent:
        """Rounds until one promises no gain. While `checking`, each of them is a program."""
        # A step may reach `span` standard deviations of a decision, and `trust` in log odds.
        span, trust = 1e-3 if checking and here.converged else 1.0, 4.0
        diagonal = checking and self.fitter.region.is_box and self.fitter.has_many_weights
        diagonal = (diagonal and here.converged) or not self.fitter.hessian_fits
        here = replace(here, converged=False)
        while not here.converged and len(here.rounds) < self.max_rounds:
            self._announce(here)
            parabola = self._parabola(here.logit, trust, diagonal)
            solution, unproved = None, 0.0
            weights, value = parabola.lowest(trust)
            if checking or self.l1 or not self.fitter.region.contains(weights):
                loss = parabola.local_loss(span, trust)
                solution = self.fitter.solve_parabola(loss, self.l1, here.logit, parabola.units)
                weights, value = solution.point.weights, solution.objective
                weights = np.where(np.abs(weights) * solution.features.sizes < ZERO, 0.0, weights)
                weights = self.fitter.region.clip(weights)
                unproved = loss.coarseness
            promised = max(here.objective - value, 0.0)
            converged = promised + unproved <= self._tolerance(here, weights)
            if solution:
                unproved += (solution.certificate.gap or 0.0) * max(here.objective, 1.0)
            there, length = here, 0.0
            if not (checking and converged):
                there, length = self._line_search(here, parabola.parameters(weights), promised)
            moved = largest(parabola.axes @ (there.logit.weights - here.logit.weights))
            trust = max(trust, 3 * moved) if length == 1 else max(moved, 0.05)
            span = float(np.clip(np.sqrt(8 * promised), max(span / 100, 1e-3), 2.0))
            there = replace(there, converged=converged, solution=solution)
            here = self._after(here, there, promised + unproved, length)
            if here.stalled and not checking:
                break
        return here

    def runs_away(self, descent: Descent) -> bool:
        """Where the likelihood has no maximum, steps gain nothing more and yet stay long."""
        if self.l1 or not descent.ended or descent.last_step is None:
            return False
        after = descent.logit
        before = after.at_vector(after.parameters.vector - descent.last_step)
        possible = self.shares.any(axis=1, keepdims=True) & (before.log_policy > -35)
        return largest((after.log_policy - before.log_policy)[possible]) > 0.5

    def leap(self, descent: Descent) -> Descent | None:
        """A better fit far beyond steps that run away, if there is one.

        Newton's steps also crawl while a feature's rare huge values hide its ordinary ones.
        """
        assert descent.last_step is not None
        near = descent.logit.parameters
        far = near.layout.parameters(near.vector + 1000 * descent.last_step)
        weights = self.fitter.region.clip(far.weights)
        parameters = replace(far, weights=weights, mistake_log_odds=near.mistake_log_odds)
        if not self.fitter.region.contains(weights):
            return None
        try:
            beyond = self.at(descent.logit.at(parameters))
        except NoValuesError:
            return None
        if beyond.objective > descent.objective + 1e-3:
            return None
        beyond = self.descend(replace(beyond, rounds=descent.rounds))
        gain = descent.objective - beyond.objective
        return beyond if beyond.converged and gain > 100 * self._settled(descent) else None

    def _quasi_newton(self, here: Descent, max_rounds: int) -> Descent:
        fitter = self.fitter
        while not here.converged and len(here.rounds) < max_rounds:
            self._announce(here)
            # Weights that move together gain more than the sum of what each gains alone.
            tolerance = self._tolerance(here, here.logit.weights) / 10
            logit, gain = quasi_newton_round(
                here.logit,
                self.shares,
                self.l1 * fitter.penalised_sizes,
                fitter.free,
                fitter.region,
                tolerance,
            )
            here = self._after(here, replace(self.at(logit), converged=gain <= tolerance), gain, 1)
        return here

    def _parabola(self, logit: Logit, trust: float, diagonal: bool) -> Parabola:
        fitter, weights = self.fitter, logit.weights
        may_hold = self.l1 or np.isfinite([fitter.region.lower, fitter.region.upper]).any()
        # Otherwise the parabola finds its slope from the scores, which saves a solve.
        slope = logit.gradient(self.shares) if diagonal or may_hold else np.zeros(len(fitter.free))
        slope[logit.layout.weights] *= ~fitter.region.fixed
        # A weight that the penalty or a bound holds needs no curvature, which keeps programs small.
        cost = self.l1 * fitter.penalised_sizes
        rising = slope[logit.layout.weights] + np.where(weights < 0, -cost, cost)
        falling = np.where(weights > 0, -cost, cost) - slope[logit.layout.weights]
        held = (weights == 0) & (rising > 0) & (falling > 0)
        if fitter.region.is_box:
            held |= (weights <= fitter.region.lower) & (rising > 0)
            held |= (weights >= fitter.region.upper) & (falling > 0)
        held &= ~fitter.region.fixed
        moving = fitter.free & ~(logit.layout.vector(weights=held) > 0)
        if diagonal:
            return diagonal_parabola(logit, self.shares, slope, moving)
        return newton_parabola(logit, self.shares, slope, moving, held, trust)

    def _line_search(self, here: Descent, target: Floats, promised: float) -> tuple[Descent, float]:
        settled, free = self._settled(here), self.fitter.free
        back = here.logit.parameters.vector[free] - target[free]
        for length in 0.4 ** np.arange(12 if promised > settled else 1):
            parameters = target.copy()
            parameters[free] += (1 - length) * back
            try:
                trial = self.at(here.logit.at_vector(parameters))
            except NoValuesError:
                continue
            if trial.objective <= here.objective - 0.1 * length * promised + settled / 10:
                return trial, float(length)
        return here, 0.0

    def _after(self, here: Descent, there: Descent, possible_gain: float, length: float) -> Descent:
        """`there`, with the round that led to it from `here` on record."""
        row = {
            "round": len(here.rounds) + 1,
            "objective": there.objective,
            "log_likelihood": -there.logit.loss(self.shares),
            "possible_gain": possible_gain,
            "step": length,
        }
        free, step = self.fitter.free, np.zeros(here.logit.layout.size)
        step[free] = there.logit.parameters.vector[free] - here.logit.parameters.vector[free]
        return replace(there, rounds=(*here.rounds, row), last_step=step)

    def _announce(self, here: Descent) -> None:
        self.fitter.check_time()
        current_call().report(f"round {len(here.rounds) + 1}")

    def _penalty(self, weights: Floats) -> float:
        return self.l1 * float(self.fitter.penalised_sizes @ np.abs(weights))

    def _settled(self, here: Descent) -> float:
        return SETTLED * max(here.objective, 1.0)

    def _tolerance(self, here: Descent, weights: Floats) -> float:
        return max(self._settled(here), self.slack * int(np.count_nonzero(weights)))

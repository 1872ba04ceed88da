"""Penalised maximum likelihood for the logit model.

    minimise    loss(w) + λ Σᵢ sizeᵢ·|wᵢ|    subject to the side constraints

This states that problem for the optimiser, and deals with separation: data for which the
likelihood has no maximum, because ever larger weights explain some choices ever better.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irl_opt.algorithms.fit.directions import Directions
from irl_opt.algorithms.fit.optimiser.newton import proximal_newton
from irl_opt.algorithms.fit.optimiser.objective import Objective, Search, negligible
from irl_opt.algorithms.fit.optimiser.quasi_newton import quasi_newton
from irl_opt.algorithms.fit.programs import last_program, with_auxiliary_variables
from irl_opt.language.constraint import Constraint
from irl_opt.language.region import Region
from irl_opt.logit.joint import JointLoss
from irl_opt.logit.likelihood import GeneralLogit, Logit, likeliest
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.moves import Moves, probabilities_of
from irl_opt.logit.parameters import Layout, Parameters
from irl_opt.logit.route_logit import Routes
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import EPSILON, Floats, Mask, csr, largest, selector
from irl_opt.numerics.tolerances import IMPOSSIBLE_TOL, OBJECTIVE_TOL
from irl_opt.solving.solution import Solution

MOST_ROUNDS = 200
MANY_WEIGHTS = 100
"""With more, quadratic programs with the whole Hessian are slower than L-BFGS-B."""
MOST_DENSE_WEIGHTS = 1000
MOST_DENSE_ENTRIES = 50_000_000
"""States × actions × weights. The whole Hessian takes a few dense arrays of that size."""
ROUGH = 0.01
"""The log-likelihood that a fold or a resample may leave ungained, for each parameter that is not
zero. That is a step of a seventh of a standard error, and the step is still taken."""
CLEAR = 5.0
"""A gain in total log-likelihood that is clear. A useless parameter gains it once in 600 logs."""
SEPARATION_PENALTY = 0.01
"""λ times the number of decisions, where the likelihood has no maximum."""


@dataclass(frozen=True, eq=False)
class Descent:
    """The result of one minimisation."""

    search: Search[LogitLoss]
    l1: float
    objective: float
    separated: bool = False
    """Whether the likelihood was found to have no maximum."""

    @property
    def logit(self) -> Logit:
        return self.search.loss.logit

    @property
    def converged(self) -> bool:
        return self.search.converged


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
    moves: Moves | None = None
    """Where the transitions are estimated too. Otherwise they stay as they are at the start."""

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
        others = {"intercept": self.intercept, "mistakes": self.mistakes}
        return self.layout.vector(weights=~self.region.fixed, **others) > 0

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

        A rough fit stops once a step gains less than `slack` in log-likelihood for each parameter,
        which keeps it finite in any case.
        """
        total = float(counts.sum())
        first = Search(LogitLoss.of(start, counts / total))
        if self.moves:
            near = start
            if probabilities_of(start) is self.moves.evidence.probabilities:
                # A fit at the observed frequencies comes close, in far cheaper rounds. It
                # would take the errors of those frequencies for mistakes, so their rate stays.
                fixed = replace(self, moves=None, mistakes=False)
                near = fixed.fit(counts, l1, start, rough=True, max_rounds=max_rounds).logit
            first = Search(JointLoss.around(self.moves, near, counts, slack * rough))
        objective = self._objective(l1, slack / total * rough)
        search, separated = self._minimise(objective, first, max_rounds), False
        if not rough and not l1:
            while _diverges(search) and (better := self._leap(objective, search, max_rounds)):
                search = better
            separated = _diverges(search) or self._has_diverged(start, search)
            # Larger weights can also gain for ever, as uncertain transitions bend to suit them.
            separated |= bool(self.moves) and has_ended(search) and not search.converged
            separated = separated or self._is_held_by_traces(first, search, total)
        separated |= not rough and self.is_perfect(search.loss.logit, counts)
        if separated and not l1:
            objective = self._objective(l1 := SEPARATION_PENALTY / total)
            search = self._minimise(objective, first, max_rounds)
        return Descent(search, l1, objective.value(search.loss), separated)

    def at(self, counts: Floats, l1: float, logit: Logit) -> Descent:
        """This expert as it stands, taken as a minimum."""
        descent = self.fit(counts, l1, logit, rough=True, slack=0.0, max_rounds=0)
        return replace(descent, search=replace(descent.search, converged=True))

    def check(self, descent: Descent, max_rounds: int) -> tuple[Descent, Solution]:
        """Solve the last linear program. While it shows a gain, the descent goes on."""
        objective, search = self._objective(descent.l1), descent.search
        diagonal = not self.hessian_fits or (self.has_many_weights and self.region.is_box)
        while True:
            loss, value = search.loss, objective.value(search.loss)
            solution, gain = last_program(loss, objective, self.constraints, diagonal=diagonal)
            if not search.converged or gain <= negligible(value):
                break
            search = self._minimise(objective, replace(search, converged=False), max_rounds)
            if objective.value(search.loss) >= value:
                search = replace(search, converged=False)
        gain += (solution.certificate.gap or 0.0) * max(value, 1.0)
        last = search.rounds[-1]._replace(possible_gain=gain)
        search = replace(search, rounds=(*search.rounds[:-1], last))
        return replace(descent, search=search, objective=value), solution

    def is_perfect(self, logit: Logit, counts: Floats) -> bool:
        """Whether every decision took the one likeliest action."""
        choice = logit.allowed.sum(axis=1, keepdims=True) > 1
        return bool((likeliest(logit.policy)[(counts > 0) & choice] == 1).all())

    def _objective(self, l1: float, slack: float = 0.0) -> Objective:
        # A fixed weight is a constant, and has no penalty.
        penalty = l1 * self.layout.vector(weights=self.features.sizes) * self.free
        return Objective(penalty, self.free, self._parameter_region, slack)

    @cached_property
    def _parameter_region(self) -> Region:
        """The side constraints over all parameters, followed by any auxiliary variables."""
        layout, region, k = self.layout, self.region, self.layout.n_weights
        # An estimated rate stays just inside (0, 1), so that its log odds are finite.
        least_rate = OBJECTIVE_TOL / 10
        lower = layout.vector(-np.inf, weights=region.lower, mistakes=least_rate * self.mistakes)
        upper = layout.vector(np.inf, weights=region.upper, mistakes=-np.log(least_rate))
        if not region.complete:
            region = with_auxiliary_variables(self.features, self.constraints)
        lower, upper = np.r_[lower, region.lower[k:]], np.r_[upper, region.upper[k:]]
        rows = region.rows @ selector(np.r_[layout.weights, layout.size : len(lower)], len(lower))
        return replace(region, lower=lower, upper=upper, rows=csr(rows))

    def _minimise(
        self, objective: Objective, search: Search[LogitLoss], max_rounds: int
    ) -> Search[LogitLoss]:
        # With no penalty and no bound, a Newton step is a linear system, which stays quick.
        programs = (
            objective.penalty.any() or np.isfinite([self.region.lower, self.region.upper]).any()
        )
        if self.region.is_box and (not self.hessian_fits or (self.has_many_weights and programs)):
            return quasi_newton(objective, search, max_rounds)
        return proximal_newton(objective, search, max_rounds)

    def _has_diverged(self, start: Logit, search: Search[LogitLoss]) -> bool:
        """Whether it went so far that some direction changes only actions that it made impossible.

        Long steps can get there without a last step that `_diverges`.
        """
        logit, shares = search.loss.logit, search.loss.shares
        seen = shares.any(axis=1, keepdims=True)
        possible = seen & (
            (logit.policy > IMPOSSIBLE_TOL) | (shares * logit.deliberate > IMPOSSIBLE_TOL)
        )
        at_start = possible | seen & (start.policy > IMPOSSIBLE_TOL)
        if not has_ended(search) or (possible == at_start).all():
            return False
        if not (search.converged and self.hessian_fits):
            return not search.converged
        columns = np.flatnonzero(replace(self, mistakes=False).free)
        advantages = logit.advantages(columns)
        now, before = (
            Directions.of(logit, columns, advantages, self.region, pairs).flat.shape[1]
            for pairs in (possible, at_start)
        )
        return bool(now > before)

    def _is_held_by_traces(
        self, first: Search[LogitLoss], last: Search[LogitLoss], total: float
    ) -> bool:
        """Whether the slight penalty for separation halves the largest weight, and fits as well.

        A weight that explains some choices perfectly may still have a finite maximum, through an
        effect of 1e-5 on distant choices. Its size then means as little as if there were none.
        """
        objective = self._objective(SEPARATION_PENALTY / total, ROUGH / total)
        huge, logit = largest(objective.penalty * last.loss.point), last.loss.logit
        sure = (
            logit.allowed
            & (logit.policy < IMPOSSIBLE_TOL)
            & last.loss.shares.any(axis=1, keepdims=True)
        )
        if huge * total < 1 or not (last.converged and (self.moves or sure.any())):
            return False
        shrunk = self._minimise(objective, first, MOST_ROUNDS).loss
        # Chance alone gains half a unit of log-likelihood for each weight.
        as_well = (shrunk.value - last.loss.value) * total < min(self.free.sum() / 2, CLEAR)
        return bool(as_well) and largest(objective.penalty * shrunk.point) < huge / 2

    def _leap(
        self, objective: Objective, search: Search[LogitLoss], max_rounds: int
    ) -> Search[LogitLoss] | None:
        """A clearly better minimum far along the last step, if there is one.

        A feature with a few huge values, such as the cost of a disaster, looks like separation.
        Each Newton step only makes the disaster a little less likely, and its curvature hides what
        the feature's ordinary values would gain.
        """
        assert search.previous is not None
        here, value = search.loss, objective.value(search.loss)
        step = here.point - search.previous.point
        step[self.layout.mistakes] = 0.0
        point = (here.point + 1000 * step).clip(*objective.bounds)
        far = here.at(point) if self.region.contains(point[self.layout.weights]) else None
        if far is None or objective.value(far) > value + 1e-3:
            return None
        beyond = self._minimise(objective, Search(far, search.rounds), max_rounds)
        gain = value - objective.value(beyond.loss)
        return beyond if beyond.converged and gain > 100 * negligible(value) else None


def has_ended(search: Search[LogitLoss]) -> bool:
    """Whether more rounds are of no use."""
    return search.converged or search.stalled or len(search.rounds) >= MOST_ROUNDS


def _diverges(search: Search[LogitLoss]) -> bool:
    """Whether steps gain nothing more, and yet still change some log probability much."""
    if not has_ended(search) or search.previous is None:
        return False
    before, after = search.previous.logit.log_policy, search.loss.logit.log_policy
    visible = search.loss.shares.any(axis=1, keepdims=True) & (before > np.log(EPSILON))
    return largest((after - before)[visible]) > 0.5

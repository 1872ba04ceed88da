"""The linear program of `improve`, and three ways to its optimum, the cheapest first.

It maximises the gain under the estimated reward over occupancies, subject to a guarantee.
Each way keeps to the policies that leave the held pairs as the baseline has them.

1. The best policy for that reward is often safe already, and then it is the answer.
2. Occupancies are mixtures of those of deterministic policies. So a small program mixes the
   policies found so far, its duals are a reward, and planning for that reward gives the next policy
   or proves that none helps: Dantzig and Wolfe's column generation.
3. A solver takes the whole program.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from irl_opt.algorithms.decisions.guarantees import Guarantee, Scale
from irl_opt.algorithms.decisions.held import ENOUGH_MOVES, Held
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.occupancy import Occupancy, Total
from irl_opt.language.variables import Variable
from irl_opt.model.expectations import chain_with, expectations, occupancy_of
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import optimal_policy, within_reach
from irl_opt.numerics.arrays import Floats, Mask, csr, row_scales
from irl_opt.numerics.tolerances import FEASIBILITY_TOL, PROBABILITY_TOL, TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.call import announce, current_call, is_auto
from irl_opt.solving.solution import Solution

LARGE_EFFECT = 100
"""Of one action on a feature, in the units in which that feature's change is measured."""
SMALL_MODEL = 5000
"""With fewer transitions, the whole program is solved sooner than a few rounds of columns."""
MOST_COLUMNS = 100
MOST_FEATURES = 50
"""With more, the optimum may mix so many policies that generating them is slow."""


@dataclass(frozen=True, eq=False)
class Answer:
    """A policy that has passed the guarantee's check."""

    policy: Floats
    change: Floats
    """In the expectations of the guarantee's features."""
    improved: bool
    gap: float
    """From its gain to a bound on the best safe gain, as a share of the reward that it collects."""
    solution: Solution | None = None
    """Of the whole program, if a solver was given that."""


class SafeProgram:
    """The program for one guarantee."""

    def __init__(self, guarantee: Guarantee, held: Held, limits: list[Constraint]) -> None:
        features, baseline = guarantee.features, held.baseline
        self.guarantee, self.held, self.baseline, self.limits = guarantee, held, baseline, limits
        reward = features.reward(guarantee.weights)
        self._unguarded = optimal_policy(baseline.mdp, reward, [baseline])[0]
        self._optimal = held.best(reward, baseline) if held.pairs.any() else self._unguarded
        self.scale = Scale.of(features, baseline, *{self._unguarded, self._optimal})
        self._base = expectations(features, baseline)
        self._size = float(np.abs(guarantee.weights) @ self.scale.collected) or 1.0

    @property
    def possible_gain(self) -> float:
        """That of the best policy, with no guarantee or limit."""
        gain = float(self.guarantee.weights @ self._change(self._unguarded))
        return gain if gain > TOLERANCE * self._size else 0.0

    def problem(self, barred: Mask | None = None) -> Problem:
        """The whole program, in which the policy may not use the `barred` pairs."""
        totals, change = self._totals, Variable("change in each feature", len(self._base))
        if barred is not None:
            totals = replace(totals, matrix=csr(totals.matrix * ~barred))
        difference = totals - self._base
        problem = Problem(self.baseline.mdp).maximize(self.guarantee.weights @ difference)
        return problem.subject_to(
            difference * (1 / self.scale.units) == change,
            self.guarantee.constraints(change, self.scale),
            self.held.constraints(),
            self.limits,
            None if barred is None else totals.occupancy[np.flatnonzero(barred)] <= 0,
        )

    def best(self, n_features: int) -> Answer:
        """The checked optimum. `n_features` is the number that the user gave."""
        if is_auto(current_call().solver) and not self.limits:
            with suppress(SolverError):
                return self._checked(self._optimal, 0.0)
            if self.baseline.mdp.matrix.nnz >= SMALL_MODEL and n_features <= MOST_FEATURES:
                # Without discounting, a reward from the duals may have no best policy.
                with suppress(InputError, SolverError):
                    return self._by_columns()
        announce("solving for a safe policy")
        try:
            return self._by_solver(None)
        except SolverError:
            # If one action brings a crash with a chance of 1e-9 and another makes it certain,
            # solvers round the first to 0, and their policy fails the check. Rule the second out.
            effects = row_scales(csr(self._totals.matrix.T), 1 / self.scale.units)
            barred = (effects > LARGE_EFFECT) & (self.baseline.policy.ravel() == 0)
            if current_call().deadline.passed or not barred.any():
                raise
            return self._by_solver(barred)

    def _by_columns(self) -> Answer:
        features, mdp, units = self.guarantee.features, self.baseline.mdp, self.scale.units
        chain, change = self._optimal, Variable("change in each feature", len(units))
        master = Problem(mdp).maximize(self.guarantee.weights * units / self._size @ change)
        columns, occupancies, bound = [self._change(chain)], [], np.inf
        rows = np.zeros(1, int)
        for done in range(MOST_COLUMNS):
            announce("mixing policies into a safe one", done)
            occupancies.append(csr(occupancy_of(chain)))
            # What the shares leave of 1 goes to the baseline, which changes nothing.
            shares = Variable("share of each policy", len(columns))
            link = change == np.transpose(columns / units) @ shares
            while (
                True
            ):  # A set of rewards has far more rows than ever bind, so they come as needed.
                safe = self.guarantee.constraints(change, self.scale, rows)
                found = master.subject_to(safe, link, shares >= 0, shares.sum() <= 1).solve()
                wanted = self.guarantee.wanted_rows(safe, found, self.scale)
                if np.isin(wanted, rows).all():
                    break
                rows = np.union1d(rows, wanted)
            assert found.duals is not None
            prices = np.atleast_1d(found.duals[link]) / units
            chain = self.held.best(within_reach(self.held.model, features.reward(prices)), chain)
            columns.append(self._change(chain))
            bound = min(bound, max(float(prices @ columns[-1]), 0.0))
            # Rounding can keep the bound from closing. Planning then gives a policy a second time.
            repeated = any(np.array_equal(columns[-1], known) for known in columns[:-1])
            if (gap := bound - found.objective) <= (TOLERANCE if repeated else FEASIBILITY_TOL):
                mix = np.atleast_1d(found.value(shares)).clip(0)
                occupancy = occupancy_of(self.baseline) * max(1 - mix.sum(), 0.0)
                occupancy += sum(x * share for x, share in zip(occupancies, mix, strict=True))
                return self._checked(chain_with(mdp, occupancy, TOLERANCE), max(gap, 0.0))
            if repeated:
                break
        raise SolverError("mixing policies did not reach the optimum")

    def _by_solver(self, barred: Mask | None) -> Answer:
        solution = _solve_within(self.problem(barred), self.limits, self.held)
        chain = Chain(self.baseline.mdp, self._totals.occupancy.policy(solution))
        return self._checked(chain, solution.certificate.gap or 0.0, solution)

    def _checked(self, chain: Chain, gap: float, solution: Solution | None = None) -> Answer:
        """The policy if it gains and is safe, the baseline if it gains nothing, or an error."""
        policy, baseline = _completed(chain, self.held), self.baseline
        same = np.array_equal(policy, chain.policy)
        change = self._change(chain if same else Chain(baseline.mdp, policy))
        gains = self.guarantee.weights @ change > TOLERANCE * self._size
        if not gains and (solution is None or _meets(baseline, self.limits, solution)):
            return Answer(baseline.policy.copy(), np.zeros(len(change)), False, gap, solution)
        if fault := self.guarantee.fault(change, self.scale):
            raise SolverError(f"the solver's policy failed the check: {fault}; try another solver")
        return Answer(policy, change, True, gap, solution)

    def _change(self, chain: Chain) -> Floats:
        return np.asarray(expectations(self.guarantee.features, chain) - self._base)

    @cached_property
    def _totals(self) -> Total:
        return cast(Total, Occupancy(self.baseline.mdp).expectations(self.guarantee.features))


def _solve_within(problem: Problem, limits: list[Constraint], held: Held) -> Solution:
    """The baseline meets all else, so only the user's `limits` can make the program infeasible."""
    try:
        return problem.solve()
    except InfeasibleError as error:
        # A conflict names one entry of a vector as the constraint, followed by "[entry]".
        named = [
            text
            for text in map(str, limits)
            if any(item == text or item.startswith(f"{text} [") for item in error.conflict)
        ]
        why = f". Pairs with fewer than {ENOUGH_MOVES} observed moves are held to the baseline"
        raise InfeasibleError(
            f"no policy that is safely as good as the baseline meets {'; '.join(named)}; loosen "
            f"that, or take a baseline that meets it{why if held.pairs.any() else ''}",
            error.conflict,
        ) from None


def _completed(chain: Chain, held: Held) -> Floats:
    """The policy without rounding, and with the baseline's actions where it never goes."""
    baseline, mdp, policy = held.baseline, chain.mdp, chain.policy
    if mdp.criterion.always_has_values:  # Otherwise a tiny probability may be the only way on.
        policy = np.where(policy < PROBABILITY_TOL, 0.0, policy)
        policy /= policy.sum(axis=1, keepdims=True).clip(PROBABILITY_TOL)
    policy = held.nearest(policy)
    unreached = mdp.criterion.replaceable(Chain(mdp, policy).matrix, baseline.matrix, mdp.start)
    return np.where(unreached[:, None], baseline.policy, policy)


def _meets(baseline: Chain, limits: list[Constraint], solution: Solution) -> bool:
    """Whether the limits hold with the baseline's occupancy in place of the solution's."""
    mdp, variables = baseline.mdp, dict(solution.point.variables or {})
    variables[mdp] = occupancy_of(baseline)[mdp.allowed], variables[mdp][1]
    point = replace(solution.point, variables=variables)
    return not any(limit.violation(point) for limit in limits)

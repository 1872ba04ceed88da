"""A policy that is safely better than a baseline, by one linear program over occupancies.

With d = μ − μ_baseline the change in feature expectations, a reward w gains d·w. The rewards that
explain an expert are Gw + h ≥ 0, and by Farkas's lemma none of them loses exactly when

    d = Gᵀy    and    h·y ≤ 0        for some y ≥ 0.

A fit has no such set. There the mean gain over the worst 5% of its draws must not be negative
(Brown, Niekum and Petrik, "Bayesian Robust Optimization for Imitation Learning", 2020).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import (
    Estimated,
    baseline_policy,
    changed_features,
    todays_features,
)
from irl_opt.algorithms.fit.fit import Fit
from irl_opt.algorithms.recover.consistent import Polytope
from irl_opt.algorithms.recover.result import Recovery
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import Constraint, ConstraintsLike, as_constraints
from irl_opt.language.expressions import Expression
from irl_opt.language.occupancy import Occupancy, Total
from irl_opt.language.sources import TOLERANCE
from irl_opt.language.terms import Box, OnDeviations
from irl_opt.language.variables import Variable, Weights
from irl_opt.lp.registry import SolverLike
from irl_opt.model.expectations import by_name, expectations, occupancy_of
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import plan
from irl_opt.model.policy import as_policy
from irl_opt.model.reachability import hops_from, hops_to
from irl_opt.numerics.arrays import Floats, Mask, csr, largest, row_scales
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import Deadline, TimeLimit
from irl_opt.runtime.progress import Progress, Step, as_progress
from irl_opt.runtime.results import Result
from irl_opt.solving.solution import Solution
from irl_opt.types import FeaturesLike, PolicyLike
from irl_opt.verify.safety import FARTHEST, unexplained_change, worst_mean

RISK = 0.05
"""The share of a fit's draws whose mean gain must not be negative."""
DRASTIC = 100
"""In the units of a feature's change."""
STRAY = 1e-8
"""A smaller probability is what an interior-point solver leaves of zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Result):
    """A policy whose guarantee has been checked. Gains are in the reward's units, from the start.

    Attributes
    ----------
    mdp : MDP
        The model of the policy.
    policy, baseline : numpy.ndarray
        S×A probabilities. A safe policy may have to draw lots in a few states.
    improved : bool
        False where nothing is safely better. The policy is then the baseline.
    gain : float
        Over the baseline: under the recovered weights, or the mean over a fit's draws.
    worst_gain : float
        The least under the rewards that explain the expert, at the recovered scale and within
        `r_max`. For a fit, the mean of the worst 5% of the draws.
    possible_gain : float
        What the best policy for the same weights would gain, with no guarantee or constraint.
    weights : pandas.Series
        Those of `gain`.
    changes : pandas.Series
        By feature, the policy's expectation less the baseline's.
    guarantee : {"every reward", "draws"}
        What the policy is safe under.
    caveat : str
        What the guarantee leaves out, or "".
    solution : Solution
        Of the linear program.
    """

    mdp: MDP
    policy: Floats
    baseline: Floats
    improved: bool
    gain: float
    worst_gain: float
    possible_gain: float
    weights: pd.Series[float]
    changes: pd.Series[float]
    guarantee: Literal["every reward", "draws"]
    caveat: str
    solution: Solution

    @property
    def problem(self) -> Problem:
        """The linear program, to inspect, export or solve with another backend."""
        problem: Problem = self.solution.problem
        return problem

    def to_frame(self) -> pd.DataFrame:
        """Give the policy as a table.

        Returns
        -------
        pandas.DataFrame
            With the columns ``state,action,probability``, which `read_policy` reads.
        """
        used = np.flatnonzero(self.policy)
        return self.mdp.pair_frame(used).assign(probability=self.policy.flat[used])

    def __repr__(self) -> str:
        if not self.improved:
            return "Improvement(nothing is safely better than the baseline)"
        return f"Improvement(gain={self.gain:.6g}, worst_gain={self.worst_gain:.6g})"


@as_call
def improve(
    result: Estimated,
    mdp: MDP | None = None,
    *,
    baseline: PolicyLike | Estimated,
    features: FeaturesLike | Features | None = None,
    subject_to: ConstraintsLike = (),
    draws: int = 400,
    seed: int = 0,
    solver: SolverLike = "auto",
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Improvement:
    """Find the best policy that is no worse than a baseline, whichever reward is the true one.

    For `recover` that holds under every reward that explains the expert. For `fit` it holds on
    average over the worst 5% of the draws. Values count from the model's start.

    Parameters
    ----------
    result : Recovery or Fit
        From `recover` or `fit`.
    mdp : MDP, optional
        The changed model. Its states and actions are matched to today's by label.
    baseline : PolicyLike, Recovery or Fit
        The policy to beat in that model. An array follows that model's order. A result stands for
        its expert's policy of today, matched by label.
    features : FeaturesLike, optional
        All the features in that model. By default today's values.
    subject_to : Constraint or list of them, optional
        Limits on the policy, in terms of ``Occupancy(mdp)``. For `recover`, constraints on the
        weights also narrow the rewards that count.
    draws : int, optional
        How many of a fit's draws to use.
    seed : int, optional
        For those draws.
    solver : str or Backend, optional
        As in `Problem.solve`.
    time_limit : float, optional
        Seconds for the whole call.
    progress : callable, optional
        Is called with a `Step` before each stage.

    Returns
    -------
    Improvement
        Where nothing is safely better, its `improved` is false and its policy is the baseline.

    Raises
    ------
    InputError
        If the baseline or the features do not fit the model.
    InfeasibleError
        If no safe policy meets `subject_to`.
    SolverError
        If no answer passed the checks in time.
    """
    progress, deadline = as_progress(progress), Deadline.after(time_limit)
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    new = changed_features(todays_features(result, "improve"), mdp, features, "improve").centred
    model = new.mdp
    before = Chain(model, baseline_policy(result, baseline, model))
    on_policy, on_weights = _sorted(as_constraints(subject_to), model)
    risk: _EveryReward | _Draws
    if isinstance(result, Fit):
        if on_weights:
            raise InputError(f"{on_weights[0]} is about the weights, so give it to fit")
        found = result.draws(draws, seed=seed, time_limit=deadline, progress=progress)
        caveats = [found.caveat] if found.caveat else []
        if result.intercept and model.terminal.any():
            caveats.append(
                f"gains leave out the fitted intercept, {result.intercept:.3g} for each step; if "
                "an episode's length matters to you, make it a feature"
            )
        risk = _Draws(found.weights.to_numpy(), "; ".join(caveats))
    else:
        risk = _EveryReward(result, on_weights)

    progress(Step("solving for a safe policy"))
    boldest = Chain(model, as_policy(model, plan(model, new.reward(risk.weights)).policy))
    task = _Task(new, before, boldest, on_policy, risk, solver, deadline)
    try:
        return task.solve(np.zeros(model.allowed.size, bool))
    except SolverError:
        if deadline.passed or not task.drastic.any():
            raise
        return task.solve(task.drastic)


@dataclass(frozen=True, eq=False)
class _Task:
    """The linear program of `improve`, and what is made of its answer."""

    features: Features
    baseline: Chain
    boldest: Chain
    """The best policy for the weights, with no guarantee."""
    limits: list[Constraint]
    risk: _EveryReward | _Draws
    solver: SolverLike
    deadline: Deadline

    @cached_property
    def _scale(self) -> _Scale:
        return _Scale.of(self.features, self.baseline, self.boldest)

    @cached_property
    def _totals(self) -> Total:
        totals = Occupancy(self.features.mdp).expectations(self.features)
        assert isinstance(totals, Total)
        return totals

    @cached_property
    def drastic(self) -> Mask:
        """The pairs, unused by the baseline, that make certain what is otherwise a rare event.

        Beside them solvers lose sight of the rare event, so a second try rules them out.
        """
        sizes = row_scales(csr(self._totals.matrix.T), 1 / self._scale.units)
        return np.asarray((sizes > DRASTIC) & (self.baseline.policy.ravel() == 0))

    def solve(self, barred: Mask) -> Improvement:
        features, risk, scale, before = self.features, self.risk, self._scale, self.baseline
        mdp, occupancy, base = features.mdp, self._totals.occupancy, expectations(features, before)
        totals = replace(self._totals, matrix=csr(self._totals.matrix * ~barred))
        change = Variable("change in each feature", len(base))
        problem = Problem(mdp).maximize(risk.weights @ (totals - base))
        problem = problem.subject_to(
            (totals - base) * (1 / scale.units) == change,
            risk.constraints(change, scale.units),
            self.limits,
            occupancy[np.flatnonzero(barred)] <= 0 if barred.any() else None,
        )
        solution = _solve(problem, self.limits, self.solver, self.deadline)

        policy = _completed(mdp, occupancy.policy(solution), before)
        difference = expectations(features, Chain(mdp, policy)) - base
        noise = TOLERANCE * float(np.abs(risk.weights) @ scale.collected)
        if risk.weights @ difference <= noise and _meets(solution, before, self.limits):
            policy, difference = before.policy, np.zeros(len(base))
        worst = risk.checked(difference, scale, self.deadline) if difference.any() else 0.0
        # What the check allows for rounding is no loss.
        if -scale.tolerance * (np.abs(risk.weights) @ scale.units) <= worst <= 0:
            worst = 0.0
        possible = float(risk.weights @ (expectations(features, self.boldest) - base))
        return Improvement(
            mdp=mdp,
            policy=policy.copy(),
            baseline=before.policy,
            improved=policy is not before.policy,
            gain=float(risk.weights @ difference) + 0.0,
            worst_gain=worst,
            possible_gain=possible if possible > noise else 0.0,
            weights=by_name(features, risk.weights.copy(), "weight"),
            changes=by_name(features, difference, "change"),
            guarantee="draws" if isinstance(risk, _Draws) else "every reward",
            caveat=risk.caveat,
            solution=solution,
        )


def _sorted(constraints: list[Constraint], mdp: MDP) -> tuple[list[Constraint], list[Constraint]]:
    """Those on the policy, and those on the weights."""
    on_policy, on_weights = list[Constraint](), list[Constraint]()
    for constraint in constraints:
        leaves = list(constraint.leaves())
        models = {leaf.mdp for leaf in leaves if isinstance(leaf, Occupancy)}
        weighs = any(leaf.uses_weights or isinstance(leaf, OnDeviations) for leaf in leaves)
        if models - {mdp}:
            raise InputError(
                f"{constraint} is about another MDP than the one that improve plans in"
            )
        if models and weighs:
            raise InputError(f"{constraint} is about both the policy and the weights; split it")
        (on_weights if weighs else on_policy).append(constraint)
    return on_policy, on_weights


def _solve(
    problem: Problem, on_policy: list[Constraint], solver: SolverLike, deadline: Deadline
) -> Solution:
    try:
        return problem.solve(solver, time_limit=deadline)
    except InfeasibleError as error:
        named = [text for text in error.conflict if text in map(str, on_policy)]
        raise InfeasibleError(
            f"no policy that is safely as good as the baseline meets {'; '.join(named)}; loosen "
            "that, or take a baseline that meets it",
            error.conflict,
        ) from None


def _completed(mdp: MDP, policy: Floats, baseline: Chain) -> Floats:
    """The policy without strays, and with the baseline's actions where it never comes."""
    if mdp.gamma < 1:
        policy = np.where(policy < STRAY, 0.0, policy)
        policy /= policy.sum(axis=1, keepdims=True).clip(STRAY)
    chain = Chain(mdp, policy)
    if mdp.discount == "average":
        # The baseline must not make a second recurrent class.
        visited = chain.visits() > 0
        unchanged = ~visited & np.isfinite(hops_to(baseline.matrix, visited))
    else:
        unchanged = np.isinf(hops_from(chain.matrix, mdp.start > 0))
    return np.where(unchanged[:, None], baseline.policy, policy)


def _meets(solution: Solution, baseline: Chain, constraints: list[Constraint]) -> bool:
    """Whether the baseline meets the constraints on the policy."""
    mdp, variables = baseline.mdp, dict(solution.point.variables or {})
    variables[mdp] = occupancy_of(baseline)[mdp.allowed], variables[mdp][1]
    point = replace(solution.point, variables=variables)
    return not any(constraint.violation(point) for constraint in constraints)


@dataclass(frozen=True, eq=False)
class _Scale:
    """The sizes against which a change in each feature is judged."""

    collected: Floats
    """The most of its absolute value that the baseline or the boldest policy collects."""
    units: Floats
    """Its size, or less for a feature that only rare events bring about."""

    @classmethod
    def of(cls, features: Features, *chains: Chain) -> _Scale:
        amounts = replace(features, matrix=abs(features.matrix))
        by_chain = np.array([expectations(amounts, chain) for chain in chains], dtype=np.float64)
        collected = by_chain.max(axis=0)
        finer = np.clip(1000 * collected, TOLERANCE * features.sizes, features.sizes)
        return cls(collected, np.where(collected > 0, finer, features.sizes))

    @property
    def tolerance(self) -> float:
        """For a change in `units`."""
        return TOLERANCE * max(largest(self.collected / self.units), 1.0)


class _EveryReward:
    """No reward that explains the expert may lose."""

    def __init__(self, recovery: Recovery, further: list[Constraint]) -> None:
        self._recovery, self._further = recovery, further
        self._rewards = recovery.consistent.subject_to(further)
        point = replace(recovery.point, scope=self._rewards.scope)
        if broken := [text for c in further if (text := c.violation(point))]:
            raise InputError(
                f"the recovered reward breaks a constraint ({broken[0]}), so give it to recover"
            )
        self._polytope, self.weights = Polytope.of(self._rewards), recovery.point.weights
        amounts = np.abs(self.weights * recovery.point.scope.sizes)[recovery.point.nonzero]
        self._size = float(np.quantile(amounts, 0.5, method="lower"))
        self.caveat = ""
        if left_out := self._polytope.left_out:
            self.caveat = (
                f"it also holds for rewards that break {left_out[0]}, so it may be too cautious"
            )

    def constraints(self, change: Expression, units: Floats) -> list[Constraint]:
        rows = self._polytope.rows / units
        lengths = np.linalg.norm(rows, axis=1)
        rows, offsets = rows / lengths[:, None], self._polytope.offsets / lengths / self._size
        # Loosening a far bound only adds rewards, and keeps a catastrophe from dwarfing the rest.
        near = offsets <= FARTHEST
        rows, offsets = rows[near], offsets[near].clip(-FARTHEST)
        multipliers = Variable("multiplier of each comparison", len(rows))
        found: list[Constraint] = [multipliers >= 0, change == rows.T @ multipliers]
        return [*found, offsets @ multipliers <= 0] if offsets.any() else found

    def checked(self, difference: Floats, scale: _Scale, deadline: Deadline) -> float:
        """The worst gain, once the guarantee has been proved afresh."""
        error = unexplained_change(self._rewards, difference, scale.units, self._size)
        if error > scale.tolerance:
            raise SolverError(
                "the solver's policy failed the check: it may lose under a reward that explains "
                f"the expert (off by {error:.3g}); try another solver"
            )
        recovery = self._recovery
        box = Box(recovery.r_max / recovery.point.scope.sizes)
        worst = recovery.at_scale.subject_to(self._further, box).minimize(difference @ Weights())
        return worst.solve(time_limit=deadline).objective


@dataclass(frozen=True, eq=False)
class _Draws:
    """The worst of a fit's draws may not lose on average."""

    draws: Floats
    caveat: str

    @property
    def weights(self) -> Floats:
        return np.asarray(self.draws.mean(axis=0))

    def constraints(self, change: Expression, units: Floats) -> list[Constraint]:
        slopes = self.draws * units
        gains = slopes / (largest(slopes) or 1.0) @ change
        level = Variable("gain at the edge of the worst draws")
        shortfall = Variable("shortfall of each draw", len(self.draws))
        tail = level - shortfall.sum() / (RISK * len(self.draws))
        return [shortfall >= 0, shortfall >= level - gains, tail >= 0]

    def checked(self, difference: Floats, scale: _Scale, deadline: Deadline) -> float:
        """The mean gain of the worst draws, computed afresh."""
        worst = worst_mean(self.draws @ difference, RISK)
        if worst < -scale.tolerance * largest(self.draws * scale.units):
            raise SolverError(
                f"the solver's policy failed the check: the worst draws lose {-worst:.3g}; try "
                "another solver"
            )
        return worst

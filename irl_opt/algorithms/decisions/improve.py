"""A policy that is safely better than a baseline, by one linear program over occupancies.

It maximises the gain under the estimated reward, subject to a guarantee (see `guarantees.py`).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
import pandas as pd

from irl_opt.algorithms.decisions.change import baseline_policy, changed_features
from irl_opt.algorithms.decisions.guarantees import Guarantee, Scale, guarantee_for
from irl_opt.algorithms.inference.uncertainty import Inference, as_inference
from irl_opt.errors import InfeasibleError, InputError, SolverError
from irl_opt.language.constraint import Constraint, ConstraintsLike, as_constraints
from irl_opt.language.occupancy import Occupancy, Total
from irl_opt.language.terms import OnDeviations
from irl_opt.language.variables import Variable
from irl_opt.lp.registry import SolverLike
from irl_opt.model.expectations import by_name, expectations, occupancy_of
from irl_opt.model.features import Features
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.plan import plan
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Mask, csr, row_scales
from irl_opt.numerics.tolerances import PROBABILITY_TOL, TOLERANCE
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, current_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.runtime.results import Result
from irl_opt.solving.solution import Solution
from irl_opt.types import FeaturesLike, PolicyLike

LARGE_EFFECT = 100
"""Of one action on a feature, in the units in which that feature's change is measured."""


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Result):
    """A policy whose guarantee has been checked. Gains are in the reward's units, from the start.

    Attributes
    ----------
    mdp : MDP
        The model of the policy.
    policy, baseline : numpy.ndarray
        S×A probabilities. A safe policy may have to be random in a few states.
    improved : bool
        False where nothing is safely better. The policy is then the baseline.
    gain : float
        Over the baseline: under the recovered weights, or the mean over a fit's draws.
    worst_gain : float
        The least under the rewards that explain the expert, at the recovered scale. For a fit,
        the mean of the worst 5% of the draws.
    possible_gain : float
        What the best policy for the same weights would gain, with no guarantee or constraint.
    weights : pandas.Series
        Those of `gain`.
    changes : pandas.Series
        By feature, the policy's expectation less the baseline's.
    guarantee : {"every reward", "draws"}
        What the policy is safe under.
    proved : bool
        False where the rewards that count come from a search, and not from one certified linear
        program. The policy is then safe under those that were found.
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
    proved: bool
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

    def _headline(self) -> str:
        if not self.improved:
            return "Improvement(nothing is safely better than the baseline)"
        return f"Improvement(gain={self.gain:.6g}, worst_gain={self.worst_gain:.6g})"


def improve(
    result: Inference,
    mdp: MDP | None = None,
    *,
    baseline: PolicyLike | Inference,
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
        The policy to beat in that model. A result stands for its expert's policy of today, matched
        by label.
    features : FeaturesLike, optional
        All the features in that model. By default today's values.
    subject_to : Constraint or list of them, optional
        Limits on the policy, in terms of ``Occupancy(mdp)``. For `recover`, constraints on the
        weights also narrow the rewards that count.
    draws : int, optional
        How many of a fit's draws to use: at least 20, so that the worst 5% are a whole draw.
    seed : int, optional
        For those draws.
    solver : str or Backend, optional
        As in `Problem.solve`. By default the one that `result` was given.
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
        If the baseline or the features do not fit the model, or are arrays that the two models
        would read in different orders.
    InfeasibleError
        If no safe policy meets `subject_to`.
    SolverError
        If no answer passed the checks in time.
    """
    draws, seed = count(draws, "draws"), count(seed, "seed", least=0)
    uncertainty = as_inference(result, "improve").uncertainty
    with uncertainty.call(solver, time_limit, progress):
        new = changed_features(result.features, mdp, features, "improve").centred
        before = Chain(new.mdp, baseline_policy(result.mdp, baseline, new.mdp))
        on_policy, on_weights = _split(as_constraints(subject_to), new.mdp)
        guarantee = guarantee_for(uncertainty.rewards(new, draws, seed, on_weights), draws)
        announce("solving for a safe policy")
        return _Program(new, before, on_policy, guarantee).best()


class _Program:
    """The linear program of `improve`, and the check of its answer."""

    def __init__(
        self, features: Features, baseline: Chain, limits: list[Constraint], guarantee: Guarantee
    ) -> None:
        self.features, self.baseline, self.limits = features, baseline, limits
        self.guarantee, mdp = guarantee, features.mdp
        planned = plan(mdp, features.reward(guarantee.weights)).policy
        self.optimal = Chain(mdp, as_policy(mdp, planned))
        self.scale = Scale.of(features, baseline, self.optimal)
        self.totals = cast(Total, Occupancy(mdp).expectations(features))

    def best(self) -> Improvement:
        """The checked optimum.

        If one action brings a crash with a chance of 1e-9 and another makes it certain, solvers
        round the first to 0, and their policy fails the check. The second is then ruled out.
        """
        try:
            return self._solve(np.zeros(self.baseline.policy.size, bool))
        except SolverError:
            effects = row_scales(csr(self.totals.matrix.T), 1 / self.scale.units)
            barred = (effects > LARGE_EFFECT) & (self.baseline.policy.ravel() == 0)
            if current_call().deadline.passed or not barred.any():
                raise
            return self._solve(barred)

    def _solve(self, barred: Mask) -> Improvement:
        features, baseline, guarantee = self.features, self.baseline, self.guarantee
        mdp, weights, base = features.mdp, guarantee.weights, expectations(features, baseline)
        occupancy, change = self.totals.occupancy, Variable("change in each feature", len(base))
        difference = replace(self.totals, matrix=csr(self.totals.matrix * ~barred)) - base
        problem = Problem(mdp).maximize(weights @ difference)
        problem = problem.subject_to(
            difference * (1 / self.scale.units) == change,
            guarantee.constraints(change, self.scale),
            self.limits,
            occupancy[np.flatnonzero(barred)] <= 0 if barred.any() else None,
        )
        solution = _solve_within(problem, self.limits)

        policy = _completed(occupancy.policy(solution), baseline)
        changes = expectations(features, Chain(mdp, policy)) - base
        negligible = TOLERANCE * float(np.abs(weights) @ self.scale.collected)
        gains = bool(weights @ changes > negligible)
        if kept := not gains and _meets(baseline, self.limits, solution):
            policy, changes = baseline.policy.copy(), np.zeros(len(base))
        possible = float(weights @ (expectations(features, self.optimal) - base))
        return Improvement(
            mdp=mdp,
            policy=policy,
            baseline=baseline.policy,
            improved=not kept,
            gain=float(weights @ changes) + 0.0,
            worst_gain=guarantee.worst_gain(changes, self.scale) if changes.any() else 0.0,
            possible_gain=possible if possible > negligible else 0.0,
            weights=by_name(features, weights.copy(), "weight"),
            changes=by_name(features, changes, "change"),
            guarantee=guarantee.name,
            proved=guarantee.proved,
            caveat=guarantee.caveat,
            solution=solution,
        )


def _split(constraints: list[Constraint], mdp: MDP) -> tuple[list[Constraint], list[Constraint]]:
    """The constraints on the policy, and those on the weights."""
    on_policy, on_weights = list[Constraint](), list[Constraint]()
    for constraint in constraints:
        leaves = list(constraint.leaves())
        models = {leaf.mdp for leaf in leaves if isinstance(leaf, Occupancy)}
        uses_weights = any(leaf.uses_weights or isinstance(leaf, OnDeviations) for leaf in leaves)
        if models - {mdp}:
            raise InputError(
                f"{constraint} is about another MDP than the one that improve plans in"
            )
        if models and uses_weights:
            raise InputError(f"{constraint} is about both the policy and the weights; split it")
        (on_weights if uses_weights else on_policy).append(constraint)
    return on_policy, on_weights


def _solve_within(problem: Problem, limits: list[Constraint]) -> Solution:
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
        raise InfeasibleError(
            f"no policy that is safely as good as the baseline meets {'; '.join(named)}; loosen "
            "that, or take a baseline that meets it",
            error.conflict,
        ) from None


def _completed(policy: Floats, baseline: Chain) -> Floats:
    """The policy without rounding, and with the baseline's actions where it never goes."""
    mdp = baseline.mdp
    if mdp.criterion.always_has_values:  # Otherwise a tiny probability may be the only way on.
        policy = np.where(policy < PROBABILITY_TOL, 0.0, policy)
        policy /= policy.sum(axis=1, keepdims=True).clip(PROBABILITY_TOL)
    unreached = mdp.criterion.replaceable(Chain(mdp, policy).matrix, baseline.matrix, mdp.start)
    return np.where(unreached[:, None], baseline.policy, policy)


def _meets(baseline: Chain, limits: list[Constraint], solution: Solution) -> bool:
    """Whether the limits hold with the baseline's occupancy in place of the solution's."""
    mdp, variables = baseline.mdp, dict(solution.point.variables or {})
    variables[mdp] = occupancy_of(baseline)[mdp.allowed], variables[mdp][1]
    point = replace(solution.point, variables=variables)
    return not any(limit.violation(point) for limit in limits)

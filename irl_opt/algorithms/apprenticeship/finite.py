"""An apprentice in a finite MDP: the choice of method, and what its policy achieves."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.algorithms.apprenticeship.program import Program
from irl_opt.algorithms.apprenticeship.result import Apprentice
from irl_opt.algorithms.apprenticeship.rounds import STALLED, Mixing
from irl_opt.algorithms.sampled.behaviour import Behaviour, Cause, judge
from irl_opt.algorithms.sampled.finite_trial import FiniteTrial
from irl_opt.errors import SolverError
from irl_opt.language.constraint import Constraint
from irl_opt.language.occupancy import Occupancy
from irl_opt.model.expectations import by_name, chain_with, expectations
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.iteration import SLOW
from irl_opt.model.policy import uniform_policy
from irl_opt.numerics.arrays import Floats
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.call import announce, current_call, is_auto, until_time_limit
from irl_opt.simulation.exposure import COMPARED_STEPS

SCALED_GAP = 1e-4
"""The scaled gap to reach where the user gives no epsilon."""
NOTABLE_UNSEEN_SHARE = 0.01
"""Where cut-off episodes hide more of the expert's time than this, the result says so."""
LONG_HORIZON_RATIO = 1e5
"""If a policy's horizon is this many times the expert's, its expectations rest on rare events."""
FEW_FEATURES, MANY_FEATURES = 16, 200
"""Up to these, planning is faster than the whole program: always, and with a large factor."""
LARGE_FACTOR = 1e7
"""Its entries, as for some 5,000 states with random dynamics or 400,000 on a grid."""


@dataclass(eq=False)
class FiniteApprenticeship:
    """One call of `apprentice` on an MDP."""

    goal: Goal
    epsilon: float | None
    nonnegative: bool
    constraints: list[Constraint]
    start: float = field(default_factory=time.perf_counter)

    def solve(self, method: str, max_rounds: int) -> Apprentice:
        """Run a method. "auto" solves the linear program, by planning where that is the faster."""
        self.goal.imitation.nearest  # noqa: B018 (every answer needs it, so it must be in time)
        if method not in ("auto", "lp"):
            return self._mixed(self._loop(method, max_rounds))
        if method == "lp" or self._restricted or not is_auto(current_call().solver):
            return self._solve_program()
        if self._nearest_matches():
            return self._nearest()
        if self._planning_is_faster():
            # At a discount of 1, a policy that laps a cycle very often can defeat the mixture.
            with suppress(SolverError):
                if (loop := self._loop("lp", max_rounds)).stop_reason != STALLED:
                    return self._mixed(loop)
        with until_time_limit():
            return self._solve_program()
        return self._nearest("rounds")

    @property
    def _restricted(self) -> bool:
        return bool(self.constraints or self.nonnegative)

    @property
    def _wanted(self) -> tuple[float, Floats]:
        """The distance from the aim to reach, and the units in which it is taken."""
        goal, epsilon = self.goal, self.epsilon
        if epsilon is None:
            return SCALED_GAP, goal.units
        # Epsilon is a gap to the episodes as they were seen, so leave room for their continuation.
        return max(epsilon - goal.added, epsilon / 2), np.ones(len(goal.units))

    def _nearest_matches(self) -> bool:
        """Whether the policy nearest to the expert's actions matches the features too."""
        goal, (wanted, units) = self.goal, self._wanted
        mu = expectations(goal.features, goal.imitation.nearest[0])
        return bool(np.linalg.norm((mu - goal.expectations) / units) <= wanted)

    def _planning_is_faster(self) -> bool:
        """Whether the loop serves better than a solver that is given the whole program."""
        goal, mdp, k = self.goal, self.goal.features.mdp, len(self.goal.units)
        # So small a gap can be lost in the rounding of a loop.
        tiny = self.epsilon is not None and self.epsilon < TOLERANCE * goal.units.max()
        if tiny or k > MANY_FEATURES or not _uniform_policy_mixes(mdp):
            return False
        # At a discount of 1, the whole program may fill a cycle that its policy hardly ever enters.
        return k <= FEW_FEATURES or mdp.criterion.must_end or mdp.factor_size.entries > LARGE_FACTOR

    def _nearest(self, limit: Cause | None = None) -> Apprentice:
        goal, (chain, _) = self.goal, self.goal.imitation.nearest
        history = self._history([(expectations(goal.features, chain), time.perf_counter())], 0)
        state = "is all that the time limit allowed" if limit else "matches its features"
        reason = f"the policy nearest to the expert's actions {state}"
        return self._result(chain, np.zeros(len(goal.units)), reason, "lp", history, limit=limit)

    def _loop(self, method: str, max_rounds: int) -> Mixing:
        wanted, units = self._wanted
        loop = Mixing(self.goal, units, method, wanted)
        loop.run(max_rounds)
        return loop

    def _mixed(self, loop: Mixing) -> Apprentice:
        return self._result(
            chain_with(self.goal.features.mdp, loop.occupancy(), TOLERANCE),
            loop.rounds[-1].weights,
            loop.stop_reason,
            loop.method,
            self._history([(x.mixture, x.clock) for x in loop.rounds], 0),
            limit="rounds" if loop.cut_short else None,
            solver=loop.mixture.solver,
        )

    def _program(self) -> Program:
        # An expert's own policy has no gap and no disagreement, so it is the answer at any price.
        exact = self.goal.episodes is None and not self._restricted
        price = 1.0 if exact else self.goal.price(*self._wanted)
        options: dict[str, Any] = {"nonnegative": self.nonnegative, "constraints": self.constraints}
        return Program.of(self.goal, price, **options)

    def _solve_program(self) -> Apprentice:
        announce("solving for the occupancy")
        goal, program, mdp = self.goal, self._program(), self.goal.features.mdp
        solution, occupancy = program.problem.solve(), Occupancy(mdp)
        mu = solution.value(occupancy.expectations(goal.features))
        within = " within the constraints" if self.constraints else ""
        what = "shortfalls" if self.nonnegative else "differences"
        reason = f"no policy{within} has a smaller sum of {what} from the expert"
        if goal.episodes is None and not self.constraints:
            reason = "the solver's tolerance allows no smaller gap"
        return self._result(
            Chain(mdp, occupancy.policy(solution)),
            program.weights(solution),
            reason,
            "lp",
            self._history([(mu, time.perf_counter())], 1),
            limit="constraints" if self._restricted else None,
            solver=solution.solver,
        )

    def _history(self, points: list[tuple[Floats, float]], first: int) -> pd.DataFrame:
        return pd.DataFrame(
            {"round": i, **self.goal.gaps(mu), "seconds": clock - self.start}
            for i, (mu, clock) in enumerate(points, first)
        )

    def _result(
        self,
        chain: Chain,
        weights: Floats,
        reason: str,
        method: str,
        history: pd.DataFrame,
        *,
        limit: Cause | None = None,
        solver: str | None = None,
    ) -> Apprentice:
        """`reason` is why the gap was not reached, in case it was not."""
        goal, features, nonnegative = self.goal, self.goal.features, self.nonnegative
        if not np.array_equal(policy := goal.imitation.completed(chain.policy), chain.policy):
            chain = Chain(features.mdp, policy)
        mu = expectations(features, chain)
        measure, wanted = ("gap", self.epsilon) if self.epsilon else ("scaled_gap", SCALED_GAP)
        mark = goal.shown if self.epsilon else goal.expectations
        judged = goal.gaps(np.minimum(mu, mark) if nonnegative else mu)
        if converged := judged[measure] <= wanted:
            what = "shortfall" if nonnegative else measure.replace("_", " ")
            reason = f"the {what} is at most {wanted:g}"
        elif self.epsilon and goal.added and np.linalg.norm(mu - goal.expectations) <= wanted:
            reason = f"the policy is within {wanted:g} only of the episodes as they were continued"
        if goal.lacking > NOTABLE_UNSEEN_SHARE:
            reason += (
                f"; cuts or gaps in the episodes hide {goal.lacking:.0%} of the expert's time, so "
                "the apprentice aims too low"
            )
        if (filled := goal.unseen - goal.lacking) > NOTABLE_UNSEEN_SHARE:
            reason += (
                f"; cuts hide {filled:.0%} of the expert's time, which the model filled in: the "
                "policy aims at the whole, but the gap is to the part that was seen"
            )
        long_horizon = LONG_HORIZON_RATIO * max(goal.horizon, len(policy) / 100)
        if not features.mdp.criterion.always_has_values and chain.horizon > long_horizon:
            reason += (
                f"; the policy can stay in some states for {chain.horizon:.0e} steps, so only very "
                "long runs show its expectations"
            )
        if goal.starts_differ:
            reason += "; the episodes do not start as the MDP does: give the MDP their start"
        return Apprentice(
            policy=policy,
            feature_expectations=by_name(features, mu + goal.base),
            expert_expectations=by_name(features, goal.shown + goal.base),
            aim=by_name(features, goal.expectations + goal.base),
            unseen=goal.unseen,
            **goal.gaps(mu),
            weights=by_name(features, weights / (np.linalg.norm(weights) or 1.0) + 0.0, "weight"),
            history=history,
            round=int(history["round"].iloc[-1]),
            converged=converged,
            stop_reason=reason,
            method=method,
            solver=solver,
            goal=goal,
            _judge=partial(self._judge, policy, limit, converged),
            _program=self._program if method == "lp" else None,
        )

    def _judge(self, policy: Floats, limit: Cause | None, matched: bool) -> Behaviour:
        goal = self.goal
        trial = FiniteTrial(goal.given, goal.imitation.expert, goal.spreads, horizon=COMPARED_STEPS)
        trial.horizon = goal.horizon
        return judge(trial, policy, planner_fell_short=not matched, limit=limit)


def _uniform_policy_mixes(mdp: MDP) -> bool:
    """Whether the uniform policy, at which the loops start, has a short enough horizon."""
    with suppress(SolverError):
        return mdp.criterion.always_has_values or Chain(mdp, uniform_policy(mdp)).horizon < SLOW
    return False

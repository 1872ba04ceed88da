"""Abbeel and Ng's loop.

With μ̄ the feature expectations of a mixture of the policies so far:

1. Take the weights w = μ_E − μ̄, under which the expert beats that mixture by the most.
2. Plan for w, which gives a policy with feature expectations μ.
3. Move μ̄ to the point nearest μ_E: on the segment from μ̄ to μ ("projection"), or among all
   mixtures ("max-margin", whose quadratic program is the dual of the paper's).

The guarantee needs only w·μ ≥ w·μ_E, so planning stops at the first policy that has it. If even the
optimal policy falls short, then none comes nearer to μ_E than w·(μ_E − μ) / ‖w‖₂.
"""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from irl_opt.algorithms.apprenticeship.goal import Goal
from irl_opt.errors import InputError
from irl_opt.model.expectations import expectations, occupancy_of
from irl_opt.model.planning.chain import Chain
from irl_opt.model.planning.iteration import better_policies
from irl_opt.model.planning.plan import within_reach
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.model.policy import policy_of, uniform_policy
from irl_opt.numerics.arrays import Floats, Sparse, csr
from irl_opt.numerics.tolerances import FEASIBILITY_TOL

Mixer = Callable[[Floats], Floats]
"""From points, one in each row, to the shares of their mixture that is nearest to the origin."""
QUADRATIC = ("CLARABEL", "PIQP", "HIGHS", "SCS", "OSQP", "GUROBI", "MOSEK", "CPLEX")
RECENT_POLICIES = 4
"""How many are kept, with their factorisations, to give the next plan its starting values."""


@dataclass(frozen=True, eq=False)
class Round:
    """The state of the loop after one round."""

    occupancy: Callable[[], Floats]
    """Of the mixture."""
    mixture: Floats
    """μ̄."""
    found: Floats
    """μ of this round's policy."""
    weights: Floats
    """What that policy was planned for."""
    distance: float
    floor: float
    """A distance below which no policy comes."""


def rounds(goal: Goal, units: Floats, mixer: Mixer | None) -> Iterator[Round]:
    """From round 0, the uniform policy, for as long as the distance falls. It is taken in `units`.

    Without a mixer this is the projection method.
    """
    features, mdp = goal.features, goal.features.mdp
    uniform = Chain(mdp, uniform_policy(mdp))
    recent: deque[Chain] = deque(maxlen=RECENT_POLICIES)
    found, weights, floor = expectations(features, uniform), np.zeros(len(units)), 0.0
    points, shares = (found - goal.expectations)[None] / units, np.ones(1)
    occupancies = [csr(occupancy_of(uniform))]
    while True:
        offset = shares @ points
        distance = float(np.linalg.norm(offset))
        mixture = goal.expectations + offset * units
        yield Round(partial(_mixed, occupancies, shares), mixture, found, weights, distance, floor)
        if distance == 0:
            return
        weights = -offset / distance / units
        # Where no policy matches the expert, a policy that closes half of the gap between the
        # distance and its lower bound is good enough for this round.
        enough = (distance + floor) / 2 if floor else 0.0
        target = float(weights @ goal.expectations)
        chain, shortfall = _plan(features.reward(weights), target, enough, [uniform, *recent])
        if shortfall > enough:
            noise = FEASIBILITY_TOL * float(np.abs(weights) @ np.abs(goal.expectations))
            floor = max(floor, shortfall - noise)
        recent.append(chain)
        found = expectations(features, chain)
        points = np.vstack([points, (found - goal.expectations) / units])
        occupancies = [*occupancies, csr(occupancy_of(chain))]

        way = points[-1] - offset
        step = float(np.clip(-offset @ way / (way @ way), 0, 1)) if way.any() else 0.0
        shares = np.append(shares * (1 - step), step)
        if mixer is None:
            occupancies = [csr(_mixed(occupancies, shares))]
            points, shares = (shares @ points)[None], np.ones(1)
        else:
            # The solver's mixture is used only if it is nearer than the projection's.
            shares = min(shares, mixer(points / distance), key=lambda x: np.linalg.norm(x @ points))
        if np.linalg.norm(shares @ points) >= distance * (1 - 1e-14):
            mixed = partial(_mixed, occupancies, shares)
            yield Round(mixed, mixture, found, weights, distance, floor)
            return


def _plan(reward: Floats, target: float, enough: float, known: list[Chain]) -> tuple[Chain, float]:
    """The first policy whose value is at most `enough` short of the target, or else the best.

    It comes with its shortfall. The first of the `known` policies is the uniform one.
    """
    uniform, mdp = known[0], known[0].mdp
    reward = within_reach(mdp, reward)
    try:
        for chain, values in better_policies(mdp, reward, known):
            if (shortfall := target - chain.system.worth(values, mdp.start)) <= enough:
                break
    except PayingCycleError as cycle:
        # No policy is best, but the uniform one reaches any target with enough extra laps.
        missing = target - float(mdp.start @ uniform.values(reward))
        pay = float((cycle.shares * reward.reshape(mdp.n_states, -1)).sum())
        occupancy = occupancy_of(uniform) + cycle.shares * max(2 * missing / pay, 1.0)
        return Chain(mdp, policy_of(mdp, occupancy)), 0.0
    return chain, shortfall


def _mixed(occupancies: list[Sparse], shares: Floats) -> Floats:
    parts = [x * share for x, share in zip(occupancies, shares, strict=True) if share]
    return np.asarray(sum(parts[1:], parts[0]).toarray())


def quadratic_mixer(solver: Any) -> tuple[Mixer, str]:
    """The max-margin step through CVXPY, and the name of what runs it."""
    import cvxpy as cp

    name = solver.strip().lower() if isinstance(solver, str) else ""
    engine = "clarabel" if name in ("auto", "cvxpy") else name.removeprefix("cvxpy:")
    engines = [x.lower() for x in cp.installed_solvers() if x in QUADRATIC]
    if engine not in engines:
        raise InputError(
            f"max-margin solves quadratic programs through CVXPY, which {solver!r} cannot do; use "
            f"{', '.join(f'cvxpy:{x}' for x in engines)}, or the method 'lp' for any LP solver"
        )

    def mix(points: Floats) -> Floats:
        # R has the same products as the points, in no more rows than there are points.
        r, shares = np.linalg.qr(points.T, mode="r"), cp.Variable(len(points), nonneg=True)
        program = cp.Problem(cp.Minimize(cp.sum_squares(r @ shares)), [cp.sum(shares) == 1])
        with warnings.catch_warnings(), suppress(cp.SolverError):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            program.solve(engine.upper())
        answer = np.zeros(1) if shares.value is None else np.maximum(shares.value, 0.0)
        # After a failure the newest point alone is offered, and the projection's step wins.
        return np.asarray(answer / answer.sum() if answer.sum() > 0 else np.eye(len(points))[-1])

    return mix, f"cvxpy:{engine}"

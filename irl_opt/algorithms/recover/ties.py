"""Whether any reward prefers the expert's actions, and the floor that makes that preference strict.

A deviation is an action that the expert could take in a state and does not. Its margin is how much
worse it is than the expert's. Some ties cannot be broken: the margin is zero under every reward
that explains the policy.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irl_opt.language.constraint import Constraint
from irl_opt.language.terms import Optimal
from irl_opt.numerics.arrays import Floats, Mask
from irl_opt.numerics.tolerances import RANK_TOL, ROUNDING, TOLERANCE
from irl_opt.problem import Problem


@dataclass(frozen=True, eq=False)
class Floor:
    """A lower bound on the margins."""

    value: float
    where: Mask | None
    """S×A: the deviations that have it, or None for all."""
    units: Floats
    """For each deviation, the share of the value that applies. See `Scale.margin_units`."""

    @property
    def constraints(self) -> list[Constraint]:
        """What declares it."""
        return [Optimal(self.value, where=self.where).relative_to(self.units)] if self.value else []


def proves_no_preference(problem: Problem) -> bool:
    """Whether every margin is zero under all rewards that explain the policy, shown with no LP.

    A few wrong actions can shrink those rewards to the single point 0, while rewards that miss by
    only 1e-9 still have large margins. No solver can verify an optimum there. With many weights
    this test would be slow, so it is not made, and the answer is False.
    """
    from scipy.optimize import nnls  # It is slow to import.

    expert, k = problem.expert, len(problem.weight_names)
    if expert is None or 4 * k > expert.mdp.n_states or not problem.margins_fit:
        return False
    alone = problem.without(*problem.constraints).subject_to(Optimal())
    margins = alone.region(margins=True).inequalities()[0]
    if not (n := len(margins)):
        return True
    # Leaving out the side constraints that have a constant only adds rewards.
    side, offsets = problem.region().inequalities()
    rows = np.vstack([margins, side[offsets == 0]]) / problem.feature_sizes
    # Each margin is known only to rounding, which a tiny row must not magnify into a proof.
    lengths, errors = np.linalg.norm(rows, axis=1), np.full(len(rows), ROUNDING)
    lengths[:n] = lengths[:n].clip(TOLERANCE)
    errors[:n] /= lengths[:n].clip(max=1)
    rows /= lengths[:, None]
    # Stiemke's theorem: find multipliers y, at least 1 on the margins, that combine the rows to
    # nearly zero. Under weights w that meet the rows, the margins then sum to at most |yᵀrows|·|w|.
    system, target = np.vstack([rows.T, errors]), np.append(-rows[:n].sum(axis=0), 0.0)
    multipliers = nnls(system, target, maxiter=100 * len(rows))[0]
    multipliers[:n] += 1
    residual = np.linalg.norm(multipliers @ rows) + multipliers @ errors
    # Weights that change any margin give margins of at least the least singular value times |w|.
    values = np.linalg.svd(rows[:n], compute_uv=False)
    return bool(residual < values[values > RANK_TOL * values[0]].min() / 2)


def why_no_preference(problem: Problem) -> str:
    """The message for a policy that no reward prefers."""
    if problem.features.mdp.allowed.sum(axis=1).max() < 2:
        return "no reward can prefer this policy: no state allows more than one action"
    if not problem.deviations.any():
        return (
            "no reward can prefer this policy: in every state the expert uses all the actions "
            "that differ. For a noisy expert, use fit"
        )
    side = " that meets the side constraints" if len(problem.constraints) > 1 else ""
    return (
        f"no reward of this form{side} prefers the expert's action anywhere while keeping the "
        "policy optimal. Try other features, such as ones that depend on the action, or use "
        "fit if the expert is noisy"
    )

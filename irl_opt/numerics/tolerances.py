"""Every tolerance, named for its purpose. Each is relative to the size of what is compared."""

from irl_opt.numerics.arrays import EPSILON

# Floating point.

SUM_ROUNDING = 8 * EPSILON
"""The error of one computed sum, as a share of the sum of its terms' absolute values."""
ROUNDING = 1e-12
"""The error of a longer computation, such as a linear solve. A smaller difference counts as 0."""
RANK_TOL = 1e-10
"""A singular value, an eigenvalue, or a vector's part in a subspace, that counts as 0."""

# Checking an answer.

TOLERANCE = 1e-6
"""The error that a verified answer may have. It decides optimality, ties and agreement."""
CONSTANT_SHARE = 1e-8
"""The share of a known constant that counts in a size. Times `TOLERANCE`, it is its rounding."""
STRICT_MARGIN_TOL = 10 * TOLERANCE
"""A margin this large is clearly no tie."""
FLAT_CONE_TOL = 1e-7
"""A cone is flat if it holds no wider ball than this around a unit vector."""

# What solvers return.

INTERIOR_POINT_TOL = 1e-7
"""How far an interior-point method leaves a variable from the bound that it belongs on."""
FEASIBILITY_TOL = 1e-9
"""By how much an accurate solver may miss a row of a program at unit scale."""

# Planning.

PROBABILITY_SUM_TOL = 0.005
"""The furthest from 1 that a user's probabilities may sum, however few digits they have."""
RESIDUAL_TOL = 1e-14
"""The residual at which a linear system counts as solved."""
IMPROVEMENT_TOL = 1e-13
"""The gain by which an action must beat the policy's own to replace it."""

# Fitting.

OBJECTIVE_TOL = 1e-8
"""A gain in log-likelihood per decision that is not worth another round. Where the loss is above 1
it is a share of that, since a discount near 1 can make a loss whose rounding errors are larger."""
IMPOSSIBLE_TOL = 1e-12
"""A less likely action says nothing about the parameters, as long as it was never taken."""

# Sampling and deciding.

ROLLOUT_TOL = 1e-10
"""The rounding of features that are summed over many steps and runs."""
PROBABILITY_TOL = 1e-8
"""In a policy from a solver, a smaller probability is what is left of 0."""
VISITS_TOL = 1e-9
"""The accuracy to which a prediction counts the visits to each state."""
DRAW_TOL = 1e-7
"""The accuracy of the values and the visits of each draw. Draws only give an interval's ends."""

"""Many noisy experts near one that is known, by the chord method.

Soft policy iteration is Newton's method on V = log Σₐ exp(R + γPV), and factors I − γP_π in each
round. Experts whose parameters are close have nearly the same matrix. So the factor of one serves
all the others together, and each converges to the solution of its own equation.
"""

from collections.abc import Sequence

import numpy as np

from irl_opt.logit.likelihood import GeneralLogit
from irl_opt.logit.parameters import Parameters
from irl_opt.model.features import Features
from irl_opt.numerics.arrays import EPSILON, Floats, Ints
from irl_opt.numerics.fixed_point import fixed_points
from irl_opt.numerics.tolerances import DRAW_TOL


def nearby_choices(
    known: GeneralLogit, drawn: Sequence[Parameters], models: Sequence[Features] | None
) -> list[Floats | None]:
    """Each expert's S×A probabilities, or None for one that is too far from the `known` one.

    With `models`, each has the features on transitions of its own.
    """
    mdp, system = known.features.mdp, known.chain.system
    rewards = _rewards(known.features, drawn, models)
    gammas = np.array([x.discount for x in drawn])

    def odds(values: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """exp(Q − top) as S×A×n, and each state's top Q."""
        future = values * gammas[columns]
        if models is None:
            q = np.asarray(mdp.matrix @ future)
        else:
            q = np.column_stack(
                [models[i].mdp.matrix @ x for i, x in zip(columns, future.T, strict=True)]
            )
        q = q.reshape(*mdp.shape, -1)
        q += rewards.take(columns, 2)
        top = q.max(axis=1)
        q -= top[:, None]
        return np.exp(q, out=q), top

    def update(values: Floats, columns: Ints) -> tuple[Floats, Floats]:
        table, top = odds(values, columns)
        residual = top + np.log(table.sum(axis=1)) - values - system.gain_gradient @ values
        # An iterative solve may leave an error of a small share of the step's differences.
        finite = np.nan_to_num(residual)
        step = known.chain.solve(finite, within=np.ptp(finite, axis=0) / (20 * system.horizon))
        # Only differences of values affect a choice, and huge values have lost those.
        distance = np.ptp(step, axis=0) + EPSILON * np.abs(values + residual).max(axis=0)
        return values + step, distance

    # The criterion decides the form of the equation, so it must be that of the known expert.
    first = np.repeat(known.values[:, None], len(drawn), axis=1)
    values, settled = fixed_points(update, first, DRAW_TOL)
    settled &= (gammas < 1) == mdp.criterion.always_has_values

    columns = np.flatnonzero(settled)
    found: list[Floats | None] = [None] * len(drawn)
    if len(columns):
        table = odds(values.take(columns, 1), columns)[0]
        table /= table.sum(axis=1, keepdims=True)
        table[mdp.terminal] = 0.0
        uniform = known.uniform
        for i, policy in zip(columns.tolist(), np.moveaxis(table, 2, 0).copy(), strict=True):
            rate = drawn[i].mistake_rate
            found[i] = (1 - rate) * policy + rate * uniform if rate else policy
    return found


def _rewards(
    features: Features, drawn: Sequence[Parameters], models: Sequence[Features] | None
) -> Floats:
    """S×A×n, with −∞ where an action is not allowed. A terminal state has its own reward first."""
    mdp, weights = features.mdp, np.array([x.weights for x in drawn]).T
    flat = np.asarray(features.centred.matrix @ weights)
    if models is not None and features.by_move:
        for i, model in enumerate(models):
            flat[:, i] += (model.matrix - features.matrix) @ weights[:, i]
    constants = np.outer(~mdp.terminal, [x.intercept for x in drawn])
    counted = mdp.allowed.copy()
    counted[mdp.terminal, 0] = True
    rewards = flat.reshape(mdp.n_states, -1, len(drawn)) + constants[:, None]
    return np.where(counted[:, :, None], rewards, -np.inf)

"""The parabola that stands for the loss in one round of Newton's method.

The intercept and the mistake rate have no penalty and no constraints, so they are eliminated: for
any move of the weights they make their own best move. What is left is a model in the user's
weights alone, which is all that a linear program sees.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from irl_opt.language.loss import LocalLoss
from irl_opt.logit.likelihood import Logit
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector

FLAT = 1e-12
"""A curvature that counts as none, where 1 is that of a single parameter."""


@dataclass(frozen=True, eq=False)
class Parabola:
    """level + slope·d + ½ Σⱼ curvatureⱼ·(axes·d)ⱼ², for a move d of the weights."""

    center: Floats
    """All the parameters."""
    level: float
    slope: Floats
    axes: Sparse
    curvature: Floats
    units: Floats
    """About how much a unit of each weight changes the log odds of the choices."""
    extras: Ints
    """The positions of the other parameters that move. They move by shift + response·d."""
    shift: Floats
    response: Floats

    def local_loss(self, span: float, trust: float) -> LocalLoss:
        """For steps of up to `span` standard deviations of a decision, and `trust` in log odds."""
        reach = np.minimum(span / np.sqrt(self.curvature), trust)
        center = self.center[: len(self.slope)]
        return LocalLoss(center, self.level, self.slope, self.axes, self.curvature, reach)

    def lowest(self, trust: float) -> tuple[Floats, float]:
        """The weights at its lowest point within `trust` along each axis, and its value there."""
        back = csr(self.axes * self.units**-2.0)
        slope = np.asarray(back @ self.slope)
        move = np.clip(-slope / self.curvature, -trust, trust) * (np.abs(slope) > FLAT)
        value = self.level + slope @ move + self.curvature @ move**2 / 2
        return self.center[: len(self.slope)] + move @ back, float(value)

    def parameters(self, weights: Floats) -> Floats:
        """These weights, with the best other parameters for them."""
        parameters = np.concatenate([weights, self.center[len(self.slope) :]])
        parameters[self.extras] += self.shift + self.response @ (
            weights - self.center[: len(self.slope)]
        )
        return parameters


def newton_parabola(
    logit: Logit, shares: Floats, slope: Floats, moving: Mask, held: Mask, trust: float
) -> Parabola:
    """With the whole Hessian among the `moving` parameters, and a steep axis for each held weight.

    `slope` is the gradient, of which only the held weights' part is used.
    """
    k, columns = len(logit.weights), np.flatnonzero(moving)
    advantages = logit.advantages(columns)
    scores = logit.scores(columns, advantages)
    mass = shares + shares.sum(axis=1, keepdims=True) * logit.policy
    spread = np.sqrt(np.einsum("sa,sak->k", mass / 2, advantages**2))
    units = np.r_[logit.features.sizes, 1.0, 1.0, 1.0]
    felt = spread > 1e-30 * units[columns]
    units[columns[felt]] = spread[felt]
    scale = units[columns]
    gradient = -np.einsum("sa,sak->k", shares, scores) / scale
    hessian = logit.hessian(columns, advantages, shares) / np.outer(scale, scale)
    if np.linalg.eigvalsh(hessian).min(initial=0.0) < -1e-9:
        hessian = logit.information(scores, shares) / np.outer(scale, scale)

    n = int(np.count_nonzero(columns < k))
    own, extras = columns[:n], columns[n:]
    damped = hessian[n:, n:] + np.diag(np.abs(gradient[n:]) / trust + FLAT)
    shift, response = -np.linalg.solve(damped, gradient[n:]), np.zeros((len(extras), k))
    follow = -np.linalg.solve(damped, hessian[n:, :n])
    response[:, own] = follow * scale[:n] / scale[n:, None]
    curvature, vectors = np.linalg.eigh(hessian[:n, :n] + hessian[:n, n:] @ follow)
    vectors[np.abs(vectors) < 1e-10] = 0.0
    slope = np.where(held, slope[:k], 0.0)
    slope[own] = (gradient[:n] + hessian[:n, n:] @ shift) * scale[:n]
    axes = [csr(vectors.T) @ selector(own, k, scale[:n]), _own_axes(held, units[:k])]
    return Parabola(
        logit.parameters.vector,
        logit.loss(shares) + float(gradient[n:] @ shift) / 2,
        slope,
        csr(sparse.vstack(axes)),
        np.r_[curvature.clip(FLAT), np.ones(np.count_nonzero(held))],
        units[:k],
        extras,
        shift / scale[n:],
        response,
    )


def diagonal_parabola(logit: Logit, shares: Floats, slope: Floats, moving: Mask) -> Parabola:
    """With an axis for each moving weight, which needs no dense matrix. The extras stay."""
    k = len(logit.weights)
    units = sensitivities(logit, shares)[:k]
    axes = _own_axes(moving[:k], units)
    return Parabola(
        logit.parameters.vector,
        logit.loss(shares),
        slope[:k],
        axes,
        np.ones(axes.shape[0]),
        units,
        np.zeros(0, int),
        np.zeros(0),
        np.zeros((0, k)),
    )


def sensitivities(logit: Logit, shares: Floats, probes: int = 24) -> Floats:
    """Roughly the root of each parameter's information, from a few solves whatever their number.

    The gradient is a sum of scores, so with random signs its mean square is the information.
    """
    rng = np.random.default_rng(0)
    root = np.sqrt((shares + shares.sum(axis=1, keepdims=True) * logit.choices) / 2)
    slopes = [logit.gradient(root * rng.choice([-1, 1], root.shape)) for _ in range(probes)]
    sizes = np.r_[logit.features.sizes, 1.0, 1.0, 1.0]
    return np.asarray(np.maximum(np.sqrt(np.mean(np.square(slopes), axis=0)), 1e-4 * sizes))


def _own_axes(weights: Mask, units: Floats) -> Sparse:
    return selector(np.flatnonzero(weights), len(weights), units[weights])

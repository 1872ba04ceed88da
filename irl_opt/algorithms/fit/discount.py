"""The profile likelihood of the discount: the best fit at each of many discounts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from irl_opt.algorithms.fit.descent import Descent, Fitter
from irl_opt.algorithms.fit.optimiser.objective import negligible
from irl_opt.logit.likelihood import Logit
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import announce

GRID = (0.001, 0.2, 0.5, 0.75, 0.9, 0.96, 0.99, 0.999, 0.9999)
"""Where the search begins. Its ends are the least and the greatest discount that can be found."""
FIRST = 0.9
MOST_POINTS = 50


@dataclass(frozen=True, eq=False)
class Profile:
    """Fits in the order of their discounts."""

    fits: list[Descent]
    decisions: float
    """How many were fitted."""

    @property
    def best(self) -> Descent:
        """Of those that are equally good, the one nearest to where the search starts."""
        least = min(fit.objective for fit in self.fits)
        tied = [fit for fit in self.fits if fit.objective <= least + negligible(least)]
        return min(tied, key=lambda fit: abs(fit.logit.parameters.discount - FIRST))

    @property
    def discounts(self) -> Floats:
        return np.array([fit.logit.parameters.discount for fit in self.fits])

    @property
    def distances(self) -> Floats:
        """Signed, in standard errors from the best: the root of twice the lost log-likelihood.

        Each is at most the next one outwards, so a second peak lies inside the interval too. So
        does a fit that did not settle, since it rules nothing out.
        """
        best = self.best
        lost = np.array([(fit.objective - best.objective) * fit.converged for fit in self.fits])
        roots, peak = np.sqrt(2 * self.decisions * lost.clip(0)), self.fits.index(best)
        below = np.minimum.accumulate(roots[:peak])
        above = np.minimum.accumulate(roots[peak:][::-1])[::-1]
        return np.concatenate([-below, above])


def profile_discount(
    fitter: Fitter, counts: Floats, l1: float, start: Logit, max_rounds: int, *, fine: bool
) -> Profile:
    """Find the best discount. If `fine`, add fits until its interval can be interpolated."""
    from scipy.optimize import minimize_scalar  # It is slow to import.

    fits: dict[float, Descent] = {}

    def fit_at(odds: float) -> float:
        announce(f"estimating the discount, trying {expit(odds):.4g}")
        near = fits[min(fits, key=lambda x: abs(x - odds))].logit if fits else start
        moved = _start_at(fitter, near, expit(odds), counts)
        fits[odds] = fitter.fit(counts, l1, moved, max_rounds=max_rounds)
        return fits[odds].objective

    def profile() -> Profile:
        return Profile([fits[odds] for odds in sorted(fits)], float(counts.sum()))

    grid = logit(np.array(GRID))
    for odds in sorted(grid, key=lambda x: abs(x - logit(FIRST))):
        fit_at(odds)
    peak = int(np.argmin([fits[odds].objective for odds in grid]))
    around = grid[max(peak - 1, 0)], grid[min(peak + 1, len(grid) - 1)]
    minimize_scalar(fit_at, bounds=around, method="bounded", options={"xatol": 0.005})
    while fine and len(fits) < MOST_POINTS:
        distances, points = profile().distances, np.array(sorted(fits))
        near = np.minimum(np.abs(distances[1:]), np.abs(distances[:-1])) < 4
        gaps = np.diff(distances) * near
        if gaps.max() < 0.8:
            break
        fit_at(points[gaps.argmax() : gaps.argmax() + 2].mean())
    return profile()


def _start_at(fitter: Fitter, near: Logit, discount: float, counts: Floats) -> Logit:
    """A start at another discount.

    The same weights may give very different choices there, and the fit would then take every
    decision for a mistake. So it starts from the weights that best imitate the choices of `near`.
    """
    moved = near.changed(discount=discount)
    if not near.mistake_rate:
        return moved
    deliberate = counts.sum(axis=1, keepdims=True) * near.policy
    plain = replace(fitter, mistakes=False, moves=None)
    imitation = plain.fit(deliberate, 0.0, moved.with_mistake_rate(0.0), rough=True).logit
    return imitation.with_mistake_rate(near.mistake_rate)

"""The optimiser alone, on losses that are no likelihood."""

from dataclasses import dataclass

import numpy as np
import pytest

from irl_opt.algorithms.fit.optimiser import quadratic
from irl_opt.algorithms.fit.optimiser.newton import proximal_newton
from irl_opt.algorithms.fit.optimiser.objective import Objective, Search
from irl_opt.algorithms.fit.optimiser.quasi_newton import quasi_newton
from irl_opt.language.region import Region
from irl_opt.numerics.arrays import csr

PEAK = np.array([2.0, -1.0, 0.1, 3.0])


@dataclass
class Cosh:
    """Σ cosh(units·x − PEAK), which is defined only where each argument is below 5."""

    point: np.ndarray
    units: np.ndarray

    @property
    def value(self):
        return np.cosh(self.units * self.point - PEAK).sum()

    @property
    def gradient(self):
        return self.units * np.sinh(self.units * self.point - PEAK)

    def at(self, point):
        return Cosh(point, self.units) if (self.units * point - PEAK < 5).all() else None

    def derivatives(self, columns):
        curvature = self.units**2 * np.cosh(self.units * self.point - PEAK)
        return self.gradient[columns], np.diag(curvature[columns]), self.units[columns]

    def rough_scales(self):
        return self.units


def minimum(method, units, penalty, upper, rows=(), high=()):
    rows, high = csr(np.reshape(rows, (-1, 4)) * units), np.array(high, float)
    region = Region(np.full(4, -np.inf), upper / units, rows, high - np.inf, high)
    objective = Objective(penalty * units, np.ones(4, bool), region)
    search = method(objective, Search(Cosh(np.zeros(4), units)), 50)
    assert search.converged
    return search.loss.point * units


UNITS = [np.ones(4), np.array([1e-9, 1.0, 1e6, 1e12])]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("method", [proximal_newton, quasi_newton])
def test_a_penalty_and_a_bound_give_exact_zeros_and_ends(method, units):
    found = minimum(method, units, 0.5, np.array([np.inf, np.inf, np.inf, 1.0]))
    shrunk = np.arcsinh(0.5)
    assert found[:2] == pytest.approx([2 - shrunk, -1 + shrunk], abs=1e-4)
    assert found[2] == 0 and found[3] == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("units", UNITS)
def test_a_row_that_binds_beside_one_with_a_huge_slack(units):
    rows = [[1, 0, 0, 1], [1, 1, 0, 0]]
    found = minimum(proximal_newton, units, 0.0, np.full(4, np.inf), rows, [1, 1e12])
    assert found == pytest.approx([0, -1, 0.1, 1], abs=1e-6)


def test_a_program_that_piqp_fails_on_is_followed_by_one_in_a_smaller_trust_region(monkeypatch):
    solve, failures = quadratic._solve_by_piqp, []

    def fail_in_the_first_region(hessian, linear, region):
        if region.upper[0] == quadratic.RADIUS:
            return failures.append(region)
        return solve(hessian, linear, region)

    monkeypatch.setattr(quadratic, "_solve_by_piqp", fail_in_the_first_region)
    found = minimum(proximal_newton, np.ones(4), 0.0, np.full(4, np.inf), [[1, 0, 0, 1]], [1])
    assert failures and found == pytest.approx([0, -1, 0.1, 1], abs=1e-6)

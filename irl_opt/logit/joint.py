"""The loss of choices and moves together, with the transitions profiled out.

At each value of the other parameters, Newton's method finds the likeliest transitions. The result
is a function of those parameters alone, so the optimiser treats it as it does any other loss. Its
gradient is that at fixed transitions, by the envelope theorem, and its Hessian a Schur complement.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from irl_opt.logit.coupling import Coupling
from irl_opt.logit.likelihood import GeneralLogit, Logit, NoValuesError
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.moves import Moves
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.numerics.tolerances import OBJECTIVE_TOL
from irl_opt.runtime.call import current_call

MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class JointLoss(LogitLoss):
    """Per decision. The model of its `logit` has the likeliest transitions."""

    coupling: Coupling
    tolerance: float
    """The gain in total log-likelihood that is not worth a step in the transitions."""
    _slopes: dict[int, Floats] = field(default_factory=dict)
    """Of the probabilities, for the entries whose derivatives were found. They guide `at`."""

    @classmethod
    def around(cls, moves: Moves, logit: Logit, counts: Floats, slack: float) -> JointLoss:
        """At the parameters of this expert, for a search that may leave `slack` ungained."""
        assert isinstance(logit, GeneralLogit)
        first = LogitLoss.of(logit, counts / counts.sum())
        tolerance = max(slack, OBJECTIVE_TOL * counts.sum()) / 1000
        coupling = _settled(Coupling(moves, logit, counts), tolerance)
        return cls(coupling.logit, first.shares, first.point, coupling, tolerance)

    def at(self, point: Floats) -> JointLoss | None:
        moves, near, step = self.coupling.moves, self.coupling.logit, point - self.point
        guess = sum(
            (step[i] * x for i, x in self._slopes.items()), np.zeros(len(moves.evidence.pool))
        )
        try:
            logit = moves.stepped(near, self._parameters(point), guess)
        except NoValuesError:
            return None
        coupling = _settled(Coupling(moves, logit, self.coupling.counts), self.tolerance)
        return JointLoss(coupling.logit, self.shares, point, coupling, self.tolerance)

    @cached_property
    def value(self) -> float:
        return _total(self.coupling) / float(self.coupling.counts.sum())

    def derivatives(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        gradient, hessian, scales = super().derivatives(columns)
        response = self.coupling.response(columns)
        self._slopes.update(zip(columns.tolist(), response.probabilities.T, strict=True))
        return gradient, hessian + response.hessian / self.coupling.counts.sum(), scales


def _total(here: Coupling) -> float:
    return here.logit.loss(here.counts) + here.moves.loss(here.logit)


def _settled(here: Coupling, tolerance: float) -> Coupling:
    """At the same parameters, with the transitions that are likeliest for them."""
    for _ in range(MOST_STEPS):
        step, gain = here.newton_step(tolerance)
        # A search that has run out of time fails in its next round.
        if gain <= tolerance or current_call().deadline.passed:
            break
        if (there := _line_search(here, step, gain)) is None:
            break
        here = there
    return here


def _line_search(here: Coupling, step: Floats, gain: float) -> Coupling | None:
    """The first point that meets Armijo's condition, if the loss's rounding lets any show."""
    value = _total(here)
    for length in 0.4 ** np.arange(12 if gain > OBJECTIVE_TOL * value else 1):
        with suppress(NoValuesError):
            logit = here.moves.stepped(here.logit, here.logit.parameters, length * step)
            if (
                _total(there := Coupling(here.moves, logit, here.counts))
                <= value - length * gain / 10
            ):
                return there
    return None

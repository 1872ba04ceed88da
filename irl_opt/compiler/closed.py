"""The forms of closed evidence that leaves states out (see `language/evidence.py`).

The value of an unseen state is that of its best action, which is convex in the weights. It enters
only the values of the actions that the expert does not take, so each margin is concave.

whole       V stays a variable, with V = R + γPV for the observed actions, and V ≥ R + γPV for every
            action of an unseen state. The least such V is the optimal one, and is best for every
            margin at once.
on demand   Under any one completion the margins are linear, and at least the true ones. So each
            answer is planned for, and the rows that it then violates are valid cuts.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np

from irl_opt.compiler.affine import Affine
from irl_opt.compiler.forms import OnDemandForm, SparseForm
from irl_opt.compiler.margins import Form, MarginBlock
from irl_opt.language.evidence import cycle_row
from irl_opt.language.expert import Expert
from irl_opt.language.sources import Source
from irl_opt.lp.program import Block
from irl_opt.model.planning.recurrence import PayingCycleError
from irl_opt.numerics.arrays import Floats, Ints, csr, selector


class ClosedForm(SparseForm):
    """The values are columns, and those of the unseen states are bounded from below."""

    source: Expert

    def prepare(self) -> None:
        """Add the values, their equations where the expert was seen, and the bounds elsewhere."""
        expert, layout, units = self.source, self.layout, self.sizes.values
        chain, mdp, features = expert.chain, expert.mdp, expert.features.centred
        n, unseen = mdp.n_states, expert.evidence.unseen
        block = Block(f"value{self.whose}", n, ((mdp.states, np.arange(n)),))
        self._values = layout.add_columns(block, unit=units, reach=chain.horizon, auxiliary=False)

        known = np.flatnonzero(~unseen)
        left = Affine.on(self._values, chain.bellman[known])
        reward = self.weights.mapped(chain.collected(features)[known])
        block = Block(f"Bellman equation{self.whose}", len(known), ((mdp.states, known),))
        layout.add_rows(block, left - reward, 0.0, 0.0, units[known])

        pairs = np.flatnonzero(mdp.allowed & unseen[:, None])
        states = pairs // mdp.n_actions
        gain = csr(np.ones((len(pairs), 1))) @ csr(chain.system.gain_gradient[None])
        steps = csr(selector(states, n) + gain - mdp.gamma * mdp.matrix[pairs])
        reward = self.weights.mapped(features.matrix[pairs if features.per_action else states])
        block = Block(f"Bellman inequality{self.whose}", len(pairs), expert.pair_axes(pairs))
        layout.add_rows(block, Affine.on(self._values, steps) - reward, unit=units[states])

    def repair(self, duals: Floats, reduced_costs: Floats) -> None:
        """Leave the duals to the general correction, which keeps the inequalities' signs."""


class PlanningForm(OnDemandForm):
    """Rows on demand, each under the completion of the answer that violated it."""

    source: Expert

    def prepare(self) -> None:
        """Start with no cuts."""
        super().prepare()
        self._earlier: list[list[Ints]] = []
        """For each earlier completion, the `rows` of each family."""
        self._cycles: set[bytes] = set()

    def build_violated_rows(self, x: Floats, tolerance: float) -> None:
        """Plan for x, and add the rows that it violates most."""
        expert, features = self.source, self.source.features.centred
        try:
            planned = expert.planned(features.reward(self.weights.at(x)))
        except PayingCycleError as error:
            row = cycle_row(expert.chain, features, error.shares)
            if row.tobytes() not in self._cycles:
                self._cycles.add(row.tobytes())
                cut = self.weights.mapped(csr(row[None]))
                self.layout.add_rows(Block(f"cycle that must not pay{self.whose}", 1), cut)
        else:
            if not np.array_equal(planned.chain.policy, expert.chain.policy):
                self.source = planned
                self._earlier.append([family.rows.copy() for family in self.families])
                for family in self.families:
                    family.rows[:] = -1
        super().build_violated_rows(x, tolerance)

    def floor_duals(self, duals: Floats, reduced_costs: Floats) -> Floats:
        """The price of a margin is the sum over the rows that it has had."""
        merged, duals = copy(self), np.append(duals, 0.0)
        merged.families = []
        for i, family in enumerate(self.families):
            rows = np.array([family.rows, *(earlier[i] for earlier in self._earlier)])
            latest = rows.max(axis=0)
            duals[latest] = duals[rows].sum(axis=0)
            merged.families.append(replace(family, rows=latest))
        return MarginBlock.floor_duals(merged, duals, reduced_costs)


def form_for(source: Source, form: Form) -> Form:
    """The form of this source in a program of that form. V cannot be substituted if it plans."""
    if not isinstance(source, Expert) or not source.plans:
        return form
    source.evidence.require_closed()
    return PlanningForm if issubclass(form, OnDemandForm) else ClosedForm

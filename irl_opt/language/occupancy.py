"""The forward problem as a linear program.

With x(s, a) ≥ 0 the expected discounted number of times that a is taken in s, the occupancies of
all policies are the solutions of

    Σₐ x(s, a) − γ Σ P(s | s′, a′) x(s′, a′) = start(s)        for each s that is not terminal,

and the value of any reward is linear in x. Under the average, x(s, a) is a share of all steps in
the long run: the right-hand sides are 0, and x sums to 1.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from irl_opt.errors import InputError
from irl_opt.language.constraint import Term
from irl_opt.language.expressions import Expression
from irl_opt.language.scope import Answer, Point
from irl_opt.model.expectations import chain_with, occupancy_of
from irl_opt.model.features import Features, as_features, reward_as_feature
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Sparse, csr, row_scales, selector
from irl_opt.numerics.tolerances import CONSTANT_SHARE, TOLERANCE
from irl_opt.types import FeaturesLike, RewardLike

_EVALUATED: WeakKeyDictionary[Point, dict[MDP, tuple[Floats, Floats]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Occupancy(Expression):
    """The variable of the forward problem: how often a policy takes each action in each state.

    It is a vector x of S·A expected discounted counts, state by state, with zeros for pairs that
    are not allowed. A problem that uses it gets the flow constraints that make it the occupancy of
    some policy. All occupancies of one MDP are the same variable.

    Parameters
    ----------
    mdp : MDP
        The model. The counts are from its start.

    Raises
    ------
    InputError
        If every state is terminal.
    """

    mdp: MDP

    def __post_init__(self) -> None:
        if as_mdp(self.mdp, "Occupancy").terminal.all():
            raise InputError("every state of the MDP is terminal, so there is nothing to plan")

    @property
    def expected_steps(self) -> float:
        """A guess at the sum of x. At γ = 1 it is the steps of the shortest way to an end."""
        return self.mdp.criterion.expected_steps(self.mdp, self.mdp.matrix, self.mdp.start)

    def of(self, reward: RewardLike, name: str = "reward") -> Expression:
        """Express the expected discounted total of a reward or a cost.

        Parameters
        ----------
        reward : RewardLike
            By state, or by state and action.
        name : str, optional
            What it is called when the expression is printed.

        Returns
        -------
        Expression
            One number, linear in the occupancy.

        Raises
        ------
        InputError
            If the reward does not fit the MDP.
        """
        return self._total(reward_as_feature(self.mdp, reward), f"of({name})")

    def expectations(self, features: FeaturesLike | Features | None) -> Expression:
        """Express the feature expectations.

        Parameters
        ----------
        features : FeaturesLike or Features or None
            None is one feature per state.

        Returns
        -------
        Expression
            One entry for each feature, linear in the occupancy.

        Raises
        ------
        InputError
            If the features do not fit the MDP.
        """
        return self._total(as_features(self.mdp, features), "expectations(features)")

    def _total(self, features: Features, call: str) -> Total:
        mdp, (by_state, *by_action) = self.mdp, (p.matrix for p in features.centred.parts)
        # A terminal state has no column, so the step that reaches it collects its reward.
        final = csr(by_state * mdp.terminal[:, None])
        by_pair = sum(by_action, origins(mdp) @ by_state + mdp.gamma * (mdp.matrix @ final))
        constant = mdp.start @ final + features.offsets * mdp.criterion.constant_worth
        return Total(self, csr(by_pair.T), np.asarray(constant), features.sizes, call)

    def policy(self, solution: Answer) -> Floats:
        """Read the policy from a solved problem.

        Parameters
        ----------
        solution : Solution
            Of a problem that uses this occupancy.

        Returns
        -------
        numpy.ndarray
            S×A probabilities. In a state that the plan never reaches they are uniform or, at a
            discount of 1 and under the average, lead to an end or to the states that it does reach.

        Raises
        ------
        InputError
            If the problem did not use this occupancy.
        """
        return self._evaluated(solution.point)[0].copy()

    def value(self, point: Point) -> Floats:
        """The occupancy of the answer's policy, computed from the MDP and not read from x."""
        if point.variables is None:
            return np.zeros(self.mdp.allowed.size)
        return self._evaluated(point)[1].ravel()

    def scale_at(self, point: Point) -> Floats:
        # The unit is one visit. At the origin it is zero, so that a limit on visits is not
        # mistaken for a size of reward.
        return np.full(self.mdp.allowed.size, float(point.variables is not None))

    def violation(self, point: Point) -> str | None:
        exact = self._evaluated(point)[1]
        error = np.abs(self._claimed(point) - exact).sum(axis=1)
        if error.sum() <= TOLERANCE * max(exact.sum(), 1.0):
            return None
        state = self.mdp.states[error.argmax()]
        return f"the flow through state {state!r} is off by {error.max():.3g}"

    def _claimed(self, point: Point) -> Floats:
        table = np.zeros(self.mdp.shape)
        size = int(self.mdp.allowed.sum())
        table[self.mdp.allowed] = point.variable(self.mdp, size, str(self))[0]
        return table

    def _evaluated(self, point: Point) -> tuple[Floats, Floats]:
        """The answer's policy and its exact occupancy, which cost a factorisation."""
        known = _EVALUATED.setdefault(point, {})
        if self.mdp not in known:
            chain = chain_with(self.mdp, self._claimed(point), TOLERANCE)
            known[self.mdp] = chain.policy, occupancy_of(chain)
        return known[self.mdp]

    def __str__(self) -> str:
        return "Occupancy(mdp)"


@dataclass(frozen=True, eq=False, repr=False)
class Total(Expression):
    """matrix @ x + constant, where the constant comes from offsets and from terminal starts."""

    occupancy: Occupancy
    matrix: Sparse
    constant: Floats
    sizes: Floats
    """Each feature's ordinary size. An outlier counts only as far as the plan collects it."""
    call: str

    def value(self, point: Point) -> Floats:
        return np.asarray(self.matrix @ self.occupancy.value(point) + self.constant)

    def scale_at(self, point: Point) -> Floats:
        return np.minimum(row_scales(self.matrix, self.occupancy.scale_at(point)), self.sizes)

    def magnitude_at(self, point: Point) -> Floats:
        varying = abs(self.matrix) @ self.occupancy.value(point)
        return np.asarray(varying + CONSTANT_SHARE * np.abs(self.constant))

    def leaves(self) -> Iterator[Term]:
        yield self.occupancy

    def __str__(self) -> str:
        return f"{self.occupancy}.{self.call}"


def origins(mdp: MDP) -> Sparse:
    """(S·A)×S: the state of each allowed pair."""
    states = np.repeat(np.arange(mdp.n_states), mdp.n_actions)
    return selector(states, mdp.n_states, mdp.allowed.ravel().astype(float))

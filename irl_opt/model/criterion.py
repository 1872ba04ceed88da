"""How rewards add up over time: discounted, until the episode ends, or per step in the long run.

All that differs between these criteria is a method or an attribute of `Criterion`, or of the
equations in `bellman.py` that it makes. Other code asks these, and never tests the discount.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.bellman import Bellman, Recurrent, Undiscounted
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.reachability import (
    closed_classes,
    hops_from,
    hops_to,
    possible_moves,
    repeatable,
)
from irl_opt.numerics.arrays import Floats, Ints, Mask, Sparse, csr, selector
from irl_opt.numerics.linear import SizeBound
from irl_opt.types import Discount


class Flow(NamedTuple):
    """Equations `matrix @ x = right` on an occupancy x, which has an entry for each s·A + a."""

    name: str
    states: Ints | None
    """The state of each equation, if they are by state."""
    matrix: Sparse
    right: Floats


@dataclass(frozen=True)
class Criterion:
    """The expected total of rewards that are discounted by γ < 1. Make one with `as_criterion`."""

    gamma: float
    """What a reward is worth one step earlier: 1 for the total and for the average."""
    counted: ClassVar[str] = "expected discounted visits"
    """What an occupancy counts, in words."""
    span: ClassVar[str] = "from the start"
    """Over what time a policy's worth is taken, in words."""
    one_visit: ClassVar[float] = 1.0
    """What a single visit at the start adds to an occupancy."""
    depends_on_start: ClassVar[bool] = True
    """Whether it matters where episodes start, and where they are cut off."""
    always_has_values: ClassVar[bool] = True
    """Whether every policy has values, so that `bellman` refuses none."""
    must_end: ClassVar[bool] = False
    """Whether only policies that end count. A cycle that pays then leaves no policy best."""

    @property
    def discount(self) -> Discount:
        """As the user states it."""
        return self.gamma

    @property
    def constant_worth(self) -> float:
        """What a reward of 1 at every step is worth in a model that never ends."""
        return 1 / (1 - self.gamma)

    def check(self, model: Pairs, matrix: Sparse) -> None:
        """Refuse a model in which no policy has values."""

    def bellman(self, model: Pairs, moves: Sparse, bound: SizeBound = None) -> Bellman:
        """The Bellman equations of a policy with the S×S transition matrix `moves`."""
        return Bellman(model, moves, self.gamma, bound)

    def visitable(self, matrix: Sparse, start: Floats) -> Mask:
        """The states that an occupancy may cover. No action leads out of them.

        Without discounting, the flow equations also allow a cycle that no policy enters.
        """
        return np.ones(len(start), bool)

    def trapped(self, model: Pairs, moves: Sparse) -> Mask:
        """The states from which a policy never ends, where the criterion requires that it does."""
        return np.zeros(model.n_states, bool)

    def endless(self, model: Pairs, matrix: Sparse, pairs: Mask) -> tuple[Hashable, ...] | None:
        """The states among which these S×A pairs can go on for ever. None if that is allowed."""
        return None

    def replaceable(self, moves: Sparse, other: Sparse, start: Floats) -> Mask:
        """The states where `other` can replace `moves` with no change in the occupancy."""
        return np.isinf(hops_from(moves, start > 0))

    def expected_steps(self, model: Pairs, matrix: Sparse, start: Floats) -> float:
        """A guess at the sum of an occupancy."""
        return self.constant_worth

    def mean_visits(self, counts: Floats, episodes: float) -> Floats:
        """The occupancy that is estimated by the discounted counts of so many episodes."""
        return counts / episodes

    def flow(self, model: Pairs, matrix: Sparse, start: Floats) -> list[Flow]:
        """The equations of an occupancy: what leaves a state is what starts or arrives there."""
        states = np.flatnonzero(~model.terminal)
        return [Flow("flow", states, self._net_outflow(model, matrix)[states], start[states])]

    def flow_duals(self, model: Pairs, values: Floats, gain: float | None) -> Floats:
        """The optimal multipliers of the equations of `flow`, from a plan's values and gain."""
        return values[~model.terminal]

    def _net_outflow(self, model: Pairs, matrix: Sparse) -> Sparse:
        origins = selector(np.arange(model.n_states).repeat(model.n_actions), model.n_states)
        return csr((origins - self.gamma * matrix).T)

    def reported_gain(self, gain: float) -> float | None:
        """The gain as a result shows it: None, except under the average."""
        return None

    def require_total(self, what: str) -> None:
        """Refuse the average for something that ends, such as "a trip"."""

    def require_separable(self, part: str) -> None:
        """Refuse the average for a model of parts, such as "region", that never meet."""

    def require_future(self, what: str) -> None:
        """Refuse a discount of 0 for something that needs later steps to count."""
        if not self.gamma:
            raise InputError(
                f"{what} needs a discount above 0, under which later steps count; a discount of "
                "0 is for fit and plan"
            )

    def __str__(self) -> str:
        return f"discount {self.gamma:.10g}"


@dataclass(frozen=True)
class Total(Criterion):
    """The expected total of the rewards until the episode ends, over the policies that end."""

    gamma: float = 1.0
    counted = "expected visits"
    always_has_values = False
    must_end = True

    @property
    def constant_worth(self) -> float:
        """0, since no constant can be taken off a reward here: it would change decisions."""
        return 0.0

    def check(self, model: Pairs, matrix: Sparse) -> None:
        """Refuse a model with a state from which nothing ends."""
        if (state := _state_on_cycle(model, possible_moves(matrix))) is not None:
            raise InputError(
                f"with discount=1 every episode must be able to end, but no action leads from "
                f"state {model.states[state]!r} to a terminal state; make it terminal, or use "
                'discount="average" or a discount below 1'
            )

    def bellman(self, model: Pairs, moves: Sparse, bound: SizeBound = None) -> Bellman:
        """The Bellman equations of a policy. One that does not end is refused."""
        if (state := _state_on_cycle(model, moves)) is not None:
            raise InputError(
                f"with discount=1 a policy must end from every state, but this one comes back to "
                f"state {model.states[state]!r} for ever; change it there, or use a discount "
                "below 1"
            )
        return Undiscounted(model, moves, 1.0, bound)

    def visitable(self, matrix: Sparse, start: Floats) -> Mask:
        """The states that can be reached from the start."""
        return np.isfinite(hops_from(possible_moves(matrix), start > 0))

    def trapped(self, model: Pairs, moves: Sparse) -> Mask:
        """The states from which these moves reach no terminal state."""
        return np.isinf(hops_to(moves, model.terminal))

    def endless(self, model: Pairs, matrix: Sparse, pairs: Mask) -> tuple[Hashable, ...]:
        """The states among which these S×A pairs can go on for ever."""
        return model.states.pick(np.flatnonzero(repeatable(matrix, pairs).any(axis=1)))

    def expected_steps(self, model: Pairs, matrix: Sparse, start: Floats) -> float:
        """The steps of the shortest way to an end."""
        return float(start @ hops_to(possible_moves(matrix), model.terminal))


@dataclass(frozen=True)
class Average(Criterion):
    """The reward per step in the long run."""

    gamma: float = 1.0
    counted = "share of steps in the long run"
    span = "per step in the long run"
    one_visit = 0.0
    depends_on_start = False
    always_has_values = False

    @property
    def discount(self) -> Discount:
        """As the user states it."""
        return "average"

    @property
    def constant_worth(self) -> float:
        """A reward of 1 at every step has the average 1."""
        return 1.0

    def check(self, model: Pairs, matrix: Sparse) -> None:
        """Refuse a model that ends, or that has two parts which cannot be left."""
        if model.terminal.any():
            raise InputError(
                'discount="average" is for a process that never ends, but state '
                f"{model.states[model.terminal.argmax()]!r} is terminal; use discount=1, or lead "
                "from there back to the start"
            )
        if pair := _two_classes(model, closed_classes(possible_moves(matrix))):
            raise InputError(
                f'discount="average" needs one recurrent class, but no action leads between '
                f"{pair}; make a model and an Expert of each part, or use a discount below 1"
            )

    def bellman(self, model: Pairs, moves: Sparse, bound: SizeBound = None) -> Bellman:
        """The Bellman equations of a policy. One with several recurrent classes is refused."""
        classes = closed_classes(moves)
        if pair := _two_classes(model, classes):
            raise InputError(
                'discount="average" needs one recurrent class, but this policy never moves between '
                f"{pair}, so its average depends on the start; use a discount below 1"
            )
        return Recurrent(model, moves, classes >= 0, bound)

    def visitable(self, matrix: Sparse, start: Floats) -> Mask:
        """The states that can be reached from everywhere, as a sole recurrent class can."""
        return np.asarray(closed_classes(possible_moves(matrix)) >= 0)

    def replaceable(self, moves: Sparse, other: Sparse, start: Floats) -> Mask:
        """The transient states from which `other` makes no second recurrent class."""
        recurrent = closed_classes(moves) >= 0
        return np.asarray(~recurrent & np.isfinite(hops_to(other, recurrent)))

    def mean_visits(self, counts: Floats, episodes: float) -> Floats:
        """The shares of all the steps that were counted."""
        return np.asarray(counts / (counts.sum() or 1.0))

    def flow(self, model: Pairs, matrix: Sparse, start: Floats) -> list[Flow]:
        """The balance equations. The first is redundant, so Σx = 1 takes its place."""
        states, ones = np.arange(1, model.n_states), np.ones((1, model.allowed.size))
        return [
            Flow("flow", states, self._net_outflow(model, matrix)[states], np.zeros(len(states))),
            Flow("sum of the shares of steps", None, csr(ones), np.ones(1)),
        ]

    def flow_duals(self, model: Pairs, values: Floats, gain: float | None) -> Floats:
        """The values relative to the first state, and then the gain."""
        return np.append(values[1:] - values[0], gain or 0.0)

    def reported_gain(self, gain: float) -> float:
        """The gain."""
        return gain

    def require_total(self, what: str) -> None:
        """Always refuse: what ends has no long-run average."""
        raise InputError(f"{what} has no long-run average; use discount=1 for its total")

    def require_separable(self, part: str) -> None:
        """Always refuse: separate parts are separate recurrent classes."""
        raise InputError(
            f"each {part} has a long-run average of its own, so they make no single model; declare "
            "an Expert for each and pass it as on=, or use a discount below 1"
        )

    def __str__(self) -> str:
        return "long-run average"


def as_criterion(discount: object) -> Criterion:
    """The criterion that a user's `discount` names."""
    if isinstance(discount, str) and discount == "average":
        return Average()
    if not isinstance(discount, Real) or not 0 <= float(discount) <= 1:
        raise InputError(
            f'the discount must be a number from 0 to 1 or "average", not {discount!r}; use 1 for '
            'the total of an episode, and "average" for the reward per step in the long run'
        )
    return Total() if discount == 1 else Criterion(float(discount) + 0.0)


def as_discount(discount: object) -> Discount:
    """A number from 0 to 1, or "average"."""
    return as_criterion(discount).discount


def discount_with(gamma: float, model: Pairs) -> Discount:
    """The discount that has this γ. A γ of 1 is the total if episodes end, and else the average."""
    return "average" if gamma == 1 and not model.terminal.any() else gamma


def strict_discount(discount: object, what: str) -> float:
    """A discount strictly between 0 and 1, for a method that works under no other criterion."""
    if not isinstance(discount, Real) or not 0 < float(discount) < 1:
        raise InputError(f"{what} needs a discount strictly between 0 and 1, not {discount!r}")
    return float(discount)


def _two_classes(model: Pairs, classes: Ints) -> str | None:
    """A state of each of two closed classes, in words, or None if there is only one class."""
    first, *others = np.unique(classes[classes >= 0])
    if not others:
        return None
    return f"state {model.states[first]!r} and state {model.states[others[0]]!r}"


def _state_on_cycle(model: Pairs, moves: Sparse) -> int | None:
    """A state on a cycle that these moves never leave."""
    endless = (closed_classes(moves) >= 0) & ~model.terminal
    return int(endless.argmax()) if endless.any() else None

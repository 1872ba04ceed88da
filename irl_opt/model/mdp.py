"""A finite Markov decision process without a reward."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.criterion import Criterion, as_criterion
from irl_opt.model.evidence import MoveCounts
from irl_opt.model.labels.names import Labels, is_labelled
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.spreading import spread
from irl_opt.model.network import Network
from irl_opt.model.probability import normalised
from irl_opt.model.reachability import possible_moves
from irl_opt.model.transitions import stack, unstack
from irl_opt.numerics.arrays import Floats, Mask, Sparse, csr, floats
from irl_opt.numerics.fill import FactorSize, factor_size, is_nearly_dense
from irl_opt.runtime.call import as_call
from irl_opt.types import CoordinatesLike, Discount, MaskLike, StatesLike, TransitionsLike

CHAIN_WIDTH = 6
"""A factor that is narrower than this is like that of a chain, or of a strip ten states wide."""


@dataclass(frozen=True, eq=False, init=False, repr=False)
class MDP(Pairs):
    """States, actions, transition probabilities and a discount. It never changes.

    No action is taken in a terminal state: its reward is collected once, on arrival.

    Parameters
    ----------
    transitions : TransitionsLike
        A list of S×S matrices, one per action, dense or sparse, or a 3-D array.
    discount : float or "average"
        What a reward is worth one step earlier, from 0 to 1. With 1, rewards add up until the
        episode ends. With "average", what counts is the reward per step in the long run.
    layout : str, optional
        The axes of a 3-D array, where its shape leaves them open, such as "state,action,next".
    states, actions : list of labels, optional
        By default the positions. A MultiIndex with named levels gives states with parts.
    allowed : MaskLike, optional
        S×A: which actions each state allows. By default all.
    terminal : StatesLike, optional
        A mask, a list or one state.
    start : StatesLike, optional
        A distribution or one state. By default every state that is not terminal alike.
    coordinates : array, mapping or DataFrame, optional
        An (x, y) for each state, with y upwards, for plots.

    Raises
    ------
    InputError
        If the probabilities of an allowed pair do not sum to 1, or the arguments do not fit. Also
        if the discount is 1 and some state cannot end, or "average" and the model ends or has two
        parts that cannot be left.
    """

    matrix: Sparse
    """Row s·A + a is P(· | s, a). It is empty where `allowed[s, a]` is false."""
    criterion: Criterion
    start: Floats
    start_is_given: bool
    """False for the default start, in whose place a prediction takes that of the log."""
    coordinates: Floats | None
    network: Network | None = field(default=None, kw_only=True)
    """The nodes and links that `read_network` stacked this model from, and otherwise None."""
    evidence: MoveCounts | None = field(default=None, kw_only=True)
    """The observed moves behind the probabilities, if `estimate_mdp` left any uncertain."""

    @as_call
    def __init__(
        self,
        transitions: TransitionsLike,
        discount: Discount,
        *,
        layout: str | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        allowed: MaskLike | None = None,
        terminal: StatesLike | None = None,
        start: StatesLike | None = None,
        coordinates: CoordinatesLike | None = None,
    ) -> None:
        self._set(criterion=as_criterion(discount))
        matrix, states, actions = stack(transitions, layout, states, actions)
        self._set(states=states, actions=actions, terminal=_terminal(terminal, states))
        acting = np.repeat(~self.terminal[:, None], len(actions), axis=1)
        if allowed is not None:
            acting = acting & _mask(
                Pairs(states, actions, acting, self.terminal), allowed, "allowed"
            )
        self._set(allowed=acting)
        if (stuck := ~self.terminal & ~acting.any(axis=1)).any():
            raise InputError(
                f"state {states[stuck.argmax()]!r} allows no action; allow one or make it terminal"
            )
        self._set(
            matrix=normalised(
                matrix,
                self.allowed.ravel(),
                lambda row: f"the transition probabilities of {self.pair(row)}",
                advice="; use allowed= to rule the action out, or terminal= to end there",
            ),
            start=_start(start, states, self.terminal),
            start_is_given=start is not None,
            coordinates=None if coordinates is None else _coordinates(coordinates, states),
        )
        self.criterion.check(self, self.matrix)

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    @classmethod
    def assembled(
        cls,
        pairs: Pairs,
        matrix: Sparse,
        discount: Discount,
        start: Floats,
        network: Network | None = None,
        *,
        start_is_given: bool = False,
        evidence: MoveCounts | None = None,
    ) -> MDP:
        """An MDP from pieces that a transformation made, which are not checked again."""
        mdp = cls.__new__(cls)
        mdp._set(**{field.name: getattr(pairs, field.name) for field in fields(Pairs)})
        mdp._set(matrix=matrix, criterion=as_criterion(discount), start=start, coordinates=None)
        mdp._set(start_is_given=start_is_given, network=network, evidence=evidence)
        mdp.criterion.check(mdp, matrix)
        return mdp

    def with_discount(self, discount: Discount) -> MDP:
        """Make the same model with another discount.

        Parameters
        ----------
        discount : float or "average"
            As in `MDP`.

        Returns
        -------
        MDP
            A new model. This one is unchanged.

        Raises
        ------
        InputError
            If the discount is not valid for this model.
        """
        criterion = as_criterion(discount)
        criterion.check(self, self.matrix)
        return self._with(criterion=criterion)

    def with_start(self, start: StatesLike) -> MDP:
        """Make the same model with another start.

        Parameters
        ----------
        start : StatesLike
            One state, or a distribution.

        Returns
        -------
        MDP
            A new model. This one is unchanged.

        Raises
        ------
        InputError
            If it names an unknown state, or is no distribution.
        """
        shares = _start(start, self.states, self.terminal)
        return self._with(start=shares, start_is_given=start is not None)

    def _with_probabilities(self, probabilities: Floats) -> MDP:
        """The same estimated model, with other probabilities for the outcomes of `evidence`."""
        assert self.evidence is not None
        evidence = replace(self.evidence, probabilities=probabilities)
        return self._with(matrix=evidence.entries(self.matrix, probabilities), evidence=evidence)

    def _with(self, **changes: Any) -> MDP:
        mdp = object.__new__(type(self))
        mdp._set(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)
        return mdp

    @property
    def discount(self) -> Discount:
        """As it was given: a number from 0 to 1, or "average"."""
        return self.criterion.discount

    @property
    def gamma(self) -> float:
        """The factor γ on the next step's value. It is the discount, or 1 for the average."""
        return self.criterion.gamma

    @property
    def transitions(self) -> list[Sparse]:
        """One sparse S×S matrix per action."""
        return unstack(self.matrix)

    @cached_property
    def factor_size(self) -> FactorSize:
        """An estimate of the factor for a policy that uses every action."""
        return factor_size(possible_moves(self.matrix), square=True)

    @property
    def is_chain_like(self) -> bool:
        """Whether a factorisation hardly fills in at all, as for states in a row."""
        return self.factor_size.width < CHAIN_WIDTH

    @property
    def fills_in(self) -> bool:
        """Whether a factorisation would come out nearly dense, as random dynamics make it."""
        return is_nearly_dense(self.factor_size, self.n_states)

    def mask(self, values: Any, what: str) -> Mask:
        """An S×A mask, from what `table` takes or from one truth value."""
        return _mask(self, values, what)

    def __repr__(self) -> str:
        discount = (
            repr(self.discount) if isinstance(self.discount, str) else f"{self.discount:.10g}"
        )
        return f"MDP({self.n_states} states, {self.n_actions} actions, discount={discount})"


def _mask(pairs: Pairs, values: Any, what: str) -> Mask:
    if isinstance(values, bool):
        return np.full(pairs.shape, values)
    table = spread(pairs, values, what, partial(Pairs.table, missing=0.0), partial=True)
    if (wrong := np.flatnonzero((table != 0) & (table != 1))).size:
        raise InputError(
            f"{what} must be true or false, but is {table.flat[wrong[0]]:g} "
            f"for {pairs.pair(int(wrong[0]))}"
        )
    return np.asarray(table == 1)


def _terminal(terminal: Any, states: Labels) -> Mask:
    mask = np.zeros(len(states), bool)
    if terminal is None:
        return mask
    if is_labelled(terminal):
        return np.asarray(states.vector(terminal, "terminal", missing=0.0) != 0)
    if states.is_one(terminal):
        terminal = {terminal}
    items = list(terminal)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return np.asarray(states.vector(items, "the terminal mask") != 0)
    if isinstance(terminal, Set) or not all(isinstance(item, int | np.integer) for item in items):
        mask[states.positions(items, "terminal")] = True
        return mask
    for item in items:
        if not 0 <= item < len(states):
            raise InputError(f"terminal holds the index {item}, but there are {len(states)} states")
        if mask[item]:
            raise InputError(f"terminal holds the index {item} twice; a mask must hold booleans")
        mask[item] = True
    return mask


def _start(start: Any, states: Labels, terminal: Mask) -> Floats:
    if start is None:
        chosen = terminal if terminal.all() else ~terminal
        return np.asarray(chosen / chosen.sum())
    if states.is_one(start):
        start = {start: 1.0}
    elif isinstance(start, list) and len(start) == 1 < len(states):
        raise InputError(
            f"start as a list needs one value for each of {len(states)} states; to start in one "
            f"state, pass start={start[0]!r}"
        )
    row = csr(states.vector(start, "start", missing=0.0)[None])
    return normalised(row, np.ones(1, bool), lambda _: "the start probabilities").toarray().ravel()


def _coordinates(coordinates: Any, states: Labels) -> Floats:
    if isinstance(coordinates, Mapping):
        coordinates = pd.DataFrame(list(coordinates.values()), index=list(coordinates))
    if isinstance(coordinates, pd.DataFrame):
        columns = [states.vector(column, "coordinates") for _, column in coordinates.items()]
        coordinates = np.column_stack(columns)
    points = floats(coordinates, "coordinates")
    if points.shape in ((len(states),), (len(states), 1)):
        points = np.column_stack([points, np.zeros(len(states))])
    if points.shape != (len(states), 2) or not np.isfinite(points).all():
        raise InputError(f"coordinates must be a finite (x, y) for each of {len(states)} states")
    return points


def as_mdp(given: Any, caller: str) -> MDP:
    """Give back an MDP, and refuse anything else in the name of the function `caller`."""
    if not isinstance(given, MDP):
        raise InputError(
            f"{caller} takes an MDP, not a {type(given).__name__}; make one with "
            "MDP(transitions, discount), read_mdp or, from a log, estimate_mdp"
        )
    return given

"""The MDP of the states that can be reached under a rule that the user wrote as a function."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_criterion
from irl_opt.model.functions import failure, named_state
from irl_opt.model.labels.names import Labels, is_labelled, listing, split
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.parts import joined
from irl_opt.model.mdp import MDP
from irl_opt.model.probability import normalised
from irl_opt.model.transformations import require_room
from irl_opt.numerics.arrays import Ints, Sparse, csr, floats
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import announce, as_call
from irl_opt.runtime.progress import Progress
from irl_opt.types import Discount, StatesLike

REPORT_EVERY = 100_000
"""Pairs and transitions between two reports of progress, and two checks of the memory."""


@as_call
def from_function(
    outcomes: Callable[[Any, Any], Any],
    *,
    start: StatesLike,
    actions: Iterable[Hashable],
    discount: Discount,
    parts: Sequence[str] | None = None,
    max_states: int = 250_000,
    progress: Progress | None = None,
) -> MDP:
    """Build the MDP of the states that can be reached from `start`.

    Parameters
    ----------
    outcomes : callable
        `outcomes(state, action)` gives a mapping of next states to probabilities, or None where the
        action is not allowed. It may also give or yield pairs (next state, probability), and then
        those of the same state add up. A state that allows no action is terminal.
    start : StatesLike
        One state, a list of states that are equally likely, or a mapping of state to probability.
    actions : list of labels
        Each is tried in every state.
    discount : float or "average"
        As in `MDP`.
    parts : list of str, optional
        For states that are tuples, the name of each entry. `outcomes` then gets named tuples, and
        tables have a column for each part. By default, the fields of a named tuple in `start`.
    max_states : int
        The search is refused once it finds more, so that a rule whose states never end is caught.
    progress : callable, optional
        Gets a `Step` with the number of states found so far.

    Returns
    -------
    MDP
        Its states are sorted or, if they have no order, stand as they were found.

    Raises
    ------
    InputError
        If `outcomes` fails, or gives no distribution. The message names the state and the action.
        Also if there are more than `max_states` states.
    TooLargeError
        If the model needs more memory than the process may have.
    """
    if not callable(outcomes):
        raise InputError(f"outcomes must be a function of a state and an action, not {outcomes!r}")
    as_criterion(discount)
    names = Labels.of("action", actions)
    if not names:
        raise InputError("actions must list at least one action")
    chances = _start_chances(start)
    first = next(iter(chances))
    fields = getattr(first, "_fields", ())
    if parts is None:
        part_names, shown = tuple(fields if len(fields) > 1 else ()), None
    else:
        part_names = tuple(map(str, Labels.of("part", parts)))
        if len(part_names) < 2:
            raise InputError("parts names the entries of states that are tuples, so two or more")
        shown = named_state(part_names)
    search = _Search(list(chances), part_names, count(max_states, "max_states"))
    matrix = search.run(outcomes, names, shown)

    states, order = _sorted(search.states, part_names)
    matrix = matrix[(order[:, None] * len(names) + np.arange(len(names))).ravel()]
    matrix.indices = np.argsort(order)[matrix.indices].astype(matrix.indices.dtype)
    matrix.has_sorted_indices = False
    allowed = np.zeros(len(states) * len(names), bool)
    allowed[search.allowed] = True
    allowed = allowed.reshape(len(states), len(names))[order]
    pairs = Pairs(states, names, allowed, np.asarray(~allowed.any(axis=1)))
    try:
        matrix = normalised(
            matrix, allowed.ravel(), lambda row: f"the probabilities of {pairs.pair(row)}"
        )
    except InputError as error:
        raise InputError(
            f"{error}. If two outcomes can be the same state, give a list of (next state, "
            "probability), since a dict keeps only one of them"
        ) from None
    given = np.pad(floats(list(chances.values()), "start"), (0, len(states) - len(chances)))
    row = normalised(csr(given[None, order]), np.ones(1, bool), lambda _: "the start probabilities")
    # A list of several states says where to explore from, but not how often each is the start.
    stated = is_labelled(start) or len(chances) == 1
    return MDP.assembled(pairs, matrix, discount, row.toarray().ravel(), start_is_given=stated)


def _start_chances(start: Any) -> dict[Hashable, Any]:
    if is_labelled(start):
        states, chances = split(start)
    else:
        states = [start] if isinstance(start, str | tuple) or not np.iterable(start) else [*start]
        chances = [1 / len(states) for _ in states]
    if not states:
        raise InputError("start must hold at least one state")
    result: dict[Hashable, Any] = {}
    for state, chance in zip(states, chances, strict=True):
        label = tuple(state) if isinstance(state, list | np.ndarray) else state
        try:
            result[label] = result.get(label, 0) + chance
        except TypeError:
            raise InputError(
                f"start gives {chance!r} for {state!r}; a state is a number, a text or a tuple of "
                "those, and its probability is a number"
            ) from None
    return result


class _Search:
    """A breadth-first search. States are numbered as they are found."""

    def __init__(self, start: list[Hashable], parts: tuple[str, ...], max_states: int) -> None:
        self.parts, self.max_states = parts, max_states
        self.states: list[Any] = []
        self.numbers: dict[Hashable, int] = {}
        self.allowed = array("q")
        """The number s·A + a of each allowed pair."""
        for state in start:
            self.add(state)

    def add(self, state: Any) -> int:
        """Number a new state."""
        if self.parts and not (isinstance(state, tuple) and len(state) == len(self.parts)):
            raise InputError(f"the state {state!r} is no tuple ({', '.join(self.parts)})")
        number = self.numbers[state] = len(self.states)
        self.states.append(state)
        if number >= self.max_states:
            raise self.endless()
        return number

    def endless(self) -> InputError:
        """The error for too many states, with the part that seems to have no bound."""
        cause = f"The latest are {listing(self.states[-3:])}"
        if self.parts:
            sizes = [len(set(column)) for column in zip(*self.states, strict=True)]
            cause += f", and {self.parts[np.argmax(sizes)]} has taken {max(sizes):,} values"
        return InputError(
            f"more than {self.max_states:,} states can be reached. {cause}. If they never end, cap "
            "what grows, round what is fractional, or return None for every action at a last "
            "step. If the model is that large, raise max_states"
        )

    def run(
        self,
        outcomes: Callable[[Any, Any], Any],
        actions: Labels,
        shown: Callable[[Any], Any] | None,
    ) -> Sparse:
        """Find all states, and give the matrix with a row for each pair, as yet unchecked."""
        ends, successors, chances = array("q", [0]), array("q"), array("d")
        number_of, report_at = self.numbers.get, 0
        for done, label in enumerate(self.states):  # The list grows meanwhile.
            if len(ends) + len(chances) > report_at:
                report_at += REPORT_EVERY
                announce(f"listing states: {len(self.states):,} found")
                require_room(done, len(actions), len(chances), "the model so far")
            state = label if shown is None else shown(label)
            for action in actions:
                found = None
                try:
                    if (found := outcomes(state, action)) is not None:
                        listed = False
                        for successor, chance in _items(found):
                            listed = True
                            if chance != 0:
                                chances.append(chance)
                                number = number_of(successor)
                                successors.append(self.add(successor) if number is None else number)
                        if listed:
                            self.allowed.append(len(ends) - 1)
                except Exception as error:
                    if len(self.states) > self.max_states:
                        raise
                    raise _failure(error, found, f"state {label!r}, action {action!r}") from error
                ends.append(len(chances))
        shape = len(ends) - 1, len(self.states)
        return sparse.csr_array((np.asarray(chances), successors, ends), shape)


def _items(found: Any) -> Any:
    return found.items() if type(found) is dict or is_labelled(found) else found


def _failure(error: Exception, found: Any, where: str) -> InputError:
    """The error for a call of `outcomes` that failed, or whose answer `found` cannot be read."""
    if found is None or hasattr(found, "__next__"):
        return failure("outcomes", where, error)
    return InputError(
        f"outcomes gave {found!r:.200} for {where}: {error}. It must give a mapping of next states "
        "to probabilities, a list of such pairs, or None"
    )


def _sorted(states: list[Any], parts: tuple[str, ...]) -> tuple[Labels, Ints]:
    """The labels in their order, and the number under which each was found."""
    if not parts:
        order = _order(states)
        return Labels.of("state", [states[i] for i in order]), np.array(order)
    levels, codes = [], []
    for name, column in zip(parts, zip(*states, strict=True), strict=True):
        values = list(dict.fromkeys(column))
        places = {values[i]: place for place, i in enumerate(_order(values))}
        levels.append(Labels.of(name, places))
        codes.append(np.fromiter(map(places.__getitem__, column), np.intp, len(states)))
    rows = np.lexsort(codes[::-1])
    return joined(levels, [own[rows] for own in codes]), rows


def _order(labels: list[Any]) -> list[int]:
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        return list(range(len(labels)))

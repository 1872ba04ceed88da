"""Features, rewards and policies that are given as functions, turned into tables.

A function's positional parameters say what it depends on: (state), (state, action) or (state,
action, next state). Its state is that of the original model, without the step, context or
destination that a transformation added. It asks for one of those by a keyword-only parameter.

No function is kept, so results can be saved, and sent to other processes.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import index_of, is_labelled, listing, split
from irl_opt.model.labels.parts import NEXT, numbered
from irl_opt.model.mdp import MDP
from irl_opt.model.moves import from_matrices
from irl_opt.numerics.arrays import Floats, Ints, entry_rows

BY_STATE, BY_PAIR, BY_MOVE = 1, 2, 3
"""How many positional arguments a function takes."""


def named_state(parts: Sequence[str]) -> Callable[[Any], Any]:
    """What turns a state's tuple into one whose parts can be read by name."""
    return partial(tuple.__new__, namedtuple("State", parts, rename=True))


def failure(what: str, where: str, error: Exception) -> InputError:
    """The error for a user's function that raised one."""
    return InputError(f"{what} raised {type(error).__name__} for {where}: {error}")


def tabulated(mdp: MDP, values: Any, what: str) -> Any:
    """A function, or matrices by transition, as a table. Anything else stays as it is."""
    if not callable(values):
        return from_matrices(mdp, values, what)
    calls = _Calls.of(mdp, values, what)
    return calls.table(calls.numbers(calls.results, what))


def tabulated_features(mdp: MDP, function: Callable[..., Any]) -> list[tuple[Hashable, Any]]:
    """The name and the table of each feature, from one function that gives them all.

    It gives a list of the same length each time, or a mapping in which what is left out is 0.
    """
    calls = _Calls.of(mdp, function, "the function of the features")
    rows, columns = calls.results, dict[Hashable, list[Any]]()
    for i, row in enumerate(rows):
        if is_labelled(row) and is_labelled(rows[0]):
            items = row.items()
        elif np.ndim(row) == np.ndim(rows[0]) == 1 and len(row) == len(rows[0]):
            items = enumerate(row)
        else:
            raise InputError(
                f"the function of the features gave {row!r:.200} for {calls.where(i)}; it must "
                "always give a mapping of names to numbers, or always a list of the same length"
            )
        for name, value in items:
            if name not in columns:
                columns[name] = [0.0] * len(rows)
            columns[name][i] = value
    return [
        (name, calls.table(calls.numbers(values, f"the feature {name!r}")))
        for name, values in columns.items()
    ]


def tabulated_policy(mdp: MDP, function: Callable[..., Any]) -> Floats:
    """S×A, from a function of the state that gives an action, their probabilities, or None."""
    calls = _Calls.of(mdp, function, "the policy", states=np.flatnonzero(~mdp.terminal))
    table = np.zeros(mdp.shape)
    for s, i in zip(calls.states.tolist(), calls.call.tolist(), strict=True):
        if (choice := calls.results[i]) is None:
            continue
        where = f"the policy in state {mdp.states[s]!r}"
        actions, chances = split(choice) if is_labelled(choice) else ([choice], [1.0])
        for action, chance in zip(actions, chances, strict=True):
            if not isinstance(chance, Real | np.bool_):
                raise InputError(f"{where} gives {action!r} the probability {chance!r}")
            if chance != 0:
                table[s, mdp.action_position(s, action, where)] += chance
    return table


@dataclass(eq=False)
class _Calls:
    """A function's results in some places: states, allowed pairs or possible moves.

    Places that give it the same arguments, such as a state at every step, share one call.
    """

    mdp: MDP
    states: Ints
    pairs: Ints | None
    successors: Ints | None
    call: Ints
    """For each place, the position of its result."""
    firsts: Ints
    """For each result, its first place."""
    keywords: list[str]
    """The parts of the state that the function asked for by name."""
    results: list[Any]

    @classmethod
    def of(
        cls, mdp: MDP, function: Callable[..., Any], what: str, states: Ints | None = None
    ) -> _Calls:
        """Call it everywhere, or in these `states` alone, which allows no other argument."""
        arity, keywords = _parameters(mdp, function, what)
        if states is not None and arity != BY_STATE:
            raise InputError(f"{what} must be a function of the state alone")
        pairs: Ints | None = None
        successors = mdp.matrix.indices if arity == BY_MOVE else None
        if arity != BY_STATE:
            pairs = np.flatnonzero(mdp.allowed) if arity == BY_PAIR else entry_rows(mdp.matrix)
            states = pairs // mdp.n_actions
        elif states is None:
            states = np.arange(mdp.n_states)

        original, index = mdp.over(mdp.states.parts[mdp.stacking.added :])
        labels: Sequence[Any] = original.states
        if len(original.states.parts) > 1:
            labels = list(map(named_state(original.states.parts), labels))
        arguments = [(labels, index[states])]
        if pairs is not None:
            arguments.append(mdp.action_names(pairs))
        if successors is not None:
            arguments.append((labels, index[successors]))
        arguments += [(level, codes[states]) for level, codes in map(mdp.states.part, keywords)]
        call, firsts = numbered([codes for _, codes in arguments])

        def with_keywords(*values: Any) -> Any:
            return function(*values[:arity], **dict(zip(keywords, values[arity:], strict=True)))

        calls = cls(mdp, states, pairs, successors, call, firsts, keywords, [])
        columns = [map(values.__getitem__, codes[firsts].tolist()) for values, codes in arguments]
        try:
            for values in zip(*columns, strict=True):
                calls.results.append(with_keywords(*values) if keywords else function(*values))
        except Exception as error:
            raise failure(what, calls.where(len(calls.results)), error) from error
        return calls

    def where(self, result: int) -> str:
        """The first place of a result, for a message."""
        mdp, at = self.mdp, self.firsts[result]
        if self.pairs is None:
            return mdp.state(int(self.states[at]))
        if self.successors is None or mdp.links is not None:
            return mdp.pair(int(self.pairs[at]))
        return f"{mdp.pair(int(self.pairs[at]))}, next state {mdp.states[self.successors[at]]!r}"

    def numbers(self, results: list[Any], what: str) -> Floats:
        """A finite number for each place, from one for each call."""
        values = np.full(len(results), np.nan)
        if all(issubclass(kind, Real | np.bool_) for kind in set(map(type, results))):
            values[:] = results
        else:
            for i, result in enumerate(results):
                with suppress(TypeError, ValueError):
                    values[i] = np.nan if isinstance(result, str | bytes) else float(result)
        if not (finite := np.isfinite(values)).all():
            i = int(finite.argmin())
            raise InputError(f"{what} is {results[i]!r:.200} for {self.where(i)}, not a number")
        return np.asarray(values[self.call])

    def table(self, values: Floats) -> Any:
        """An array of shape S or S×A or, for moves, a Series by state, action and next state."""
        mdp = self.mdp
        if self.pairs is None:
            return values
        if self.successors is None or mdp.links is not None:  # A link has one next state.
            return np.bincount(self.pairs, values, mdp.allowed.size).reshape(mdp.shape)
        # Only the parts that the function saw label it, so that it holds at any step or context.
        at, original = self.firsts, mdp.states.parts[mdp.stacking.added :]
        columns = (
            mdp.states.columns(self.states[at])
            | mdp.actions.columns(self.pairs[at] % mdp.n_actions)
            | mdp.states.columns(self.successors[at], NEXT)
        )
        seen = {*self.keywords, *original, "action", *(NEXT + part for part in original)}
        return pd.Series(values[at], index_of({x: columns[x] for x in columns if x in seen}))


def _parameters(mdp: MDP, function: Callable[..., Any], what: str) -> tuple[int, list[str]]:
    """How many positional arguments it takes, and the parts of the state that it asks for."""
    try:
        parameters = list(signature(function).parameters.values())
    except ValueError:  # Some built-in functions do not tell.
        return BY_STATE, []
    parts = mdp.states.parts
    ordinary = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    # A parameter with a default is left to it, as `k` in `lambda state, k=k: ...`.
    names = [
        p.name
        for p in parameters
        if p.kind in ordinary and (p.default is p.empty or p.name in ("action", *parts))
    ]
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name in parts]
    original = parts[mdp.stacking.added :]
    misread = [x for x in names if x in parts and x != "state" and (x,) != original]
    if misread:
        raise InputError(
            f"{what} has the parameter {misread[0]!r}, but is given whole states, as in (state, "
            f"action). To get that part, make it keyword-only: (state, action, *, {misread[0]})"
        )
    if len(names) > BY_MOVE or names[:1] == ["action"]:
        raise InputError(
            f"{what} has the parameters {listing(names)}, but must take (state), (state, action) "
            "or (state, action, next_state)"
        )
    return max(len(names), BY_STATE), keywords

"""Matching a log's states to those of a model whose states have parts, such as (step, state)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.parts import STEP, joined, lookup, parts_meant
from irl_opt.model.mdp import MDP
from irl_opt.numerics.arrays import Ints, Mask


def placed(
    mdp: MDP,
    own: Labels,
    columns: list[Ints],
    steps: Callable[[Labels], Ints],
    where: Callable[[int], str],
) -> list[Ints]:
    """Recode each row's state and next state from the log's `own` labels to the model's.

    If those labels have no part for the step, the function `steps` supplies each row's step.
    """
    parts = mdp.states.parts
    own = unpacked(own)
    meant = parts_meant(own.parts, parts, mdp.stacking.added) or []
    lacking = [x for x in parts if x not in meant and len(mdp.states.part(x)[0]) > 1]
    if not meant or set(lacking) - {STEP}:
        wanted = [part for part in parts if part != STEP]
        raise InputError(
            f"the log's states are ({', '.join(own.parts)}), but the model's are "
            f"({', '.join(parts)}); name a column for each part, as in state={wanted} "
            f"(--state {','.join(wanted)})"
        )
    step = steps(mdp.states.part(STEP)[0]) if lacking else np.zeros(0, int)
    results = []
    for ahead, column in enumerate(columns):  # The next state is one step ahead.
        rows = np.flatnonzero(column != ABSENT)
        codes = []
        for level in mdp.states.levels:
            if level.kind in meant:
                values, at = own.part(own.parts[meant.index(level.kind)])
                at = at[column[rows]]
            elif level.kind in lacking:
                numbers, at = np.unique(step[rows] + ahead, return_inverse=True)
                values = Labels.distinct(STEP, numbers.tolist())
            else:
                values, at = level, np.zeros(len(rows), int)
            codes.append(level.locate(values)[at])
            if (unknown := np.flatnonzero(codes[-1] == ABSENT)).size:
                value, place = values[at[unknown[0]]], where(rows[unknown[0]])
                if level.kind in lacking:
                    raise InputError(
                        f"{place} reaches step {value}, but the model's steps run from "
                        f"{level[0]} to {level[-1]}; check the horizon, or pass step=False (--step "
                        "none) if every episode begins at the first step and has no gap"
                    )
                raise level.unknown(value, place)
        found = lookup(mdp.states.codes, codes)
        if (unknown := np.flatnonzero(found == ABSENT)).size:
            i = unknown[0]
            label = tuple(x[y[i]] for x, y in zip(mdp.states.levels, codes, strict=True))
            raise InputError(f"{where(rows[i])} names the state {label!r}, which the model lacks")
        results.append(np.full(len(column), ABSENT))
        results[-1][rows] = found
    return results


def steps_from_zero(written: Ints | None, time: Ints, deciding: Mask, horizon: int) -> Ints:
    """Each row's step, from the whole numbers `written` in the log, or else its `time`.

    The numbers are used as written, unless they cover the whole horizon from another start, as
    weeks 1 to 12 do. They are then shifted to start at 0.
    """
    if written is None or not deciding.any():
        return time
    first, last = int(written.min()), int(written[deciding].max())
    if last - first >= horizon - 1:
        return written - first
    if first == 1:
        raise InputError(
            f"the log's steps run from 1 to {last}, which does not show whether 1 is the first of "
            f"the model's {horizon} steps or the second; count them from 0, or pass step=False "
            "(--step none) if every episode begins at the first and has no gap"
        )
    return written


def unpacked(states: Labels) -> Labels:
    """Labels that are tuples, as labels with parts that have no names."""
    if len(states.parts) > 1 or not all(isinstance(x, tuple) for x in states):
        return states
    rows = [x for x in states if isinstance(x, tuple)]
    if len({len(x) for x in rows}) > 1:
        return states
    columns = enumerate(zip(*rows, strict=True))
    levels = [Labels.distinct(f"part {i + 1}", column) for i, column in columns]
    return joined(levels, [np.arange(len(rows))] * len(levels))

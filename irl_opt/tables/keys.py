"""Which of a model's states and actions each row of a table names."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import ABSENT, Labels, listing
from irl_opt.model.labels.pairs import Pairs
from irl_opt.model.labels.parts import lookup, parts_meant
from irl_opt.numerics.arrays import Ints
from irl_opt.tables.column import Column
from irl_opt.tables.links import keys_in
from irl_opt.tables.reader import Table


def parts_of(table: Table, model: Pairs) -> list[str] | None:
    """The part of the model's states that each of the table's columns of states holds.

    It is None where they hold whole states.
    """
    parts, columns = model.states.parts, table.states
    meant = parts_meant([x.title for x in columns], parts, model.stacking.added)
    if len(columns) == 1 and len(parts) > 1:
        first = columns[0].select(slice(1)).values()[0]
        is_part = meant is not None and model.states.part(meant[0])[0].find(first) is not None
        if not is_part and model.states.find(first) is not None:
            return None
    if meant is None and not (len(parts) == 1 and isinstance(model.states[0], tuple)):
        raise InputError(
            f"{table.name} has its states in {listing(x.title for x in columns)}, but the model's "
            f"are ({', '.join(parts)}); name a column for each part with state= (--state)"
        )
    return meant


def states_in(table: Table, model: Pairs, *, strict: bool = True) -> tuple[Pairs, Ints]:
    """The model as the table's columns see it, and each row's state there.

    It is ABSENT where the model has each part but not that combination or, unless `strict`, where
    it lacks one of them.
    """

    def positions(column: Column, labels: Labels) -> Ints:
        return column.positions(labels) if strict else column.filled().find(labels)

    if (meant := parts_of(table, model)) is None:
        return model, positions(_as_one(table.states), model.states)
    view, by_part = model.over(meant)[0], dict(zip(meant, table.states, strict=True))
    levels, codes = zip(*map(model.states.part, view.states.parts), strict=True)
    asked = [positions(by_part[level.kind], level) for level in levels]
    if view is model and len(levels) == 1:
        return view, asked[0]
    return view, np.append(model.over(meant)[1], ABSENT)[lookup(codes, asked)]


def links_in(column: Column, ids: Column | None, view: Pairs, state: Ints) -> Ints:
    """The action that leads from each row's state to the node in `column`, by the link in `ids`."""
    if (links := view.links) is None:
        raise InputError(f"{column.where(0)}: the links differ by context, so add its column")
    keys = np.full(len(state), ABSENT) if ids is None else keys_in(ids, links)
    leading = links.leading(state, column.positions(links.nodes), keys)
    column.refuse(leading.sum(axis=1) == 0, "is on no route that goes on from this row's state")
    problem = "is reached by parallel links; say which in a column link_id, or link= (--link)"
    column.refuse(leading.sum(axis=1) > 1, problem)
    return np.asarray(leading.argmax(axis=1))


def link_role(model: Pairs, name: Hashable) -> dict[str, Hashable]:
    """For a `Schema`: the column of the links' ids, which only a network has."""
    return {} if model.links is None else {LINK: name}


def lacking(view: Pairs, model: Pairs) -> str:
    """For a message on repeated rows: the parts that could tell them apart."""
    parts = [part for part in model.states.parts if part not in view.states.parts]
    return f", or name the column of {listing(parts)} with state= (--state)" if parts else ""


def _as_one(columns: list[Column]) -> Column:
    if len(columns) == 1:
        return columns[0]
    rows: list[Hashable] = list(zip(*(x.filled().values() for x in columns), strict=True))
    cells = np.fromiter(rows, object, len(rows))
    return replace(columns[0], title=tuple(x.title for x in columns), cells=cells, separator=None)

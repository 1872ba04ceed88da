"""The long table of a policy, in and out."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import ABSENT, index_of
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import as_partial_policy
from irl_opt.model.probability import normalised
from irl_opt.numerics.arrays import csr, entry_rows
from irl_opt.runtime.call import as_call
from irl_opt.tables.column import first_repeat
from irl_opt.tables.header import ColumnNames, Schema
from irl_opt.tables.keys import lacking, link_role, links_in, states_in
from irl_opt.tables.numbers import probabilities
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.types import PolicyLike


@as_call
def read_policy(
    source: Source,
    mdp: MDP,
    *,
    state: ColumnNames = None,
    action: Hashable = None,
    next_state: Hashable = None,
    probability: Hashable = None,
    link: Hashable = None,
) -> pd.Series[Any] | pd.DataFrame:
    """Read a policy from the table `state,action[,probability]`.

    States with parts have a column for each. A policy that lacks one holds for all its values. In a
    network, `next_state` stands in place of `action`.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    mdp : MDP
        The model whose states and actions the table names.
    state, action, next_state, probability : column name, optional
        The table's own names for these columns, with a list for states that have parts.
    link : column name, optional
        In a network, the ids that tell parallel links apart.

    Returns
    -------
    Series or DataFrame
        Actions by state or, with probabilities, states by actions. Terminal states are left out,
        and so are states that have no row. In a network it is next states by state, or
        probabilities by state and next state.

    Raises
    ------
    InputError
        If a row does not fit the model.
    """
    mdp = as_mdp(mdp, "read_policy")
    choice = {"action": action} if mdp.links is None else {"next_state": next_state}
    optional = {"probability": probability, **link_role(mdp, link)}
    given = {"state": state, **choice, **optional}
    schema = Schema("policy", ("state", *choice), (*optional,), given, parts=mdp.states.parts)
    return _policy(read_table(source, schema), mdp)


def _policy(table: Table, model: MDP) -> pd.Series[Any] | pd.DataFrame:
    mdp, state = states_in(table, model)
    table.columns["state"].refuse(state == ABSENT, "makes no state with the rest of its row")
    acting = ~mdp.terminal[state]
    columns = {role: column.select(acting) for role, column in table.columns.items()}
    here, state = columns["state"], state[acting]
    if model.links is None:
        action = columns["action"].positions(mdp.actions)
    else:
        action = links_in(columns["next_state"], columns.get(LINK), mdp, state)
    stochastic = "probability" in columns
    probability = probabilities(columns["probability"]) if stochastic else np.ones(len(state))
    pair = state * mdp.n_actions + action
    if repeat := first_repeat(pair if stochastic else state):
        row, earlier = repeat
        what = mdp.pair(int(pair[row])) if stochastic else mdp.state(state[row])
        raise InputError(
            f"{here.place(row)} repeats {what} of {here.place(earlier)}; remove one row"
            f"{'' if stochastic else ' or add a probability column'}{lacking(mdp, model)}; "
            "recover and fit also take a log of decisions, from read_log or as --log"
        )
    if (rows := np.flatnonzero((probability > 0) & ~mdp.allowed[state, action])).size:
        barred = mdp.pair(int(pair[rows[0]]))
        raise InputError(f"{here.place(rows[0])} uses {barred}, which is not allowed")
    if not len(state):
        raise InputError(f"{table.name} has no action for any state that is not terminal")
    given = np.bincount(state, minlength=mdp.n_states) > 0
    index = index_of(mdp.states.columns(np.flatnonzero(given)))
    if not stochastic:
        names, at = mdp.action_names(np.sort(pair))
        return pd.Series(names.pandas[at], index, name=names.kind)

    def describe(s: int) -> str:
        return f"{here.place(np.argmax(state == s))}: the probabilities in state {mdp.states[s]!r}"

    written = csr(sparse.coo_array((probability, (state, action)), mdp.shape))
    matrix = normalised(written, given, describe)
    if mdp.links is not None:
        used = entry_rows(matrix) * mdp.n_actions + matrix.indices
        return pd.Series(matrix.data, pd.MultiIndex.from_frame(mdp.pair_frame(used)))
    return pd.DataFrame(matrix.toarray()[given], index, mdp.actions.pandas)


def policy_frame(mdp: MDP, probabilities: PolicyLike) -> pd.DataFrame:
    """The table that `read_policy` takes.

    Parameters
    ----------
    mdp : MDP
        The model.
    probabilities : PolicyLike
        An action for each state, or S×A probabilities.

    Returns
    -------
    DataFrame
        `state,action`, and `probability` if some are below 1. States with parts have a column for
        each, and a network has `next_state` in place of `action`.
    """
    policy = as_partial_policy(mdp, probabilities).ravel()
    used = np.flatnonzero(policy)
    frame = mdp.pair_frame(used)
    return frame if (policy[used] == 1).all() else frame.assign(probability=policy[used])

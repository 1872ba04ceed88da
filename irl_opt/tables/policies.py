"""The long table of a policy, in and out."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from irl_opt.arrays import csr
from irl_opt.errors import InputError
from irl_opt.model.labels import listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.policy import USE_FIT, as_policy
from irl_opt.model.probability import normalised
from irl_opt.tables.column import first_repeat
from irl_opt.tables.header import Schema
from irl_opt.tables.numbers import probabilities
from irl_opt.tables.reader import Source, Table, read_table
from irl_opt.types import PolicyLike


def read_policy(
    source: Source,
    mdp: MDP,
    *,
    state: Hashable = None,
    action: Hashable = None,
    probability: Hashable = None,
) -> pd.Series[Any] | pd.DataFrame:
    """Read a policy from the table `state,action[,probability]`.

    Parameters
    ----------
    source : path or DataFrame
        The table. A file is read by its suffix.
    mdp : MDP
        The model whose states and actions the table names.
    state, action, probability : column name, optional
        The table's own names for these columns.

    Returns
    -------
    Series or DataFrame
        Actions by state or, with probabilities, states by actions. Terminal states are left out.

    Raises
    ------
    InputError
        If a state that is not terminal has no row, or a row does not fit the model.
    """
    mdp = as_mdp(mdp, "read_policy")
    given = {"state": state, "action": action, "probability": probability}
    table = read_table(source, Schema("policy", ("state", "action"), ("probability",), given))
    return _policy(table, mdp)


def _policy(table: Table, mdp: MDP) -> pd.Series[Any] | pd.DataFrame:
    state = table.columns["state"].positions(mdp.states)
    acting = ~mdp.terminal[state]
    columns = {role: column.select(acting) for role, column in table.columns.items()}
    here, state, action = columns["state"], state[acting], columns["action"].positions(mdp.actions)
    stochastic = "probability" in columns
    probability = probabilities(columns["probability"]) if stochastic else np.ones(len(state))
    pair = state * mdp.n_actions + action
    if repeat := first_repeat(pair if stochastic else state):
        row, earlier = repeat
        what = mdp.pair(int(pair[row])) if stochastic else f"state {mdp.states[state[row]]!r}"
        raise InputError(
            f"{here.place(row)} repeats {what} of {here.place(earlier)}; remove one row"
            f"{'' if stochastic else ' or add a probability column'}; {USE_FIT}"
        )
    if (rows := np.flatnonzero((probability > 0) & ~mdp.allowed[state, action])).size:
        used = mdp.pair(int(pair[rows[0]]))
        raise InputError(f"{here.place(rows[0])} uses {used}, which is not allowed")
    if (absent := np.setdiff1d(np.flatnonzero(~mdp.terminal), state)).size:
        states = listing(mdp.states.pick(absent))
        raise InputError(f"{table.name} has no action for state {states}; {USE_FIT}")
    index = mdp.states.pandas[~mdp.terminal]
    if not stochastic:
        return pd.Series(mdp.actions.pandas[action[np.argsort(state)]], index, name="action")

    def describe(s: int) -> str:
        return f"{here.place(np.argmax(state == s))}: the probabilities in state {mdp.states[s]!r}"

    written = csr(sparse.coo_array((probability, (state, action)), mdp.shape))
    matrix = normalised(written, ~mdp.terminal, describe)
    return pd.DataFrame(matrix.toarray()[~mdp.terminal], index, mdp.actions.pandas)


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
        `state,action`, and `probability` if some are below 1.
    """
    policy = as_policy(mdp, probabilities).ravel()
    used = np.flatnonzero(policy)
    frame = mdp.pair_frame(used)
    return frame if (policy[used] == 1).all() else frame.assign(probability=policy[used])

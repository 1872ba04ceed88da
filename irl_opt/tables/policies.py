"""The long table of a policy, in and out."""

from __future__ import annotations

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
from irl_opt.tables.column import repeats
from irl_opt.tables.header import Schema
from irl_opt.tables.numbers import probabilities
from irl_opt.tables.reader import Source, read_table


def read_policy(source: Source, mdp: MDP) -> pd.Series[Any] | pd.DataFrame:
    """A policy from the table `state,action[,probability]`, without the terminal states.

    It is a Series of actions by state or, with probabilities, a DataFrame of states by actions.
    """
    mdp = as_mdp(mdp, "read_policy")
    table = read_table(source, Schema("policy", ("state", "action"), ("probability",)))
    state = table.columns["state"].positions(mdp.states)
    acting = ~mdp.terminal[state]
    columns = {role: column.select(acting) for role, column in table.columns.items()}
    here, state, action = columns["state"], state[acting], columns["action"].positions(mdp.actions)
    stochastic = "probability" in columns
    probability = probabilities(columns["probability"]) if stochastic else np.ones(len(state))
    pair = state * mdp.n_actions + action
    for row, earlier in repeats(pair if stochastic else state):
        what = mdp.pair(int(pair[row])) if stochastic else f"state {mdp.states[state[row]]!r}"
        raise InputError(
            f"{here.place(row)} repeats {what} of {here.place(earlier)}; remove one row"
            f"{'' if stochastic else ' or add a probability column'}; {USE_FIT}"
        )
    for i in np.flatnonzero((probability > 0) & ~mdp.allowed[state, action])[:1]:
        raise InputError(f"{here.place(i)} uses {mdp.pair(int(pair[i]))}, which is not allowed")
    if (absent := np.setdiff1d(np.flatnonzero(~mdp.terminal), state)).size:
        raise InputError(
            f"{table.name} has no action for state {listing(mdp.states.pick(absent))}; {USE_FIT}"
        )
    index = mdp.states.pandas[~mdp.terminal]
    if not stochastic:
        return pd.Series(mdp.actions.pandas[action[np.argsort(state)]], index, name="action")
    matrix = normalised(
        csr(sparse.coo_array((probability, (state, action)), mdp.shape)),
        ~mdp.terminal,
        lambda s: (
            f"{here.place(np.argmax(state == s))}: the probabilities in state {mdp.states[s]!r}"
        ),
    )
    return pd.DataFrame(matrix.toarray()[~mdp.terminal], index, mdp.actions.pandas)


def policy_frame(mdp: MDP, probabilities: Any) -> pd.DataFrame:
    """The table that `read_policy` takes. It has probabilities only if some are below 1."""
    policy = as_policy(mdp, probabilities).ravel()
    used = np.flatnonzero(policy)
    frame = mdp.pair_frame(used)
    return frame if (policy[used] == 1).all() else frame.assign(probability=policy[used])

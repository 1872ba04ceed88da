"""A saved reward, whether it is a table or the JSON record of a result."""

import json
import os
from collections.abc import Hashable
from pathlib import Path

import pandas as pd

from irl_opt.errors import InputError
from irl_opt.model.labels.names import listing
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.rewards import as_reward
from irl_opt.numerics.arrays import Floats
from irl_opt.runtime.call import as_call
from irl_opt.tables.header import ColumnNames, Schema
from irl_opt.tables.keys import link_role
from irl_opt.tables.reader import Source, read_table
from irl_opt.tables.values import values_by_key

JSON_VERSIONS = (1,)


@as_call
def read_reward(
    source: Source,
    mdp: MDP,
    *,
    state: ColumnNames = None,
    action: Hashable = None,
    next_state: ColumnNames = None,
    reward: Hashable = None,
    link: Hashable = None,
) -> Floats:
    """A reward as `save` or `--out` wrote it, or any table `state[,action][,next_state],reward`.

    Parameters
    ----------
    source : path or DataFrame
        A table, or the .json file of a result that has a reward.
    mdp : MDP
        The model whose states and actions it names.
    state, action, next_state, reward : column name, optional
        A table's own names for these columns, with a list for states that have parts.
    link : column name, optional
        In a network, the ids that tell parallel links apart.

    Returns
    -------
    numpy.ndarray
        Of shape S or S×A, in the MDP's order, with every digit that was saved.

    Raises
    ------
    InputError
        If the file holds no reward, or one that does not fit the model.
    """
    mdp = as_mdp(mdp, "read_reward")
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".json":
        return _reward_in_table(
            source, mdp, state=state, action=action, next_state=next_state, reward=reward, link=link
        )
    table = _reward_in_record(Path(source))
    try:
        return _reward_in_table(table, mdp)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _reward_in_table(
    source: Source, mdp: MDP, link: Hashable = None, **names: ColumnNames
) -> Floats:
    names |= link_role(mdp, link)
    keys = ("action", "next_state", *link_role(mdp, link))
    schema = Schema("reward", ("state", "reward"), keys, names, parts=mdp.states.parts)
    table = read_table(source, schema)
    return as_reward(mdp, values_by_key(table, mdp, [table.columns["reward"]])[0], table.name)


def _reward_in_record(path: Path) -> pd.DataFrame:
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}") from None
    if not isinstance(record, dict) or "version" not in record:
        raise InputError(
            f"{path} is no result that irl-opt saved; give any other reward as a table "
            "state[,action],reward"
        )
    if record["version"] not in JSON_VERSIONS:
        raise InputError(
            f"{path} has version {record['version']!r}, and this irl-opt reads only "
            f"{listing(JSON_VERSIONS)}; a higher number needs a newer irl-opt"
        )
    rows = record.get("reward")
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{path} holds a result of the kind {record.get('kind')!r}, with no reward by state; "
            "those of recover, solve and fit have one"
        )
    # As objects, whole-numbered labels stay whole beside a missing one.
    return pd.DataFrame(rows, dtype=object)

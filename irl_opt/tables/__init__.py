"""Files and frames in and out."""

from irl_opt.tables.features import read_features
from irl_opt.tables.logs import read_log
from irl_opt.tables.networks import read_network
from irl_opt.tables.policies import policy_frame, read_policy
from irl_opt.tables.rewards import read_reward
from irl_opt.tables.transitions import read_mdp, transitions_frame
from irl_opt.tables.writer import write_table

__all__ = [
    "policy_frame",
    "read_features",
    "read_log",
    "read_mdp",
    "read_network",
    "read_policy",
    "read_reward",
    "transitions_frame",
    "write_table",
]

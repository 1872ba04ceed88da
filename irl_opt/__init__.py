"""Inverse reinforcement learning by linear programming, with every answer checked."""

from irl_opt.errors import InfeasibleError, InputError, IrlError, SolverError, UnboundedError
from irl_opt.model.mdp import MDP
from irl_opt.model.planning import Plan, plan
from irl_opt.model.toy_text import from_gymnasium, gymnasium_reward

__all__ = [
    "MDP",
    "InfeasibleError",
    "InputError",
    "IrlError",
    "Plan",
    "SolverError",
    "UnboundedError",
    "from_gymnasium",
    "gymnasium_reward",
    "plan",
]

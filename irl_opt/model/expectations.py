"""Feature expectations, μ = E[Σₜ γᵗ φ(sₜ, aₜ)], so that a reward φ·w is worth μ·w.

They are linear in the occupancy x(s, a), the expected discounted number of times that a is taken
in s. A policy has one occupancy, and an occupancy has the policy π(a | s) = x(s, a) / Σ x(s, ·).
Under the average, x is a share of all steps in the long run, and μ a mean per step.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import pandas as pd

from irl_opt.errors import InputError, SolverError
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.behaviour import BehaviourLike, as_behaviour
from irl_opt.model.logs.log import ABSENT, Log, last_rows, whole_episodes
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.model.planning.chain import Chain
from irl_opt.model.policy import policy_of, uniform_policy
from irl_opt.model.reachability import way_to
from irl_opt.numerics.arrays import Floats, Mask, csr
from irl_opt.runtime.call import as_call
from irl_opt.types import FeaturesLike

NEGLIGIBLE_SHARE = 1e-13
"""The share of an occupancy's sum below which an entry is rounding."""


@as_call
def feature_expectations(
    mdp: MDP, expert: BehaviourLike, *, features: FeaturesLike | None = None
) -> pd.Series[float]:
    """Compute the expected discounted total of each feature under an expert.

    Parameters
    ----------
    mdp : MDP
        The model.
    expert : BehaviourLike
        A policy, or episodes: a `Log`, or for each episode a list of state indices or of (state,
        action) index pairs.
    features : FeaturesLike, optional
        By default one per state.

    Returns
    -------
    pandas.Series
        μ by feature name. For a policy it is exact, from the MDP's start. For episodes it is their
        mean, and only what was seen counts: an episode that was cut off is not padded.

    Raises
    ------
    InputError
        If the expert or the features do not fit the MDP.
    """
    checked = as_features(as_mdp(mdp, "feature_expectations"), features)
    return by_name(checked, expectations(checked, as_behaviour(mdp, expert)))


def by_name(features: Features, values: Floats, name: str = "expectation") -> pd.Series[float]:
    """Label one value for each feature with its name."""
    return pd.Series(values, features.names.pandas.rename("name"), name=name)


def expectations(features: Features, behaviour: Chain | Log) -> Floats:
    """μ of a policy's chain, or its estimate from a log that is aligned with the MDP."""
    if isinstance(behaviour, Chain):
        return np.asarray(np.maximum(behaviour.visits(), 0.0) @ behaviour.collected(features))
    return np.asarray(sum(np.asarray(seen_visits(x, behaviour) @ x.matrix) for x in features.parts))


def seen_visits(features: Features, log: Log) -> Floats:
    """The discounted visits per episode to each row of one of `Features.parts`.

    Under the average they are shares of all the steps that were seen.
    """
    criterion = features.mdp.criterion
    episodes = whole_episodes(log).sum() if criterion.depends_on_start else log.n_episodes
    counts = (_pair_counts if features.per_action else _state_counts)(features.mdp, log)
    return criterion.mean_visits(counts, episodes)


def occupancy_of(chain: Chain) -> Floats:
    """S×A: the expected discounted number of times that each action is taken."""
    return np.maximum(chain.visits(), 0.0)[:, None] * chain.policy


def chain_with(mdp: MDP, occupancy: Floats, tolerance: float) -> Chain:
    """The policy that has this S×A occupancy, to within a share `tolerance` of its sum.

    Without discounting, an occupancy can hold a cycle that nothing leads into. No policy has it
    exactly, but mixing in a small share of the uniform policy comes within the tolerance.
    """
    if mdp.criterion.always_has_values:
        return Chain(mdp, policy_of(mdp, occupancy))
    total = occupancy.sum()
    kept = np.where(occupancy > NEGLIGIBLE_SHARE * total, occupancy, 0.0)
    visited = np.asarray(kept.any(axis=1))
    # A state that is never visited heads for an end, or under the average for the visited states.
    way = way_to(mdp.matrix, mdp.terminal if mdp.terminal.any() else visited)
    elsewhere = np.flatnonzero(~visited & ~mdp.terminal)
    filled = kept.copy()
    filled[elsewhere, way[elsewhere]] = 1.0
    with suppress(InputError, SolverError):
        chain = Chain(mdp, policy_of(mdp, filled))
        if np.abs(occupancy_of(chain) - occupancy).sum() <= tolerance * max(total, 1.0):
            return chain
    uniform = occupancy_of(Chain(mdp, uniform_policy(mdp)))
    share = tolerance / 10 * min(max(total, 1.0) / max(uniform.sum(), 1.0), 1.0)
    return Chain(mdp, policy_of(mdp, kept * (uniform > 0) + share * uniform))


def stated_rows(log: Log) -> Mask:
    """The rows whose next state is known, and has no row of its own."""
    return np.asarray((log.next_state != ABSENT) & np.append(np.diff(log.time) != 1, True))


def _state_counts(mdp: MDP, log: Log) -> Floats:
    weight, stated = log.weight * mdp.gamma**log.time, stated_rows(log)
    counts = np.bincount(log.state, weight, mdp.n_states)
    counts += np.bincount(log.next_state[stated], mdp.gamma * weight[stated], mdp.n_states)
    # Where the log says only that an action ended the episode, the model says where it led.
    unstated = log.terminated & log.acted & (log.next_state == ABSENT)
    endings = csr(mdp.matrix[log.pairs[unstated]] * mdp.terminal)
    chance: Floats = np.asarray(endings.sum(axis=1))
    share = np.divide(weight[unstated], chance, out=np.zeros(len(chance)), where=chance > 0)
    return np.asarray(counts + mdp.gamma * (share @ endings))


def _pair_counts(mdp: MDP, log: Log) -> Floats:
    acted = log.acted
    # An episode's last row needs no action, unless it was cut off in a log of states only.
    action_optional = last_rows(log.episode) & (acted.any() | log.terminated)
    if (missing := ~acted & ~action_optional).any():
        row = int(missing.argmax())
        raise InputError(f"the features depend on the action, but {log.where(row)} has none")
    weight = log.weight * mdp.gamma**log.time
    return np.asarray(np.bincount(log.pairs[acted], weight[acted], mdp.allowed.size), float)

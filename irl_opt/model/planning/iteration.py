"""Policy iteration, for every criterion.

Between two evaluations, sweeps of value iteration look further ahead than one step. No policy is
worse than the one before, and the search ends when no action gains more than rounding. Without
discounting, a better policy can close a new recurrent class; `recurrence.py` deals with that.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from irl_opt.errors import InputError, SolverError
from irl_opt.model.bellman import NEARLY_ONE
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain, chain_of, finest_size, q_values
from irl_opt.model.planning.recurrence import with_values
from irl_opt.model.policy import uniform_policy
from irl_opt.model.reachability import hops_from, hops_to, possible_moves, way_to
from irl_opt.numerics.arrays import Floats, Ints, Mask, selector
from irl_opt.numerics.fill import FactorSize, dense_factor_size
from irl_opt.numerics.linear import COSTLY, factor_cost
from irl_opt.numerics.tolerances import IMPROVEMENT_TOL, ROUNDING, TOLERANCE
from irl_opt.runtime.call import keep_pace

SWEEPS = 30
"""The most sweeps of value iteration between two evaluations. Each carries a gain one state on."""
SWEPT_ACTIONS = 200
"""Sweeps × the actions of a state, at which the sweeps cost about as much as an evaluation."""
SHORTCUT_EVERY = 5
"""After this many evaluations, a gain may have further to go than sweeps can carry it."""
ROUGH_ROUNDS, ROUGH_PRODUCTS = 100, 40
"""Of modified policy iteration: the most rounds, and the products of each partial evaluation."""
SETTLED_ROUNDS = 3
"""It ends when so many rounds in a row have changed no action."""
FINE_ROUNDS = 5
"""The most last steps by precise values. Their rounding could make ties take turns for ever."""
SLOW = 1e8
"""Steps to end or to settle, beyond which a policy's values are too rough to start from."""


@dataclass(frozen=True, eq=False)
class _Evaluated:
    """An action for each state, with the chain and the values of that policy."""

    actions: Ints
    chain: Chain
    values: Floats

    @classmethod
    def of(cls, chain: Chain, reward: Floats, near: Floats | None, gain: float = 0.0) -> _Evaluated:
        """Evaluate a deterministic policy, from values that are `near` its own up to a gain."""
        guess = None if near is None else chain.system.with_gain(near, gain)
        return cls(chain.policy.argmax(axis=1), chain, chain.values(reward, guess))

    @property
    def gain(self) -> float:
        return self.chain.system.gain(self.values)


def better_policies(mdp: MDP, reward: Floats, known: list[Chain]) -> Iterator[tuple[Chain, Floats]]:
    """Ever better deterministic policies with their values. The last one is optimal.

    The search starts from the `known` policies, if there are any. It raises `PayingCycleError` if
    no policy that has values is optimal.
    """
    policy = _first_policy(mdp, reward, known)
    yield policy.chain, policy.values
    # No action leaves the visitable states, so they can be planned first. Under the average that
    # fixes the gain, against which a cycle among the other states is then judged.
    visitable = mdp.criterion.visitable(mdp.matrix, mdp.start)
    for states in filter(np.any, (visitable, ~visitable)):
        seen, stalled = set[int](), False
        while True:
            # Policy improvement. After a stall, only a gain that a certificate would see counts.
            share = TOLERANCE if stalled else IMPROVEMENT_TOL
            greedy, size = _greedy(reward, policy, policy.values, states, share)
            if np.array_equal(greedy, policy.actions):
                break
            if (key := hash(policy.actions.tobytes())) in seen:
                raise SolverError("rounding keeps planning from ending; use a smaller discount")
            seen.add(key)
            # Policy evaluation
            shortcut = len(seen) % SHORTCUT_EVERY == 0
            before, policy = policy, _successor(reward, policy, greedy, states, size, shortcut)
            yield policy.chain, policy.values
            stalled = hash(policy.actions.tobytes()) in seen or _is_rounding(before, policy, size)
            del before  # Its chain is as large as the next one.
    for _ in range(FINE_ROUNDS):
        if (finer := _finer(reward, policy)) is None:
            break
        policy = finer
        yield policy.chain, policy.values


def sweeps(mdp: MDP, reward: Floats, values: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Value iteration: each sweep's A×S table Q, which the next overwrites, and its maxima V."""
    # Rows are actions here, since NumPy reduces along a long axis far faster than a short one.
    now = np.where(mdp.allowed, reward.reshape(mdp.n_states, -1), -np.inf)
    now[mdp.terminal, 0] = values[mdp.terminal]
    now, q = np.ascontiguousarray(now.T), np.empty(mdp.shape[::-1])
    while True:
        keep_pace("improving a policy")
        ahead = np.asarray(mdp.matrix @ (mdp.gamma * values))
        values = np.add(now, ahead.reshape(mdp.shape).T, out=q).max(axis=0)
        yield q, values


def _first_policy(mdp: MDP, reward: Floats, known: list[Chain]) -> _Evaluated:
    """A policy that has values, and is a good guess."""
    values = np.zeros(mdp.n_states)
    if mdp.criterion.always_has_values:
        rough = known[-1].system.solve.iterates if known else _is_costly_to_factorise(mdp)
        # The uniform policy reaches every reward from everywhere, so its values point the way.
        if chains := known or ([] if rough else [Chain(mdp, uniform_policy(mdp))]):
            values = np.maximum.reduce([chain.solve(chain.earned(reward)) for chain in chains])
        if rough:
            actions, values = _modified_policy_iteration(mdp, reward, values)
        else:
            actions = _greedy_after_sweeps(mdp, reward, values)
        return _Evaluated.of(chain_of(mdp, actions), reward, values)
    for chain in reversed(known):
        likeliest = chain_of(mdp, chain.policy.argmax(axis=1))
        if chain.mdp is not mdp or not np.array_equal(likeliest.policy, chain.policy):
            chain = likeliest  # Otherwise the known chain's factor serves again.
        with suppress(InputError, SolverError):
            if chain.horizon < SLOW:
                return _Evaluated.of(chain, reward, None)
    if _is_costly_to_factorise(mdp):
        actions, values = _modified_policy_iteration(mdp, reward, values)
        with suppress(InputError, SolverError):
            if (chain := chain_of(mdp, actions)).horizon < SLOW:
                return _Evaluated.of(chain, reward, values)
    return _Evaluated.of(chain_of(mdp, _direct_way(mdp, reward)), reward, None)


def _modified_policy_iteration(mdp: MDP, reward: Floats, values: Floats) -> tuple[Ints, Floats]:
    """A policy that greedy steps no longer change, with rough values. It need not have values.

    Each round evaluates its policy by a few products only. Where an exact evaluation takes
    hundreds, this finds a policy that is nearly always optimal for the cost of two of those.
    """
    table = np.broadcast_to(reward.reshape(mdp.n_states, -1), mdp.shape)
    every, actions = np.arange(mdp.n_states), mdp.allowed.argmax(axis=1)
    values, unchanged = np.where(mdp.terminal, table[:, 0], values), 0
    for done in range(ROUGH_ROUNDS):
        # Policy improvement, in which a tie keeps the action.
        q = q_values(mdp, reward, values)
        best = q.argmax(axis=1)
        gains = q[every, best] > q[every, actions] + ROUNDING * np.abs(values)
        actions, unchanged = np.where(gains, best, actions), 0 if gains.any() else unchanged + 1
        if unchanged == SETTLED_ROUNDS:
            break
        if not unchanged or not done:
            moves, earned = mdp.matrix[every * mdp.n_actions + actions], table[every, actions]
            moves.data *= mdp.gamma
        keep_pace(f"improving rough policy {done + 1}")
        # Partial evaluation
        for _ in range(ROUGH_PRODUCTS):
            values = moves @ values
            values += earned
    return actions, values


def _is_costly_to_factorise(mdp: MDP) -> bool:
    """Whether its policies are evaluated by iteration. Those with one next state have no fill."""
    n, outcomes = mdp.n_states, mdp.matrix.nnz / max(int(mdp.allowed.sum()), 1)

    def is_costly(size: FactorSize) -> bool:
        return factor_cost(size, n, outcomes * n) >= COSTLY

    return outcomes > 1 and is_costly(dense_factor_size(mdp.matrix)) and is_costly(mdp.factor_size)


def _direct_way(mdp: MDP, reward: Floats) -> Ints:
    """Without discounting, actions that surely end or that have one recurrent class."""
    if mdp.criterion.must_end:
        return way_to(mdp.matrix, mdp.terminal)
    # Head for the best reward that can be reached from everywhere.
    candidates = mdp.allowed & mdp.criterion.visitable(mdp.matrix, mdp.start)[:, None]
    table = np.where(candidates, reward.reshape(mdp.n_states, -1), -np.inf)
    state, action = divmod(int(table.argmax()), mdp.n_actions)
    actions = way_to(mdp.matrix, np.arange(mdp.n_states) == state)
    actions[state] = action
    return actions


def _greedy(
    reward: Floats, policy: _Evaluated, values: Floats, states: Mask | bool, share: float
) -> tuple[Ints, Floats]:
    """The policy with the best action in those of the states where that gains enough.

    That is a `share` of the size of the state's comparison, which is given too. Only the terms of
    the two actions that are compared enter it, so a huge penalty on a third hides nothing.
    """
    mdp = policy.chain.mdp
    every, q = np.arange(mdp.n_states), q_values(mdp, reward, values)
    best, terms = q.argmax(axis=1), q_values(mdp, np.abs(reward), np.abs(values))
    size = np.maximum(terms[every, best], terms[every, policy.actions]).clip(0)
    # Values decay without end far from all rewards, and the smallest reward says when to stop.
    margin = share * (size + finest_size(reward))
    gains = states & (q[every, best] > q[every, policy.actions] + margin)
    return np.where(gains, best, policy.actions), size


def _finer(reward: Floats, policy: _Evaluated) -> _Evaluated | None:
    """A better policy, where so many steps count that the level of the values hid its gains."""
    chain = policy.chain
    if IMPROVEMENT_TOL * chain.horizon > TOLERANCE:
        with suppress(InputError, SolverError):
            coarse, fine = chain.precise_values(chain.earned(reward), policy.values)
            differences = coarse - np.median(coarse) + (fine - np.median(fine))
            actions, _ = _greedy(reward, policy, differences, True, TOLERANCE)
            if not np.array_equal(actions, policy.actions):
                return _Evaluated.of(chain_of(chain.mdp, actions), reward, coarse, policy.gain)
    return None


def _successor(
    reward: Floats, policy: _Evaluated, greedy: Ints, states: Mask, size: Floats, shortcut: bool
) -> _Evaluated:
    """A better policy, evaluated. It starts from the `greedy` step, and looks further ahead.

    With `shortcut`, it also tries heading straight for the states that the step improves.
    """
    mdp, start, values, gain = policy.chain.mdp, greedy, policy.values, policy.gain

    def evaluated(actions: Ints) -> _Evaluated:
        actions = with_values(policy.chain, reward, policy.gain, actions)
        return _Evaluated.of(chain_of(mdp, actions), reward, values, gain)

    if shortcut:
        with suppress(SolverError):
            way = _toward(mdp, greedy, greedy != policy.actions)
            other = evaluated(np.where(states, way, greedy))
            rounding = IMPROVEMENT_TOL * policy.chain.system.gain(size)
            if other.gain > gain + rounding:
                return other
            if other.gain >= gain - rounding:
                higher = other.values > values + IMPROVEMENT_TOL * size
                start = np.where(higher, other.actions, greedy)
                values = np.where(higher, other.values, values)
    if mdp.criterion.always_has_values:
        return evaluated(_greedy_after_sweeps(mdp, reward, values))
    try:
        return evaluated(_look_ahead(mdp, reward - gain, values, start, states, size))
    except SolverError:
        # Without discounting, a policy on the way can take too long to settle for its values to be
        # computed, as between two wells of a queue. Under a slight discount every policy has
        # values, and the best one is nearly the best without it.
        discounted = better_policies(mdp.with_discount(NEARLY_ONE), reward - gain, [])
        best = deque(discounted, maxlen=1)[0][0].policy.argmax(axis=1)
        other = evaluated(np.where(states, best, greedy))
        if other.gain < gain or _is_rounding(policy, other, size):
            raise
        return other


def _n_sweeps(mdp: MDP) -> int:
    return int(np.clip(SWEPT_ACTIONS * mdp.n_states / max(int(mdp.allowed.sum()), 1), 2, SWEEPS))


def _greedy_after_sweeps(mdp: MDP, reward: Floats, values: Floats) -> Ints:
    q, _ = next(islice(sweeps(mdp, reward, values), _n_sweeps(mdp) - 1, None))
    return np.asarray(q.argmax(axis=0))


def _look_ahead(
    mdp: MDP, reward: Floats, values: Floats, start: Ints, states: Mask, size: Floats
) -> Ints:
    """The policy after sweeps of value iteration, in each of which a tie keeps the action.

    So a new cycle closes only if it pays more than the policy did.
    """
    n = mdp.n_states
    entries, margin = start * n + np.arange(n), np.where(states, IMPROVEMENT_TOL * size, np.inf)
    for q, best in islice(sweeps(mdp, reward, values), _n_sweeps(mdp)):
        beaten = np.flatnonzero(best - q.take(entries) > margin + IMPROVEMENT_TOL * np.abs(best))
        entries[beaten] = q[:, beaten].argmax(axis=0) * n + beaten
    return entries // n


def _toward(mdp: MDP, actions: Ints, improved: Mask) -> Ints:
    """The actions on the likeliest paths from `improved`, and elsewhere the shortest way there."""
    moves = chain_of(mdp, actions).matrix
    likeliest = selector(np.asarray(moves.argmax(axis=1)).ravel(), mdp.n_states, ~mdp.terminal)
    likeliest.eliminate_zeros()
    on_path = np.isfinite(hops_from(likeliest, improved))
    hops = hops_to(possible_moves(mdp.matrix), on_path)
    ahead = (mdp.matrix @ np.minimum(hops, mdp.n_states)).reshape(mdp.shape)
    nearest = np.where(mdp.allowed, ahead, np.inf).argmin(axis=1)
    return np.where(on_path | np.isinf(hops), actions, nearest)


def _is_rounding(before: _Evaluated, after: _Evaluated, size: Floats) -> bool:
    """Exact values never fall, so a rise that is hardly larger than the falls is rounding."""
    if after.gain - before.gain > IMPROVEMENT_TOL * after.chain.system.gain(size):
        return False
    rise = after.values - before.values
    shares = (rise - after.chain.system.gain(rise)) / (size + np.abs(after.values) + 1e-300)
    # Under the average, values do fall, and by much, when the recurrent class changes.
    return bool(shares.max() <= -4 * shares.min() <= TOLERANCE)

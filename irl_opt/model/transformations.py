"""Finite horizons and several contexts, each as an ordinary MDP whose states have one more part."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from irl_opt.errors import InputError
from irl_opt.model.criterion import as_criterion
from irl_opt.model.evidence import stacked_counts
from irl_opt.model.labels.links import merged
from irl_opt.model.labels.names import ABSENT, Labels
from irl_opt.model.labels.pairs import Pairs, Stacking
from irl_opt.model.labels.parts import STEP, prefixed, union
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Ints, csr, entry_rows
from irl_opt.runtime.arguments import count
from irl_opt.runtime.call import as_call
from irl_opt.runtime.memory import require_memory
from irl_opt.types import Discount

STATE_BYTES, PAIR_BYTES, TRANSITION_BYTES = 200, 30, 80
"""At the peak, while a stacked model is made."""


@as_call
def unroll(mdp: MDP | Sequence[MDP], horizon: int, *, discount: Discount = 1) -> MDP:
    """The MDP over (step, state) of a task that ends after `horizon` decisions.

    It starts at step 0, and the states at step `horizon` are terminal. So are the original terminal
    states, at every step. Features, rewards and policies of the original model hold at each step.
    A value given by state is collected at the horizon too, as in any terminal state. One given by
    state and action is not, since no action is taken there.

    Parameters
    ----------
    mdp : MDP or list of MDP
        The model, or one for each of the `horizon` steps, all with the same states. The first
        gives the start. Their discounts are not used.
    horizon : int
        The number of decisions.
    discount : float
        Of the result.

    Returns
    -------
    MDP
        Its states are those of step 0, in their original order, then those of step 1, and so on.

    Raises
    ------
    InputError
        If a list has another length than `horizon`, or its models have different states.
    TooLargeError
        If the result needs more memory than the process may have.
    """
    horizon = count(horizon, "horizon")
    as_criterion(discount).require_total("a finite horizon")
    listed = isinstance(mdp, list | tuple)
    models = [as_mdp(x, "unroll") for x in (mdp if isinstance(mdp, list | tuple) else [mdp])]
    if listed and len(models) != horizon:
        raise InputError(
            f"a horizon of {horizon} needs one model for each step, but there are {len(models)}"
        )
    first, times = models[0], 1 if listed else horizon
    require_room(
        (horizon + 1) * first.n_states,
        first.n_actions,
        times * sum(x.matrix.nnz for x in models),
        f"the model over {horizon:,} steps",
    )
    members = models * times
    members.append(members[-1])
    steps = Labels.of(STEP, None, horizon + 1)
    reached = [
        (step + 1) * first.n_states + _next_positions(members[step], members[step + 1], step)
        for step in range(horizon)
    ]
    start = np.pad(first.start, (0, horizon * first.n_states))
    return _stacked(steps, members, reached, discount, start)


@as_call
def combine(mdps: Mapping[Any, MDP], *, part: str = "context") -> MDP:
    """One MDP over (context, state), from several that share one reward.

    The contexts may be sites, seasons, or one expert before and after a change. No transition joins
    two of them. Features and policies may be given for all contexts at once, or as a mapping of
    each context to its own. Without features, each state has one weight in all contexts.

    Parameters
    ----------
    mdps : mapping of name to MDP
        They need the same discount, which is not "average", but may differ in their states and
        actions, which are matched by label.
    part : str
        The name of the new part of the state, and so of its column in tables.

    Returns
    -------
    MDP
        Its states are those of each context in turn. It starts in each context equally often.

    Raises
    ------
    InputError
        If the models differ in their discount, or in the parts of their states.
    """
    if not isinstance(mdps, Mapping) or not mdps:
        raise InputError("combine takes a mapping of each context's name to its MDP")
    if not isinstance(part, str) or not part:
        raise InputError(f"part must be the name of a column, not {part!r}")
    names, members = Labels.of(part, mdps), [as_mdp(x, "combine") for x in mdps.values()]
    for name, member in zip(names, members, strict=True):
        if member.discount != members[0].discount:
            raise InputError(
                f"the {part} {name!r} has the discount {member.discount}, and {names[0]!r} has "
                f"{members[0].discount}; give them the same, or declare an Expert for each"
            )
    if len(members) > 1:
        members[0].criterion.require_separable(part)
    offsets = np.cumsum([0, *(x.n_states for x in members)])
    n_actions, n_transitions = max(x.n_actions for x in members), sum(x.matrix.nnz for x in members)
    require_room(offsets[-1], n_actions, n_transitions, f"combining {len(members):,} models")
    reached = [offsets[i] + np.arange(x.n_states) for i, x in enumerate(members)]
    start = np.concatenate([x.start for x in members]) / len(members)
    return _stacked(names, members, reached, members[0].discount, start)


def require_room(n_states: int, n_actions: int, n_transitions: int, what: str) -> None:
    """Refuse to stack a model of this size if the process has no room for it."""
    require_memory(
        n_states * (STATE_BYTES + PAIR_BYTES * n_actions) + TRANSITION_BYTES * n_transitions,
        f"{what}, with {n_states:,} states and {n_actions:,} actions,",
        "Make it smaller, or use more memory",
    )


def _next_positions(now: MDP, then: MDP, step: int) -> Ints:
    """The position of each state of one step's model in the next step's model."""
    if now.states is then.states or now.states == then.states:
        return np.arange(now.n_states)
    for own, other, at in ((now, then, step), (then, now, step + 1)):
        if (missing := other.states.locate(own.states) == ABSENT).any():
            raise InputError(
                f"the models of steps {step} and {step + 1} need the same states, but only that of "
                f"step {at} has {own.states[missing.argmax()]!r}"
            )
    return then.states.locate(now.states)


def _stacked(
    names: Labels, members: list[MDP], reached: list[Ints], discount: Discount, start: Floats
) -> MDP:
    """Each member's states in turn, with its next states renumbered as `reached` says.

    The states of a last member that has no entry there are terminal.
    """
    first = members[0]
    for name, member in zip(names, members, strict=True):
        if member.states.parts != first.states.parts:
            raise InputError(
                f"the states of {names.kind} {name!r} are ({', '.join(member.states.parts)}), but "
                f"those of {names[0]!r} are ({', '.join(first.states.parts)})"
            )
    states = prefixed(names, [x.states for x in members])
    actions, columns = union([x.actions for x in members])
    offsets = np.cumsum([0, *(x.n_states for x in members)])
    entries = []
    for member, offset, own, targets in zip(members, offsets, columns, reached, strict=False):
        s, a = np.divmod(entry_rows(member.matrix), member.n_actions)
        pairs = (offset + s) * len(actions) + own[a]
        entries.append((member.matrix.data, pairs, targets[member.matrix.indices]))
    chances, rows, successors = map(np.concatenate, zip(*entries, strict=True))
    shape = len(states) * len(actions), len(states)
    matrix = csr(sparse.coo_array((chances, (rows, successors)), shape))
    allowed = np.diff(matrix.indptr).reshape(len(states), len(actions)) > 0
    networks, links = [x.links for x in members[: len(reached)] if x.links is not None], None
    if len(networks) == len(reached):
        links = merged(states.levels[-1], networks, rows, (len(states), len(actions)))
    alike = all(x.states == first.states and x.actions == first.actions for x in members)
    stacking = Stacking(
        added=1 + min(x.stacking.added for x in members),
        repeated=1 + min(x.stacking.repeated for x in members) if alike else 0,
        members=tuple(members),
    )
    terminal = np.asarray(~allowed.any(axis=1))
    pairs = Pairs(states, actions, allowed, terminal, links=links, stacking=stacking)
    given, moving = any(member.start_is_given for member in members), members[: len(reached)]
    if evidence := stacked_counts([x.evidence for x in moving], [x.matrix.nnz for x in moving]):
        evidence = replace(evidence, placing=evidence.placing[np.lexsort((successors, rows))])
    return MDP.assembled(pairs, matrix, discount, start, start_is_given=given, evidence=evidence)

"""Observed episodes, as coded arrays that need no MDP."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from irl_opt.errors import InputError
from irl_opt.model.labels.links import LINK
from irl_opt.model.labels.names import ABSENT as ABSENT
from irl_opt.model.labels.names import Labels, listing
from irl_opt.model.labels.parts import NEXT, STEP
from irl_opt.model.logs import trips
from irl_opt.model.logs.placing import placed, steps_from_zero, unpacked
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.runtime.call import as_call

MOST_ROWS = 50_000_000
"""Of a log that is made here, and not read."""


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Rows of observed states and actions, sorted by episode and step.

    Make one with `read_log`, `sample_log` or `as_log`. Each array has an entry for each row.

    Attributes
    ----------
    episodes, states, actions : Labels
        The labels, in the order that the arrays refer to.
    episode, state : array of int
        Positions among those labels.
    action : array of int
        A position, or -1 in a final state and throughout a log of states only.
    time : array of int
        Steps since the episode's first row, gaps included: a row is discounted by γ^time.
    next_state : array of int
        A position, or -1 before a gap and in an episode's last row, unless the source states it.
        A state that is stated there has no row of its own.
    terminated : array of bool
        True in the last row of an episode that ended of itself and was not cut off. It ended in
        `next_state` if that is known, else in `state` if the row has no action.
    line : array of int
        Where the row stood in its table.
    source : str
        What `line` counts, such as "log.csv, line". Empty for episodes that came from no table.
    weight : array of int or float
        How many times the row counts. Where it is the same throughout each episode, it is the
        number of such episodes.
    step : array of int or None
        The numbers in the table's column of steps, if they count steps.
    tallied : bool
        Whether the rows are totals, as in a table of `state,action,count`. They then have no
        order, `time` is 0 in all, and the log does not show where episodes start.
    link, destination : array of labels or None
        What the table's columns of links and of destinations hold, which only a network reads.
    by_link : bool
        Whether the states are the links themselves, since the table has no nodes.
    """

    episodes: Labels
    states: Labels
    actions: Labels
    episode: Ints
    state: Ints
    action: Ints
    time: Ints
    next_state: Ints
    terminated: Mask
    line: Ints
    source: str
    weight: NDArray[Any]
    step: Ints | None = None
    tallied: bool = False
    link: trips.Cells | None = None
    destination: trips.Cells | None = None
    by_link: bool = False

    def __len__(self) -> int:
        return len(self.state)

    def __repr__(self) -> str:
        return (
            f"Log({len(self)} rows, {len(self.episodes)} episodes, {len(self.states)} states, "
            f"{len(self.actions)} actions)"
        )

    def to_frame(self) -> pd.DataFrame:
        """Give the log as a table that `read_log` reads back.

        Returns
        -------
        pandas.DataFrame
            ``episode,step,state,action``, with a column for each part of the state, and a blank
            where there is no action. ``next_state``, ``terminated`` and ``count`` are there only
            if they add something. Totals have no steps.
        """
        columns: dict[str, Any] = {}
        if not self.tallied or len(self.episodes) < len(self):
            columns["episode"] = self.episodes.pandas[self.episode]
        if not self.tallied:
            columns[STEP] = self.time if self.step is None else self.step
        if not self.by_link:
            columns |= self.states.columns(self.state)
        trip = {LINK: self.link, "destination": self.destination}
        columns |= {name: x for name, x in trip.items() if x is not None and (x != "").any()}
        if self.acted.any():
            columns |= _with_blanks(self.actions, self.action)
        implied = ABSENT if self.tallied else successors(self.time, self.state)
        if not self.by_link and (self.next_state != implied).any():
            columns |= _with_blanks(self.states, self.next_state, NEXT)
        if self.terminated.any():
            columns["terminated"] = self.terminated
        if self.tallied or (self.weight != 1).any():
            columns["frequency" if "count" in columns else "count"] = self.weight
        return pd.DataFrame(columns)

    def where(self, row: int | np.integer[Any]) -> str:
        """The origin of a row, for a message."""
        if self.source:
            return f"{self.source} {self.line[row]}"
        return f"episode {self.episodes[self.episode[row]]!r}, step {self.time[row]}"

    @property
    def acted(self) -> Mask:
        """Which rows have an action."""
        return np.asarray(self.action != ABSENT)

    @property
    def pairs(self) -> Ints:
        """The pair s·A + a of each row. It is valid only where `acted`."""
        return self.state * len(self.actions) + self.action

    @property
    def first_states(self) -> Ints:
        """The first state of each episode that has rows."""
        return self.state[self._first_rows]

    @property
    def _first_rows(self) -> Mask:
        return np.roll(last_rows(self.episode), 1)

    @property
    def episode_weights(self) -> NDArray[Any] | None:
        """How many times each episode that has rows counts. None if the rows of one differ."""
        first = self._first_rows
        return self.weight[first] if (first[1:] | (np.diff(self.weight) == 0)).all() else None

    @property
    def n_episodes(self) -> float:
        """The number of episodes, each as many times as it counts."""
        weights = self.episode_weights
        return float(self._first_rows.sum() if weights is None else weights.sum())

    def start(self) -> Floats:
        """The share of the episodes that begin in each state, or of the rows if they are totals."""
        first = self._first_rows | self.tallied
        # Weights that differ within an episode are those of its decisions, and not of its start.
        weighted = self.tallied or self.episode_weights is not None
        weights = self.weight[first] if weighted else None
        counts = np.bincount(self.state[first], weights, len(self.states))
        return np.asarray(counts / counts.sum())

    def counts(self) -> NDArray[Any]:
        """Count how often each action was taken in each state.

        Returns
        -------
        numpy.ndarray
            S×A: the sum of the rows' weights, of their type.
        """
        shape, acted = (len(self.states), len(self.actions)), self.acted
        counts = np.bincount(self.pairs[acted], self.weight[acted], shape[0] * shape[1])
        return counts.astype(self.weight.dtype).reshape(shape)

    def select(self, rows: Mask | Ints) -> Log:
        """Some of the rows, with the same label tables."""
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def align(self, mdp: MDP) -> Log:
        """This log in the MDP's own states and actions, matched by label.

        As in a policy, an action in a terminal state is ignored. So are the rows with which a
        simulator pads an episode that has reached one. If the model's states have a step and the
        log's do not, the log's steps give it. In a network, the nodes or links passed give the
        actions, and a trip with no destination is bound for its last node.

        Parameters
        ----------
        mdp : MDP
            The model whose labels the log names.

        Returns
        -------
        Log
            With the labels of `mdp`.

        Raises
        ------
        InputError
            If a row names an unknown label, uses a pair that is not allowed, or goes on after a
            terminal state.
        """
        if self.states is mdp.states or len(mdp.states.parts) == 1:
            state, next_state = self._recode(self.states, mdp.states, self.state, self.next_state)
        else:
            own, columns = self.states, [self.state, self.next_state]
            if mdp.links is not None:
                own, columns = self._as_trips(mdp)
            state, next_state = placed(mdp, own, columns, self._steps, self.where)
        ended = mdp.terminal[state]
        (action,) = self._recode(self.actions, mdp.actions, np.where(ended, ABSENT, self.action))
        if (forbidden := (action != ABSENT) & ~mdp.allowed[state, action]).any():
            i = forbidden.argmax()
            pair = mdp.pair(int(state[i] * mdp.n_actions + action[i]))
            raise InputError(f"{self.where(i)} uses {pair}, which is not allowed")
        padding = np.r_[False, ended[:-1] & (np.diff(self.episode) == 0)] & (not self.tallied)
        if (moved := padding & (state != np.roll(state, 1))).any():
            i = moved.argmax()
            raise InputError(
                f"{self.where(i)} goes on after the terminal state {mdp.states[state[i - 1]]!r}; "
                "start a new episode there"
            )
        arrived = (next_state != ABSENT) & mdp.terminal[next_state] & last_rows(self.episode)
        log = replace(
            self,
            states=mdp.states,
            actions=mdp.actions,
            state=state,
            action=action,
            next_state=np.where(ended, ABSENT, next_state),
            terminated=self.terminated | ended | arrived,
            destination=None,
            by_link=False,
        )
        log = log.select(~padding) if padding.any() else log
        if mdp.links is not None and not log.acted.any():
            action = trips.links_taken(mdp, log.state, log.next_state, log.link, log.where)
            log = replace(log, action=action)
        return replace(log, link=None)

    def _as_trips(self, mdp: MDP) -> tuple[Labels, list[Ints]]:
        """Labels over destinations and nodes, and each row's state and next state among them."""
        own, columns = unpacked(self.states), [self.state, self.next_state]
        if self.by_link and self.link is not None:
            ends = trips.nodes_of_links(mdp, self.link, self.destination, self.time, self.where)
            others = [x[self.state] for x in own.codes[:-1]]
            levels = [*own.levels[:-1], mdp.states.levels[-1]]
            own, columns = trips.restated(levels, [[*others, x] for x in ends], list(ends))
        final = last_rows(self.episode)
        last = np.flatnonzero(final)[np.cumsum(final) - final]
        return trips.with_destinations(mdp, own, columns, self.destination, last, self.where)

    def with_actions(self, mdp: MDP) -> Log:
        """Like `align`, but a log of states only gets the action that each of its moves shows.

        Parameters
        ----------
        mdp : MDP
            The model whose labels the log names.

        Returns
        -------
        Log
            With an action in each row whose next state is known. A log that has actions keeps them.

        Raises
        ------
        InputError
            As `align` does, and if no action or more than one can make one of the moves.
        """
        return self.align(mdp)._with_inferred_actions(mdp)

    def _with_inferred_actions(self, mdp: MDP) -> Log:
        rows = np.flatnonzero(self.next_state != ABSENT)
        if self.acted.any() or not rows.size:
            return self
        keys = self.state[rows].astype(np.int64) * mdp.n_states + self.next_state[rows]
        moves, move = np.unique(keys, return_inverse=True)
        here, there = np.divmod(moves, mdp.n_states)
        pairs = (here[:, None] * mdp.n_actions + np.arange(mdp.n_actions)).ravel()
        chances = mdp.matrix[pairs, there.repeat(mdp.n_actions)]
        possible = np.asarray(chances).reshape(len(moves), -1) > 0
        # Dropping ambiguous moves would bias a fit towards actions that their moves identify.
        if (unclear := (possible.sum(axis=1) != 1)[move]).any():
            i = unclear.argmax()
            actions = listing(mdp.actions.pick(np.flatnonzero(possible[move[i]])))
            problem = f"which each of {actions} can do; name the log's column of actions"
            raise InputError(
                f"{self.where(rows[i])} moves from {mdp.states[here[move[i]]]!r} to "
                f"{mdp.states[there[move[i]]]!r}, "
                + (problem if actions else "which no action does")
            )
        action = np.full(len(self), ABSENT)
        action[rows] = possible.argmax(axis=1)[move]
        return replace(self, action=action)

    def _steps(self, known: Labels) -> Ints:
        deciding = self.acted | (self.next_state != ABSENT)
        return steps_from_zero(self.step, self.time, deciding, horizon=len(known) - 1)

    def _recode(self, own: Labels, known: Labels, *columns: Ints) -> list[Ints]:
        if own is known:
            return list(columns)
        unknown = ABSENT - 1
        found = [unknown if at is None else at for at in map(known.find, own)]
        recoded = [np.array([*found, ABSENT])[codes] for codes in columns]
        for codes, result in zip(columns, recoded, strict=True):
            if (rows := np.flatnonzero(result == unknown)).size:
                raise known.unknown(own[codes[rows[0]]], self.where(rows[0]))
        return recoded


def whole_episodes(log: Log) -> NDArray[Any]:
    """The weight of each episode, for a method that needs whole episodes and not mere decisions."""
    if log.tallied or (weights := log.episode_weights) is None:
        problem = "are totals" if log.tallied else "have weights that differ within an episode"
        raise InputError(
            f"this needs whole episodes, but the log's rows {problem}; give each row of an episode "
            "the number of such episodes, or pass weight=False (--weight none) to ignore the column"
        )
    return weights


def written_out(log: Log) -> Log:
    """The log with each episode repeated as many times as it counts."""
    times = whole_episodes(log)
    if (times == 1).all():
        return log
    if times.dtype.kind == "f" or log.weight.sum() > MOST_ROWS:
        raise InputError(
            "this repeats each episode as many times as it counts, so the log's weights must be "
            f"whole numbers, and add up to at most {MOST_ROWS:,}"
        )
    ends = np.flatnonzero(last_rows(log.episode)) + 1
    lengths = np.diff(ends, prepend=0).repeat(times)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    rows = (ends.repeat(times) - lengths)[episode] + elapsed(episode, np.arange(len(episode)))
    episodes = Labels.of("episode", None, len(lengths))
    return replace(log.select(rows), episodes=episodes, episode=episode, weight=np.ones_like(rows))


def _with_blanks(labels: Labels, positions: Ints, prefix: str = "") -> dict[str, Any]:
    """`Labels.columns`, with None where the position is ABSENT."""
    columns, absent = labels.columns(positions, prefix), positions == ABSENT
    if not absent.any():
        return columns
    blank = np.array(None)
    return {name: np.where(absent, blank, x.to_numpy(object)) for name, x in columns.items()}


def last_rows(episode: Ints) -> Mask:
    """Which of the sorted rows end their episode."""
    return np.append(episode[1:] != episode[:-1], True)


def elapsed(episode: Ints, clock: Ints) -> Ints:
    """The clock of each sorted row, counted from its episode's first row."""
    ends = np.flatnonzero(last_rows(episode)) + 1
    lengths = np.diff(ends, prepend=0)
    return clock - np.repeat(clock[ends - lengths], lengths)


def successors(time: Ints, state: Ints) -> Ints:
    """The state of the following row where that is one step later, else ABSENT."""
    # Time starts again at 0 with each episode, so no transition joins two of them.
    return np.append(np.where(np.diff(time) == 1, state[1:], ABSENT), ABSENT)


@as_call
def as_log(mdp: MDP, episodes: Log | Iterable[ArrayLike | Sequence[Any]]) -> Log:
    """Check a user's demonstrations, and align them with the MDP.

    Parameters
    ----------
    mdp : MDP
        The model.
    episodes : Log, list or array
        A `Log`; a list of episodes of any lengths, each a sequence of state indices or of
        (state, action) index pairs; or an integer array of shape episodes×steps or
        episodes×steps×2. An action of None or -1 is absent. For an unrolled model, the indices may
        be those of the original states.

    Returns
    -------
    Log
        With the labels of `mdp`.

    Raises
    ------
    InputError
        If there are no steps, or one does not fit the model.
    """
    mdp = as_mdp(mdp, "as_log")
    if isinstance(episodes, Log):
        if not len(episodes):
            raise InputError("the demonstrations are empty: the log has no rows")
        return episodes.align(mdp)
    rows, lengths = _stacked(episodes)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    time = elapsed(episode, np.arange(len(episode)))
    states = mdp.states
    if states.parts[0] == STEP and mdp.stacking.repeated:
        # No episode stays at step 0, so these can only be the original states.
        original = mdp.over(states.parts[1:])[0].states
        states = original if rows[:, 0].max() < len(original) else states
    for column, labels, least in ((rows[:, 0], states, 0), (rows[:, 1], mdp.actions, ABSENT)):
        valid = (column >= least) & (column < len(labels)) & (column == np.floor(column))
        if not valid.all():
            i = valid.argmin()
            raise InputError(
                f"episode {episode[i]}, step {time[i]} names the unknown {labels.kind} "
                f"{column[i]:g}; a list holds indices from 0 to {len(labels) - 1}"
            )
    state, action = rows.T.astype(np.intp, order="C")
    return Log(
        Labels.of("episode", None, len(lengths)),
        states,
        mdp.actions,
        episode,
        state,
        action,
        time,
        next_state=successors(time, state),
        terminated=np.zeros(len(state), bool),
        line=np.arange(len(state)),
        source="",
        weight=np.ones_like(state),
    ).align(mdp)


def _stacked(episodes: Any) -> tuple[Floats, list[int]]:
    """All (state, action) rows, and the length of each episode."""
    table = isinstance(episodes, str | os.PathLike | pd.DataFrame | Mapping)
    if table or not isinstance(episodes, Iterable):
        raise InputError(
            f"demonstrations are a Log or a list of episodes, not a {type(episodes).__name__}; "
            "read_log makes a Log from a file or a DataFrame"
        )
    parts = [_episode(steps, number) for number, steps in enumerate(episodes)]
    if not parts:
        raise InputError("the demonstrations are empty: there is no episode")
    return np.concatenate(parts), [len(steps) for steps in parts]


def _episode(steps: Any, number: int) -> Floats:
    try:
        given = np.asarray(steps)
        # Text would convert too, and the label "3" need not be the state at index 3.
        rows = given.astype(float) if given.dtype.kind in "iufO" else None
    except (TypeError, ValueError):
        rows = None
    if rows is None or rows.ndim == 0 or rows.shape[1:] not in ((), (2,)):
        raise InputError(
            f"episode {number} must be a sequence of state indices or of (state, action) index "
            "pairs; put a single episode in a list of its own, and use read_log for labels"
        )
    if not len(rows):
        raise InputError(f"episode {number} of the demonstrations is empty")
    if rows.ndim == 1:
        return np.column_stack([rows, np.full(len(rows), ABSENT)])
    rows[np.isnan(rows[:, 1]), 1] = ABSENT
    return rows

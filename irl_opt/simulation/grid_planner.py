"""Planning in a simulator of few dimensions, through a finite MDP on a grid.

A state between the grid's points is shared among those around it, in proportion to how near they
are. Each point also has a terminal copy, to which the steps that end an episode lead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from irl_opt.errors import InputError, SolverError
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import relative_q_values
from irl_opt.numerics.arrays import Floats, Ints, Sparse, csr, selector
from irl_opt.runtime.arguments import generator
from irl_opt.runtime.call import current_call
from irl_opt.simulation.bases import as_box
from irl_opt.simulation.checked import CheckedSimulator, as_checked
from irl_opt.simulation.classic_control import GymnasiumSimulator
from irl_opt.simulation.physics import from_angles, to_angles
from irl_opt.simulation.policy import SimulatorPolicy
from irl_opt.simulation.simulator import SimulatorLike, States

CELLS = {1: 500, 2: 50, 3: 20, 4: 10}
"""The default number of cells along each axis, by the number of axes."""
MOST_POINTS = 250_000
MOST_AXES = 6
DRAWS = 200
"""The steps that are sampled for each point and action of a random simulator."""
BATCH = 100_000


@dataclass(frozen=True, eq=False)
class Grid:
    """The centers of the cells of a box.

    Its first `angles` axes go round a circle, and stand for a cosine and a sine in the states.
    """

    low: Floats
    high: Floats
    cells: Ints
    angles: int = 0

    @property
    def points(self) -> Floats:
        """The centers as states, one to a row."""
        shares = (np.indices(tuple(self.cells)).reshape(len(self.cells), -1).T + 0.5) / self.cells
        return from_angles(self.low + shares * (self.high - self.low), self.angles)

    def corners(self, states: States) -> tuple[Ints, Floats]:
        """In a column for each state: the points around it, and its share in each."""
        n = len(states)
        coordinates = to_angles(states.reshape(n, -1), self.angles)
        positions = (coordinates - self.low) * (self.cells / (self.high - self.low)) - 0.5
        points, shares = np.zeros((1, n), np.intp), np.ones((1, n))
        for axis, (x, cells) in enumerate(zip(positions.T, self.cells.tolist(), strict=True)):
            x = x % cells if axis < self.angles else np.minimum(np.maximum(x, 0), cells - 1)
            below = x.astype(np.intp)
            sides, past = np.array([below, below + 1]), x - below
            sides[sides >= cells] -= cells
            points = (points[:, None] * cells + sides).reshape(-1, n)
            shares = (shares[:, None] * np.array([1 - past, past])).reshape(-1, n)
        return points, shares


@dataclass(frozen=True, eq=False, repr=False)
class _BestAction:
    """A policy that takes the action with the best interpolated value."""

    world: CheckedSimulator
    grid: Grid
    q_values: Floats
    """With a row for each action and a column for each point."""

    def __call__(self, states: States) -> Ints:
        points, shares = self.grid.corners(states)
        q = np.einsum("acn,cn->na", self.q_values.take(points, axis=1), shares)
        return np.asarray(np.where(self.world.allowed(states), q, -np.inf).argmax(axis=1))


class GridPlanner:
    """A planner for a simulator whose states have few coordinates.

    It approximates the simulator by a finite MDP on a grid, which is sampled once, here. Call it
    with a reward, which is a function of a batch of states, to get an optimal `SimulatorPolicy`.

    Parameters
    ----------
    simulator : SimulatorLike
        The simulator to plan in.
    discount : float, optional
        By default the simulator's own.
    low, high : ArrayLike, optional
        The corners of the box that the grid covers. By default the simulator's own, in which an
        angle of Pendulum or Acrobot is one axis.
    cells : ArrayLike, optional
        Their number along each axis. The default grids have 500, 50², 20³ or 10⁴ cells. States that
        are whole numbers get one cell each.
    seed : int, optional
        The same seed gives the same answer.

    Raises
    ------
    InputError
        If there is no box or no discount, a state has more than four coordinates (six with
        `cells`), or the grid would have more than 250,000 points.
    """

    def __init__(
        self,
        simulator: SimulatorLike,
        discount: float | None = None,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        cells: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        self._world = world = as_checked(simulator)
        discount, like = world.discount(discount), world.example_states
        self._grid = _grid(world, low, high, cells)
        points = self._grid.points if like.dtype.kind == "f" else self._grid.points.round()
        points = points.astype(like.dtype).reshape(-1, *like.shape[1:])
        allowed, n = world.allowed(points), len(points)
        matrices = [self._transitions(points, x, seed) for x in world.every_action(points)]
        terminal_copies = np.unique(np.concatenate([matrix[:, n:].indices for matrix in matrices]))
        kept = np.append(np.arange(n), n + terminal_copies)
        self._points = points[kept % n]
        self._mdp = MDP(
            [matrix[kept][:, kept] for matrix in matrices],
            discount,
            allowed=allowed[kept % n],
            terminal=kept >= n,
        )

    def __call__(self, reward: Callable[[States], Any]) -> SimulatorPolicy:
        """Plan for a reward that is a function of states, and give the policy."""
        if not callable(reward):
            raise InputError(f"the reward is a function of states, not a {type(reward).__name__}")
        q = relative_q_values(self._mdp, reward(self._points))[~self._mdp.terminal]
        worst = np.min(q, axis=1, keepdims=True, where=np.isfinite(q), initial=np.inf)
        q = np.ascontiguousarray(np.maximum(q, worst).T)
        return SimulatorPolicy(self._world, _BestAction(self._world, self._grid, q))

    def _transitions(self, points: States, actions: Ints, seed: int) -> Sparse:
        """One action's matrix over the points and then their terminal copies."""
        n, rng = len(points), generator(seed)
        once, again = (self._world.step(points, actions, rng) for _ in range(2))
        draws = 1 if all(map(np.array_equal, once, again)) else DRAWS
        total, size = csr((2 * n, 2 * n)), BATCH // draws
        for first in range(0, n, size):
            if current_call().deadline.passed:
                raise SolverError("the time limit passed while the planner's grid was sampled")
            owner = np.arange(first, min(first + size, n)).repeat(draws)
            # All points and actions meet the same random numbers. Their sampling errors are then
            # alike, and do not decide between actions that are nearly as good.
            parts = owner.reshape(-1, draws if draws > 1 else len(owner))
            steps = [self._world.step(points[at], actions[at], generator(seed)) for at in parts]
            reached, done = map(np.concatenate, zip(*steps, strict=True))
            corners, shares = self._grid.corners(reached)
            entries = shares.T.ravel(), (corners + n * done).T.ravel()
            starts = np.arange(len(owner) + 1) * len(corners)
            outcomes = sparse.csr_array((*entries, starts), (len(owner), 2 * n))
            total += csr(selector(owner, 2 * n, 1 / draws).T) @ outcomes
        return total


def _grid(world: CheckedSimulator, low: Any, high: Any, cells: Any) -> Grid:
    simulator, own_box = world.simulator, low is None and high is None and not np.ndim(cells)
    angles = simulator.angles if own_box and isinstance(simulator, GymnasiumSimulator) else 0
    axes = world.example_states[0].size - angles
    low = getattr(simulator, "low", None) if low is None else low
    high = getattr(simulator, "high", None) if high is None else high
    if axes > MOST_AXES or (cells is None and axes not in CELLS):
        raise InputError(
            f"a state has {axes} coordinates, but a planner's grid serves {max(CELLS)}, or "
            f"{MOST_AXES} as GridPlanner(..., cells=)"
        )
    if low is None or high is None:
        raise InputError("GridPlanner needs low= and high=, the corners of a box of states")
    if angles:
        low = np.append([-np.pi] * angles, low[2 * angles :])
        high = np.append([np.pi] * angles, high[2 * angles :])
    whole = world.example_states.dtype.kind != "f"
    if whole:
        low, high = np.subtract(low, 0.5), np.add(high, 0.5)
        cells = np.round(high - low).astype(int)
    box = as_box(low, high, CELLS[axes] if cells is None else cells, "cells")
    if len(box[0]) not in (1, axes):
        raise InputError(f"the box has {len(box[0])} axes, but a state has {axes} coordinates")
    low, high, cells = (np.broadcast_to(part, axes) for part in box)
    if (points := np.prod(cells, dtype=float)) > MOST_POINTS:
        raise InputError(f"a grid of {points:,.0f} points is past the limit of {MOST_POINTS:,}")
    return Grid(low, high, cells, angles)

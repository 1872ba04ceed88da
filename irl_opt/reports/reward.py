"""Drawing a reward: a heat map where the states form a grid, and otherwise its largest weights."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from irl_opt.language.scope import Point
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, Mask, largest
from irl_opt.reports.figures import BLUE, ORANGE, draw_bars, new_figure

MOST_BARS = 15
MOST_ARROWS = 1100
INK, FAINT = "#1d2433", 0.3
"""The arrows' colour, and the opacity of those that were planned and not observed."""


def reward_figure(
    point: Point,
    *,
    width: float = 5.6,
    limit: float | None = None,
    shown: Ints | None = None,
    set_aside: Mask | None = None,
) -> Figure:
    """Figures that stand side by side share `limit` for their scale, and the weights `shown`.

    On a grid, the S×A pairs that were `set_aside` are marked.
    """
    features, expert = point.scope.features, point.scope.expert
    marked = np.zeros(0, int) if set_aside is None else np.flatnonzero(set_aside)
    if features and features.mdp.coordinates is not None:
        reward, cells = point.reward(features), grid_cells(features.mdp.coordinates)
        if cells is not None and (not features.per_action or len(marked)):
            aspect = np.clip((cells[1].max() + 1) / (cells[0].max() + 1), 0.35, 1.5)
            figure, (ax,) = new_figure(size=(width, 0.8 * width * aspect + 0.1))
            if expert is None:
                draw_heat_map(ax, features.mdp, reward, None, limit)
                return figure
            chain, unseen = point.judgement(expert).comparisons.chain, expert.evidence.unseen
            draw_heat_map(ax, features.mdp, chain.earned(reward), chain, limit, unseen)
            _mark_exceptions(ax, features.mdp, cells, marked)
            has_faint = bool(unseen.any()) and len(unseen) <= MOST_ARROWS
            _explain_marks(figure, has_faint, len(marked) > 0)
            return figure
        is_line = np.ptp(features.mdp.coordinates[:, 1]) == 0
        if is_line and reward.ndim == 1 and len(reward) > MOST_BARS:
            figure, (ax,) = new_figure(size=(width, 0.6 * width))
            x = features.mdp.coordinates[:, 0]
            ax.plot(np.sort(x), reward[x.argsort()], color=BLUE)
            ax.set(xlabel="position", ylabel="reward")
            return figure
    shown = largest_weights(point.weights * point.scope.sizes) if shown is None else shown
    figure, (ax,) = new_figure(size=(width, 0.9 + 0.24 * len(shown)))
    draw_weights(ax, point, shown)
    return figure


def draw_weights(ax: Axes, point: Point, shown: Ints) -> None:
    draw_bars(ax, point.scope.names.pick(shown), point.weights[shown])
    total = len(point.weights)
    ax.set_xlabel("weight" if len(shown) == total else f"weight ({len(shown)} of {total:,})")


def side_by_side(point: Point, among: list[Point]) -> Figure:
    """One of several small figures that share their scale and their choice of weights."""
    scope = point.scope
    sizes = np.max([np.abs(other.weights) for other in among], axis=0)
    shown = largest_weights(sizes * scope.sizes)
    features = scope.features
    limit = max(largest(other.reward(features)) for other in among) if features else None
    figure = reward_figure(point, width=3.4, limit=limit, shown=shown)
    ax = figure.axes[0]
    if ax.patches:
        weights = np.array([other.weights[shown] for other in among])
        pad = 0.05 * (largest(weights) or 1.0)
        ax.set_xlim(min(weights.min(), 0) - pad, max(weights.max(), 0) + pad)
    return figure


def largest_weights(contributions: Floats) -> Ints:
    return np.argsort(-np.abs(contributions), kind="stable")[:MOST_BARS]


def draw_heat_map(
    ax: Axes,
    mdp: MDP,
    reward: Floats,
    chain: Chain | None = None,
    limit: float | None = None,
    faint: Mask | bool = False,
) -> None:
    """A state reward on a grid. Arrows point to where the chain's policy most likely leads.

    Those of the states `faint` are drawn lightly.
    """
    assert mdp.coordinates is not None
    cells = grid_cells(mdp.coordinates)
    assert cells is not None
    x, y = cells
    image = np.full((y.max() + 1, x.max() + 1), np.nan)
    image[y, x] = reward
    limit = limit or largest(reward) or 1.0
    drawn = ax.imshow(
        image, cmap="RdBu", vmin=-limit, vmax=limit, origin="lower", interpolation="nearest"
    )
    ax.figure.colorbar(drawn, ax=ax, shrink=0.9)
    ax.set(xticks=[], yticks=[], facecolor="#555b66")
    ax.spines[:].set(visible=True, color="#c5cbd6")
    if chain is None or mdp.n_states > MOST_ARROWS:
        return
    ink = to_rgba_array(np.where(np.abs(reward) > 0.6 * limit, "white", INK).tolist())
    ink[:, 3] = np.where(faint, FAINT, 1.0)
    targets = np.asarray(chain.matrix.argmax(axis=1)).ravel()
    states = np.arange(mdp.n_states)
    _draw_moves(ax, cells, states, np.where(mdp.terminal, states, targets), ink, 0.05)


def _draw_moves(
    ax: Axes, cells: tuple[Ints, Ints], states: Ints, targets: Ints, ink: Floats, width: float
) -> None:
    """An arrow from each state towards its target, or a dot where that is the state itself."""
    x, y = (axis[states] for axis in cells)
    dx, dy = cells[0][targets] - x, cells[1][targets] - y
    length = np.hypot(dx, dy)
    moves = length > 0
    ax.scatter(x[~moves], y[~moves], s=200 * width, color=ink[~moves])
    if moves.any():
        arrows = x[moves], y[moves], dx[moves] / length[moves], dy[moves] / length[moves]
        ax.quiver(*arrows, color=ink[moves], pivot="mid", units="xy", scale=2, width=width)


def _mark_exceptions(ax: Axes, mdp: MDP, cells: tuple[Ints, Ints], pairs: Ints) -> None:
    """A frame around each one's cell, and an arrow for what the expert did."""
    if not len(pairs):
        return
    states = pairs // mdp.n_actions
    for x, y in zip(cells[0][states], cells[1][states], strict=True):
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=ORANGE, linewidth=2))
    targets = np.asarray(mdp.matrix[pairs].argmax(axis=1)).ravel()
    _draw_moves(ax, cells, states, targets, to_rgba_array([ORANGE] * len(pairs)), 0.08)


def _explain_marks(figure: Figure, planned: bool, exceptions: bool) -> None:
    kinds = {"observed": (INK, 1.0), "planned": (INK, FAINT), "exception": (ORANGE, 1.0)}
    handles = [
        Line2D([], [], color=color, alpha=alpha, linewidth=2.5, label=label)
        for (label, (color, alpha)), shown in zip(
            kinds.items(), (planned, planned, exceptions), strict=True
        )
        if shown
    ]
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)


def grid_cells(coordinates: Floats) -> tuple[Ints, Ints] | None:
    """Each state's column and row, if they fill enough of a grid and none shares a cell."""
    (xs, x), (ys, y) = (np.unique(axis, return_inverse=True) for axis in coordinates.T)
    distinct = len(np.unique(x * len(ys) + y)) == len(x)
    filled = len(xs) * len(ys) <= 3 * len(x)
    return (x, y) if distinct and filled and (len(ys) > 1 or len(xs) <= MOST_BARS) else None

"""Drawing a reward: a heat map where the states form a grid, and otherwise its largest weights."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irl_opt.language.scope import Point
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.chain import Chain
from irl_opt.numerics.arrays import Floats, Ints, largest
from irl_opt.reports.figures import BLUE, draw_bars, new_figure

MOST_BARS = 15
MOST_ARROWS = 1100


def reward_figure(
    point: Point,
    *,
    width: float = 5.6,
    limit: float | None = None,
    shown: Ints | None = None,
) -> Figure:
    """Figures that stand side by side share `limit` for their scale, and the weights `shown`."""
    features, expert = point.scope.features, point.scope.expert
    if features and not features.per_action and features.mdp.coordinates is not None:
        reward = point.reward(features)
        if (cells := grid_cells(features.mdp.coordinates)) is not None:
            aspect = np.clip((cells[1].max() + 1) / (cells[0].max() + 1), 0.35, 1.5)
            figure, (ax,) = new_figure(size=(width, 0.8 * width * aspect + 0.1))
            draw_heat_map(ax, features.mdp, reward, expert.chain if expert else None, limit)
            return figure
        if len(reward) > MOST_BARS and np.ptp(features.mdp.coordinates[:, 1]) == 0:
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
    ax: Axes, mdp: MDP, reward: Floats, chain: Chain | None = None, limit: float | None = None
) -> None:
    """A state reward on a grid. Arrows point to where the chain's policy most likely leads."""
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
    target = np.asarray(chain.matrix.argmax(axis=1)).ravel()
    dx, dy = x[target] - x, y[target] - y
    length = np.where(mdp.terminal, 0.0, np.hypot(dx, dy))
    ink = np.where(np.abs(reward) > 0.6 * limit, "white", "#1d2433")
    moves = length > 0
    ax.scatter(x[~moves], y[~moves], s=10, c=ink[~moves].tolist())
    if moves.any():
        arrows = x[moves], y[moves], dx[moves] / length[moves], dy[moves] / length[moves]
        ax.quiver(*arrows, color=ink[moves].tolist(), pivot="mid", units="xy", scale=2, width=0.05)


def grid_cells(coordinates: Floats) -> tuple[Ints, Ints] | None:
    """Each state's column and row, if they fill enough of a grid and none shares a cell."""
    (xs, x), (ys, y) = (np.unique(axis, return_inverse=True) for axis in coordinates.T)
    distinct = len(np.unique(x * len(ys) + y)) == len(x)
    filled = len(xs) * len(ys) <= 3 * len(x)
    return (x, y) if distinct and filled and (len(ys) > 1 or len(xs) <= MOST_BARS) else None

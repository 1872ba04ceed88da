"""The speed targets of the backend "cholesky". Each function is a topic that can be run alone."""

from collections.abc import Callable
from functools import partial

from irl_opt import examples
from irl_opt.algorithms.recover.recover import recover
from irl_opt.bench.baselines import Arrays, Solve, in_cvxpy, in_piqp, sparse_arrays
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, solved_alone
from irl_opt.examples import Example
from irl_opt.examples.example import planned
from irl_opt.lp.registry import find_solver
from irl_opt.runtime.arguments import generator
from irl_opt.runtime.call import announce


def grid_10k(quick: bool) -> list[Target]:
    """A solve over PIQP alone, at 10,000 states."""
    example = _grid(10_000, quick)
    return [_against(example, "grid", "PIQP", in_piqp, goal=0.6, rounds=1 if quick else 5)]


def grid_62k(quick: bool) -> list[Target]:
    """A solve over PIQP alone, at 62,500 states with less noise."""
    announce("timing a grid with 20% noise")
    mdp = examples.grid_mdp(8 if quick else 250, 0.95, noise=0.2)
    example = planned(mdp, generator(0), share=0.02)
    return [_against(example, "grid with 20% noise", "PIQP", in_piqp, goal=0.25)]


def grid_100k(quick: bool) -> list[Target]:
    """A solve over PIQP alone, at 100,000 states."""
    return [_against(_grid(100_000, quick), "grid", "PIQP", in_piqp, goal=0.15)]


def garnet_5k(quick: bool) -> list[Target]:
    """A solve over Clarabel alone, at 5,000 states with random dynamics."""
    announce("timing a Garnet")
    example = examples.garnet(50 if quick else 5000)
    return [_against(example, "Garnet", "Clarabel", in_cvxpy, goal=0.5)]


def recover_100k(quick: bool) -> list[Target]:
    """The whole of `recover` over one solve, at 100,000 states."""
    example = _grid(100_000, quick)
    whole = partial(recover, example.mdp, example.policy, solver="cholesky")
    one, every = alternately(partial(_solve, example), whole, rounds=1)
    what = f"Time of recover() over one solve(), grid of {example.mdp.n_states:,} states"
    return [Target(what, every / one, "<=", 3, f"{every:.1f} s against {one:.1f} s.")]


def million(quick: bool) -> list[Target]:
    """Time and memory at a million states, each solve in a process of its own."""
    grid = _grid(100_000, quick)
    n_small, small = grid.mdp.n_states, solved_alone(grid, "cholesky")
    grid = _grid(1_000_000, quick)
    n_large, large = grid.mdp.n_states, solved_alone(grid, "cholesky")
    stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in large.timings.items())
    what = f"Time for a grid of {n_large:,} states over that for {n_small:,}"
    detail = f"{stages}, against {small.timings['total']:.1f} s."
    found = [Target(what, large.timings["total"] / small.timings["total"], "<=", 25, detail)]
    if large.peak_megabytes is not None:
        what = f"Peak gigabytes for a grid of {n_large:,} states"
        found.append(Target(what, large.peak_megabytes / 1024, "<=", 6))
    return found


TOPICS: dict[str, Callable[[bool], list[Target]]] = {
    "grid-10k": grid_10k,
    "grid-62k": grid_62k,
    "grid-100k": grid_100k,
    "garnet-5k": garnet_5k,
    "recover-100k": recover_100k,
    "million": million,
}


def _grid(n_states: int, quick: bool) -> Example:
    find_solver("cholesky")  # Without the extra, stop before the model is built.
    n_states //= 1000 if quick else 1
    announce(f"timing a grid of {n_states:,} states")
    return examples.noisy_grid(n_states)


def _solve(example: Example) -> object:
    return example.problem().solve("cholesky")


def _against(
    example: Example,
    family: str,
    engine: str,
    load: Callable[[Arrays], Solve],
    *,
    goal: float,
    rounds: int = 1,
) -> Target:
    """The engine's arrays are built before the clock starts. Our side declares and certifies."""
    arrays, warm_up = sparse_arrays(example), examples.gridworld()
    _solve(warm_up)  # Imports are not timed.
    load(sparse_arrays(warm_up))()
    ours, theirs = alternately(partial(_solve, example), lambda: load(arrays)(), rounds=rounds)
    what = f"Time of solve() over {engine} alone, {family} of {example.mdp.n_states:,} states"
    return Target(what, ours / theirs, "<=", goal, f"{ours:.2f} s against {theirs:.2f} s.")

"""The speed targets of the finite LP. Every ratio has both its sides measured in this run."""

from collections.abc import Callable, Iterator
from functools import partial

from irl_opt import examples
from irl_opt.algorithms.recover.recover import recover
from irl_opt.bench.baselines import LIBRARIES, dense_arrays, in_piqp, in_scipy, sparse_arrays
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, solved_alone
from irl_opt.compiler.compilation import Compilation
from irl_opt.compiler.forms import SparseForm
from irl_opt.examples import Example
from irl_opt.language.terms import Box, Optimal
from irl_opt.language.variables import Weight
from irl_opt.lp import Settings
from irl_opt.lp.registry import find_solver
from irl_opt.runtime.call import announce
from irl_opt.runtime.files import PathLike


def targets(quick: bool) -> list[Target]:
    shrink = 100 if quick else 1
    parts: dict[str, Callable[[], Iterator[Target]]] = {
        "the dense LP": lambda: _against_dense(examples.noisy_grid(64 if quick else 625)),
        "a large grid": lambda: _against_engine(examples.noisy_grid(10_000 // shrink), "grid", 1),
        "handing over": lambda: _hand_over(examples.noisy_grid(10_000 // shrink)),
        "few features": lambda: _few_features(10_000 // shrink),
        "ranges": lambda: _ranges(examples.garnet(10 if quick else 50)),
        "memory": lambda: _memory(examples.noisy_grid(100_000 // shrink)),
    }
    found: list[Target] = []
    for i, (name, measure) in enumerate(parts.items()):
        announce(f"timing {name}", i, len(parts))
        found += measure()
    return found


def sepsis_targets(path: PathLike) -> list[Target]:
    return list(_against_engine(examples.icu_sepsis(path), "ICU-Sepsis", 0.3))


def _solve(example: Example) -> float:
    vars(example.mdp).pop("factor_size", None)  # Each run pays for its own estimate of fill.
    return example.problem().solve().objective


def _against_dense(example: Example) -> Iterator[Target]:
    ours, theirs = alternately(partial(_solve, example), lambda: in_scipy(dense_arrays(example))())
    what = f"Speed-up over the paper's dense LP on SciPy, grid of {example.mdp.n_states:,} states"
    yield Target(what, theirs / ours, ">=", 150, f"{ours:.3f} s against {theirs:.1f} s.")


def _against_engine(example: Example, name: str, goal: float) -> Iterator[Target]:
    """The baseline is the engine alone: its arrays are built before the clock starts."""
    arrays = sparse_arrays(example)
    engines = {"PIQP": lambda: in_piqp(arrays)()}
    if example.mdp.fills_in:
        engines["HiGHS interior point"] = in_scipy(arrays, "highs-ipm")
        engines["Clarabel"] = lambda: LIBRARIES["cvxpy"](arrays)()
    ours, whole, *others = alternately(
        partial(_solve, example), lambda: recover(example.mdp, example.policy), *engines.values()
    )
    best, engine = min(zip(others, engines, strict=True))
    about = f"over the best engine alone, {name} of {example.mdp.n_states:,} states"
    for what, seconds, limit in (("solve()", ours, goal), ("recover()", whole, 3)):
        detail = f"{seconds:.2f} s against {best:.2f} s for {engine}."
        yield Target(f"Time of {what} {about}", seconds / best, "<=", limit, detail)


def _hand_over(example: Example) -> Iterator[Target]:
    def ours(name: str) -> object:
        solver, program = find_solver(name), Compilation(example.problem(), SparseForm).scaled()
        return solver.backend.load(program, Settings(solver.engine))

    def by_hand(name: str) -> object:
        return LIBRARIES[name](sparse_arrays(example))

    for name in ("cvxpy", "pulp", "ortools"):
        mine, theirs = alternately(partial(ours, name), partial(by_hand, name), rounds=5)
        what = f"Time to compile and hand over to {name}, over building the program by hand"
        yield Target(what, mine / theirs, "<=", 1, f"{mine:.3f} s against {theirs:.3f} s.")


def _few_features(n_states: int) -> Iterator[Target]:
    small, large = examples.region_grid(n_states), examples.region_grid(10 * n_states)
    ours, larger, whole = alternately(
        partial(_solve, small),
        partial(_solve, large),
        lambda: small.problem().solve("highs", form="dense"),
    )
    what = f"Speed-up over the whole dense form on HiGHS, 64 features, {n_states:,} states"
    yield Target(what, whole / ours, ">=", 15, f"{ours:.2f} s against {whole:.1f} s.")
    what = f"Time for {large.mdp.n_states:,} states over that time"
    yield Target(what, larger / ours, "<=", 25, f"{larger:.2f} s.")


def _ranges(example: Example) -> Iterator[Target]:
    problem = example.problem().with_objective(None)
    problem = problem.without(*problem.constraints).subject_to(Optimal(1e-3), Box(1))
    weights = [Weight(name) for name in problem.weight_names]

    def afresh() -> object:
        return [aim(w).solve() for w in weights for aim in (problem.minimize, problem.maximize)]

    warm, cold = alternately(problem.ranges, afresh)
    what = f"Speed-up of ranges() over solving each LP afresh, {len(weights)} weights"
    yield Target(what, cold / warm, ">=", 3, f"{warm:.2f} s against {cold:.2f} s.")


def _memory(example: Example) -> Iterator[Target]:
    trial = solved_alone(example, "auto")
    if trial.peak_megabytes is not None:
        what = f"Peak gigabytes for a grid of {example.mdp.n_states:,} states"
        yield Target(
            what, trial.peak_megabytes / 1024, "<=", 1.5, f"{trial.timings['total']:.0f} s."
        )

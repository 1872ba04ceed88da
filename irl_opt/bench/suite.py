"""The benchmark's suite: a comparison over the built-in families, with baselines as solvers."""

from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from irl_opt.bench.baselines import LIBRARIES, dense_arrays
from irl_opt.bench.families import Family, built_in
from irl_opt.bench.timing import timed
from irl_opt.comparison.compare import as_solvers, untried_family
from irl_opt.comparison.family import FamilyComparison
from irl_opt.comparison.single import Comparison
from irl_opt.comparison.trial import (
    Outcome,
    Trial,
    isolated_trial,
    peak_megabytes,
    run_trial,
    start_clock,
)
from irl_opt.examples import Example, gridworld
from irl_opt.numerics.tolerances import TOLERANCE
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import call_context, spread
from irl_opt.runtime.progress import Progress
from irl_opt.verify.certificate import certify_point
from irl_opt.verify.claims import objective_at, violations

BASELINE = "by-hand:"
SOLVERS = ("auto", "cvxpy", "pulp", "glop", "highs", "highs:ipm", "piqp", "cholesky")
DEFAULT_SOLVERS = (*SOLVERS, *(BASELINE + library for library in LIBRARIES))
DEFAULT_TIME_LIMIT = 20.0


def benchmark(
    families: Mapping[str, Family] | None = None,
    solvers: Iterable[str] = DEFAULT_SOLVERS,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> FamilyComparison:
    """Solve the paper's LP on each case. A family maps names to functions that give an `Example`.

    Runs go one at a time unless there is an `executor`, which should have one worker a machine.
    """
    time_limit, names = number(time_limit, "time_limit", above=0), as_solvers(solvers)
    families = built_in() if families is None else families
    cases = [(family, case) for family in families for case in families[family]]
    shared = len({case for _, case in cases}) < len(cases)
    named: dict[str, Family] = {family: {} for family in families}
    for family, case in cases:
        named[family][f"{family} {case}" if shared else case] = families[family][case]
    problems = {name: make().problem() for own in named.values() for name, make in own.items()}
    found = untried_family(problems, "auto", time_limit)
    jobs = [(own, solver) for own in named.values() for solver in names]
    with call_context(progress=progress):  # The time limit is for each run.
        done = spread(partial(_run_family, time_limit), jobs, executor, "benchmarking")
    for name, comparison in found.items():
        found[name] = _with_trials(comparison, [trials[name] for trials in done if name in trials])
    groups: dict[Hashable, str] = {name: family for family, own in named.items() for name in own}
    return FamilyComparison(found, time_limit, groups)


def _with_trials(comparison: Comparison, trials: list[Trial]) -> Comparison:
    """A baseline gives no duals, so it is held to the least objective that duals have proved.

    Proved objectives can differ by more than the tolerance, where rows that are met only to a
    solver's tolerance have a high price. Without any, it is held to the best that was reached.
    """
    problem = comparison.problem
    reached = {t: t.objective or 0.0 for t in trials if t.outcome is Outcome.VERIFIED}
    proved = [x for t, x in reached.items() if t.certificate and t.certificate.gap is not None]
    size = max(
        [objective_at(problem.objective, problem.scope.origin)[1], *map(abs, reached.values())]
    )
    least = min(proved, default=max(reached.values(), default=0.0)) - TOLERANCE * size
    short = partial(replace, outcome=Outcome.REFUSED, message="its objective is below the optimum")
    judged = (short(t) if reached.get(t, least) < least else t for t in trials)
    return replace(comparison, trials=tuple(judged))


def _run_family(time_limit: float, job: tuple[Family, str]) -> dict[Hashable, Trial]:
    family, solver = job
    trials: dict[Hashable, Trial] = {}
    overran = False
    # Each run gets a new model, so that none finds what another has cached.
    for name, make in family.items():
        if overran:
            trial = Trial(solver, Outcome.TIME_LIMIT, "not run: a smaller case took too long")
        elif solver.startswith(BASELINE):
            trial = _run_baseline(make(), solver, time_limit)
        else:
            trial = run_trial(make().problem(), solver, "auto", time_limit)
        trials[name], overran = trial, trial.outcome is Outcome.TIME_LIMIT
    return trials


def _run_baseline(example: Example, name: str, time_limit: float) -> Trial:
    if name.removeprefix(BASELINE) not in LIBRARIES:
        return Trial(name, Outcome.MISSING, f"baselines exist for {', '.join(LIBRARIES)}")
    return isolated_trial(partial(_baseline, example, name), name, time_limit)


def _baseline(example: Example, name: str) -> Trial:
    def weights_of(example: Example) -> Any:
        arrays = dense_arrays(example)
        return arrays.pick @ LIBRARIES[name.removeprefix(BASELINE)](arrays)()

    weights_of(gridworld())  # Imports are not timed.
    start_clock(Trial(name, Outcome.FAILED))
    seconds, weights = timed(lambda: weights_of(example))
    peak, problem = peak_megabytes(), example.problem()
    start_clock(Trial(name, Outcome.FAILED))
    point = replace(problem.scope.origin, weights=weights)
    failures = violations(problem, point)
    return Trial(
        name,
        Outcome.REFUSED if failures else Outcome.VERIFIED,
        "; ".join(failures),
        interface=BASELINE.rstrip(":"),
        engine=name.removeprefix(BASELINE),
        form="dense",
        attempts=1,
        objective=objective_at(problem.objective, point)[0],
        certificate=certify_point(point),
        point=point,
        timings={"total": seconds},
        peak_megabytes=peak,
    )

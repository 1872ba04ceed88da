"""Putting one problem, or a family of them, to several solvers."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, overload

from irl_opt.comparison.family import FamilyComparison
from irl_opt.comparison.single import Comparison, untried
from irl_opt.comparison.trial import run_trial
from irl_opt.errors import InputError
from irl_opt.lp.registry import SolverLike
from irl_opt.model.labels.names import Labels
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import number
from irl_opt.runtime.call import announce, call_context
from irl_opt.runtime.progress import Progress

DEFAULT_SOLVERS = ("cvxpy", "pulp", "glop", "auto")
DEFAULT_TIME_LIMIT = 300.0


@overload
def compare(
    problem: Problem,
    solvers: Iterable[SolverLike] | None = None,
    *,
    form: str = "auto",
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
) -> Comparison: ...
@overload
def compare(
    problem: Mapping[Any, Problem],
    solvers: Iterable[SolverLike] | None = None,
    *,
    form: str = "auto",
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
) -> FamilyComparison: ...
def compare(
    problem: Problem | Mapping[Any, Problem],
    solvers: Iterable[SolverLike] | None = None,
    *,
    form: str = "auto",
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
) -> Comparison | FamilyComparison:
    """Run each solver in turn, in a process of its own and for at most `time_limit` seconds.

    Every named solver gets the same whole program. "auto" may build only the rows that it needs.
    A short solve is repeated, and its time is the median.

    Parameters
    ----------
    problem : Problem, or mapping of name to Problem
        What to solve: one problem, or a family of them.
    solvers : iterable of str or Backend, optional
        Or their names with commas between. By default CVXPY, PuLP, GLOP and "auto".
    form : {"auto", "sparse", "dense"}
        How the problem becomes a program.
    time_limit : float or None
        Seconds for one run of one solver.
    progress : callable, optional
        Gets a `Step` before each run.

    Returns
    -------
    Comparison, or FamilyComparison for a mapping
        A solver that fails, crashes or is missing is a row of it, and no error.

    Raises
    ------
    InputError
        If a problem is declared wrongly, or no solver is named.
    """
    chosen = as_solvers(DEFAULT_SOLVERS if solvers is None else solvers)
    if time_limit is not None:
        time_limit = number(time_limit, "time_limit", above=0)
    found: dict[Hashable, Comparison]
    if isinstance(problem, Problem):
        found = {"": untried(problem, form, time_limit)}
    else:
        found = untried_family(problem, form, time_limit)
    with call_context(progress=progress):  # The time limit is for each run.
        for i, (name, comparison) in enumerate(found.items()):
            trials = []
            for done, solver in enumerate(chosen, i * len(chosen)):
                what = "solving" if isinstance(problem, Problem) else f"solving {name}"
                announce(f"{what} with {solver}", done, len(found) * len(chosen))
                trials.append(run_trial(comparison.problem, solver, form, time_limit, repeat=True))
            found[name] = replace(comparison, trials=tuple(trials))
    return found[""] if isinstance(problem, Problem) else FamilyComparison(found, time_limit)


def as_solvers(solvers: Iterable[Any]) -> list[Any]:
    """Each solver once, from a list of them or from their names with commas between."""
    if isinstance(solvers, str):
        solvers = filter(None, (name.strip() for name in solvers.split(",")))
    if not isinstance(solvers, Iterable):
        raise InputError(f"solvers must be a list of names or backends, not {solvers!r}")
    if not (chosen := list(dict.fromkeys(solvers))):
        raise InputError("name at least one solver to compare")
    return chosen


def untried_family(
    problems: Mapping[Any, Problem], form: str, time_limit: float | None
) -> dict[Hashable, Comparison]:
    """Check every problem before any is solved, and give each a comparison with no trials yet."""
    if not isinstance(problems, Mapping):
        raise InputError(
            "compare takes a Problem, or a mapping of names to Problems, not a "
            f"{type(problems).__name__}"
        )
    if not problems:
        raise InputError("there is no problem to compare the solvers on")
    found = {}
    for name, problem in zip(Labels.of("problem", problems), problems.values(), strict=True):
        if not isinstance(problem, Problem):
            raise InputError(f"{name!r} must be a Problem, not a {type(problem).__name__}")
        try:
            found[name] = untried(problem, form, time_limit)
        except InputError as error:
            raise type(error)(f"in the problem {name!r}: {error}") from None
    return found

"""The reward under which noisy decisions are likeliest."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import Literal

from irl_opt.algorithms.fit.descent import MOST_ROUNDS, Fitter
from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.fit.selection import Choices, select
from irl_opt.errors import InputError, SolverError, TooLargeError
from irl_opt.language.constraint import Constraint
from irl_opt.logit.moves import Moves, probabilities_of
from irl_opt.logit.route_logit import Routes
from irl_opt.lp.registry import SolverLike
from irl_opt.model.evidence import MoveCounts
from irl_opt.model.features import Features, as_features
from irl_opt.model.logs.decisions import as_decisions
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP, as_mdp
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import count, generator, number
from irl_opt.runtime.call import as_call
from irl_opt.runtime.deadline import TimeLimit
from irl_opt.runtime.progress import Progress
from irl_opt.types import Discount, FeaturesLike, PolicyLike

MOST_WEIGHTS = 10_000
MOST_ESTIMATED = 200_000
"""The entries of a model's matrix that may be fitted along with the weights."""
FIRST_RATE = 0.05
"""Where an estimate of the mistake rate starts."""


@as_call
def fit(
    mdp: MDP,
    log: Log | PolicyLike,
    *,
    features: FeaturesLike | Features | None = None,
    l1: float | Literal["auto"] = "auto",
    intercept: float | Literal["auto"] = "auto",
    mistakes: float | Literal["auto"] = "auto",
    discount: Discount | Literal["estimate"] | None = None,
    transitions: Literal["auto", "fixed"] = "auto",
    subject_to: Constraint | Iterable[Constraint] = (),
    solver: SolverLike = "auto",
    seed: int = 0,
    max_rounds: int | None = None,
    time_limit: TimeLimit = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit a reward by maximum likelihood, for an expert who chooses by a logit of action values.

    Parameters
    ----------
    mdp
        The dynamics.
    log
        A `Log`, a list of episodes of (state, action) index pairs, or a policy, which may be noisy
        and may leave states out.
    features
        As for `recover`. Without them each state has a weight.
    l1
        λ, for features scaled to a size of 1. "auto" is 0, unless a penalty is clearly better on
        held-out episodes or the likelihood has no maximum.
    intercept
        A constant that each step pays. "auto" or True estimates one where the data can tell it
        from the weights, and otherwise reports the weights that it is confounded with. False gives
        none, and a number fixes it.
    mistakes
        The share of decisions that are drawn at random. "auto" estimates it where the data clearly
        show one and the unlikely decisions look like strays, and True in any case. False gives
        none, and a number fixes it.
    discount
        "estimate", or a number or "average" to use in place of the MDP's.
    transitions
        "auto" fits them along with the weights if the model came from `estimate_mdp`, so that
        intervals and predictions allow for their errors. "fixed" takes them as known.
    subject_to
        Side constraints on the weights, such as `Weight("wear") <= 0`.
    solver
        Any backend, for the linear programs.
    seed
        Decides the folds, the resamples and the samples.
    max_rounds
        Stop the final descent early, or that at each discount that is tried. `.converged` is
        then false.
    time_limit
        In seconds.
    progress
        A function of one `Step`.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the log does not match the MDP, or there are too many weights.
    TooLargeError
        If there are too many transitions to fit.
    InfeasibleError
        If the side constraints conflict.
    SolverError
        At the time limit, or if the fit does not settle and `max_rounds` was not given.
    """
    mdp = as_mdp(mdp, "fit")
    if transitions not in ("auto", "fixed"):
        raise InputError(f"transitions must be 'auto' or 'fixed', not {transitions!r}")
    given = Choices(
        l1=_number_or_auto(l1, "l1"),
        intercept=None if intercept is True else _number_or_auto(intercept, "intercept", -inf),
        mistake_rate=_mistake_rate(mistakes),
        discount=_gamma(mdp, discount),
        max_rounds=MOST_ROUNDS if max_rounds is None else count(max_rounds, "max_rounds"),
    )
    checked = as_features(mdp, features)
    _check_size(len(checked.names), MOST_WEIGHTS, "")
    constraints = Problem(mdp, features=checked).subject_to(subject_to).constraints
    region = Problem(checked.mdp, features=checked).subject_to(constraints).region()
    fitter = Fitter(checked, constraints, region, mistakes=mistakes is True)
    decisions = as_decisions(mdp, log, generator(seed))
    # A policy is no sample, so nothing says how much it should count beside the moves.
    if transitions == "auto" and mdp.evidence and decisions.log is not None:
        _check_transitions(mdp.evidence)
        fitter = replace(fitter, moves=Moves(checked, mdp.evidence))
    elif given.discount == 1 and (routes := Routes.of(checked)):
        decisions = decisions.only_seen()
        fitter = replace(fitter, routes=replace(routes, states=decisions.states))
    if not region.is_box:
        where = f" on {mdp!r} under side constraints that are more than bounds"
        _check_size(len(checked.names), fitter.most_dense_weights, where)
    found = select(fitter, decisions, given)
    descent, last = found.fitter.check(found.descent, given.max_rounds)
    if not descent.converged and max_rounds is None:
        raise SolverError(
            f"the likelihood did not settle in {len(descent.search.rounds)} rounds; try a larger "
            "l1 or fewer features"
        )
    solution = replace(last, point=replace(last.point, weights=descent.logit.weights))
    if fitter.moves:
        checked = fitter.moves.features_at(checked, probabilities_of(descent.logit))
    return Fit(solution, decisions, seed, checked, replace(found, descent=descent))


def _number_or_auto(value: float | str, what: str, least: float = 0.0) -> float | None:
    if not isinstance(value, str):
        return number(value, what, least=least)
    if value != "auto":
        raise InputError(f"{what} must be 'auto' or a number, not {value!r}")
    return None


def _mistake_rate(mistakes: float | str) -> float | None:
    rate = FIRST_RATE if mistakes is True else _number_or_auto(mistakes, "mistakes")
    if rate is not None and rate >= 1:
        raise InputError(f"mistakes is a share of the decisions, so it is below 1, not {rate:g}")
    return rate


def _gamma(mdp: MDP, discount: Discount | Literal["estimate"] | None) -> float | None:
    if isinstance(discount, str) and discount not in ("estimate", "average"):
        raise InputError(f"discount must be 'estimate' or a number, or 'average', not {discount!r}")
    if discount == "estimate":
        return None
    return (mdp if discount is None else mdp.with_discount(discount)).gamma


def _check_transitions(evidence: MoveCounts) -> None:
    if (n := evidence.placing.nnz) > MOST_ESTIMATED:
        raise TooLargeError(
            f"fit estimates at most {MOST_ESTIMATED:,} transition probabilities along with the "
            f"weights, and this model has {n:,}. Put the states into wider bins, or take the "
            'transitions as known with transitions="fixed" (--fixed-transitions), which '
            "biases the weights where pairs rest on few moves"
        )


def _check_size(n_weights: int, most: int, where: str) -> None:
    if n_weights > most:
        raise InputError(
            f"fit takes at most {most:,} weights{where}, not {n_weights:,}; give it fewer features "
            "(without any, each state has a weight)"
        )

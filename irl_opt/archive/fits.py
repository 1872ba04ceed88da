"""A fit, as what it was given and the numbers that it found.

Reading one computes the logit expert's choices at the stored parameters, and searches for nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from irl_opt.algorithms.fit.descent import Descent, Fitter
from irl_opt.algorithms.fit.discount import Profile
from irl_opt.algorithms.fit.mistakes import Misfit
from irl_opt.algorithms.fit.optimiser.objective import Round, Search
from irl_opt.algorithms.fit.result import Fit
from irl_opt.algorithms.fit.selection import Maximum
from irl_opt.archive.tree import Kind, kind
from irl_opt.logit.coupling import Coupling
from irl_opt.logit.joint import JointLoss
from irl_opt.logit.likelihood import GeneralLogit, Logit
from irl_opt.logit.loss import LogitLoss
from irl_opt.logit.moves import Moves, probabilities_of
from irl_opt.logit.parameters import Parameters
from irl_opt.logit.route_logit import Routes
from irl_opt.model.logs.decisions import as_decisions
from irl_opt.numerics.arrays import Floats
from irl_opt.problem import Problem
from irl_opt.runtime.arguments import generator


class Estimates(dict[str, Any]):
    """The stored fields of one set of parameters, and of the descent that found them, if any."""


def _parameters(logit: Logit, fitter: Fitter) -> Estimates:
    found = logit.parameters
    return Estimates(
        weights=found.weights,
        intercept=found.intercept,
        mistake_log_odds=found.mistake_log_odds,
        gamma=found.discount,
        probabilities=probabilities_of(logit) if fitter.moves else None,
    )


def _estimates(descent: Descent, fitter: Fitter) -> Estimates:
    rounds = [(x.objective, x.loss, x.possible_gain, x.step) for x in descent.search.rounds]
    return Estimates(
        _parameters(descent.logit, fitter),
        l1=descent.l1,
        objective=descent.objective,
        converged=descent.converged,
        separated=descent.separated,
        history=np.array(rounds, float),
    )


def _fit_fields(fit: Fit) -> dict[str, Any]:
    found, decisions = fit._maximum, fit.decisions
    fitter, profile = found.fitter, found.profile
    return {
        "model": fitter.features.mdp,
        "features": fitter.features,
        "log": decisions.log,
        "policy": decisions.counts() if decisions.log is None else None,
        "constraints": fitter.constraints,
        "seed": fit.seed,
        "asked_solver": fit._solver if isinstance(fit._solver, str) else fit.solver,
        "fits_intercept": fitter.intercept,
        "fits_mistakes": fitter.mistakes,
        "fits_transitions": fitter.moves is not None,
        "by_link": fitter.routes is not None,
        "found": _estimates(found.descent, fitter),
        "by_discount": profile and tuple(_estimates(x, fitter) for x in profile.fits),
        "folds": tuple(_parameters(x, fitter) for x in found.folds),
        "l1_search": found.l1_search,
        "intercept_in_doubt": found.intercept_in_doubt,
        "mistakes_in_doubt": found.mistakes_in_doubt,
        "suspected_rate": found.suspected_rate,
        "misfit": found.misfit,
        "last_program": fit.solution,
    }


def _fit(**stored: Any) -> Fit:
    mdp, features, constraints = stored["model"], stored["features"], stored["constraints"]
    evidence = stored["policy"] if stored["log"] is None else stored["log"]
    decisions, routes = as_decisions(mdp, evidence, generator(stored["seed"])), None
    if stored["by_link"] and (routes := Routes.of(features)):
        decisions = decisions.only_seen()
        routes = replace(routes, states=decisions.states)
    fitter = Fitter(
        features,
        constraints,
        Problem(mdp, features=features).subject_to(constraints).region(),
        intercept=stored["fits_intercept"],
        mistakes=stored["fits_mistakes"],
        routes=routes,
        moves=Moves(features, mdp.evidence) if stored["fits_transitions"] else None,
    )
    counts = decisions.counts()
    descent = _descent(fitter, counts, stored["found"])
    fits = [_descent(fitter, counts, x, descent.logit) for x in stored["by_discount"] or ()]
    found = Maximum(
        fitter,
        descent,
        profile=Profile(fits, float(counts.sum())) if fits else None,
        l1_search=stored["l1_search"],
        folds=[_logit(fitter, x, descent.logit) for x in stored["folds"]],
        mistakes_in_doubt=stored["mistakes_in_doubt"],
        suspected_rate=stored["suspected_rate"],
        misfit=stored["misfit"],
        intercept_in_doubt=stored["intercept_in_doubt"],
    )
    if fitter.moves:
        features = fitter.moves.features_at(features, probabilities_of(descent.logit))
    solution, solver = stored["last_program"], stored["asked_solver"]
    return Fit(solution, decisions, stored["seed"], features, found, solver)


def _logit(fitter: Fitter, stored: Estimates, near: Logit | None) -> Logit:
    names = ("weights", "intercept", "mistake_log_odds", "gamma")
    parameters = Parameters(*(stored[name] for name in names))
    if fitter.moves is None:
        return fitter.logit(parameters) if near is None else near.at(parameters)
    assert isinstance(near, GeneralLogit | None)
    features = fitter.moves.features_at(fitter.features, stored["probabilities"])
    return GeneralLogit.of(features, parameters, near)


def _descent(
    fitter: Fitter, counts: Floats, stored: Estimates, near: Logit | None = None
) -> Descent:
    logit = _logit(fitter, stored, near)
    loss = LogitLoss.of(logit, counts / counts.sum())
    if fitter.moves:
        assert isinstance(logit, GeneralLogit)
        coupling = Coupling(fitter.moves, logit, counts)
        loss = JointLoss(logit, loss.shares, loss.point, coupling, tolerance=0.0)
    rounds = tuple(Round(*row) for row in stored["history"].tolist())
    search = Search(loss, rounds, stored["converged"])
    return Descent(search, stored["l1"], stored["objective"], stored["separated"])


KINDS = [
    Kind("estimates", Estimates, dict, Estimates),
    kind("misfit", Misfit, "rate p_value"),
    Kind("fit", Fit, _fit_fields, _fit),
]

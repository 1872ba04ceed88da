"""Experts, terms, problems and their solutions."""

from typing import Any

import numpy as np

from irl_opt.archive.tree import Kind, kind
from irl_opt.compiler.duals import Duals
from irl_opt.language.declaration import Declaration
from irl_opt.language.evidence import Evidence
from irl_opt.language.expert import Expert
from irl_opt.language.expressions import Bound, Constant, Item, Product, Scaled, Sum, Summed
from irl_opt.language.linearised import Linearised
from irl_opt.language.loss import LocalLoss
from irl_opt.language.samples import Samples
from irl_opt.language.scope import Point, Scope
from irl_opt.language.terms import (
    L1,
    Box,
    CappedMargin,
    LeastMargin,
    Margin,
    Optimal,
    SoftMargin,
)
from irl_opt.language.variables import Variable, Weight, Weights
from irl_opt.model.planning.chain import Chain
from irl_opt.problem import Problem
from irl_opt.solving.solution import Solution
from irl_opt.verify.certificate import Certificate

SOLUTION = "problem point objective solver certificate duals timings"
"""The fields of a solution, which a recovery has too."""


def _expert_fields(expert: Expert) -> dict[str, Any]:
    return {
        "name": expert.name,
        "features": expert.features,
        "counts": expert.evidence.counts,
        "log": expert.evidence.log,
        "completion": expert.chain.policy if expert.evidence.unseen.any() else None,
    }


def _expert(name: Any, features: Any, counts: Any, log: Any, completion: Any) -> Expert:
    expert = Expert(features.mdp, Evidence(features.mdp, counts, log), features, name=name)
    return expert if completion is None else expert.under(Chain(features.mdp, completion))


def _linearised(**stored: Any) -> Expert:
    expert = _expert(**stored)
    return Linearised(expert, expert.chain)


def _samples_fields(samples: Samples) -> dict[str, Any]:
    order = np.argsort(samples._rows)
    return {
        "margins": samples._matrix[order],
        "groups": samples._group_labels.pick(samples.groups[order]),
        "names": samples.names if samples.named else None,
        "name": samples.name,
    }


def _on_deviations(name: str, term: type, number: str = "") -> Kind:
    def build(relative_to: Any, **arguments: Any) -> Any:
        built = term(**arguments)
        return built if relative_to is None else built.relative_to(relative_to)

    return kind(name, term, f"{number} on where relative_to=_divisors", build)


def _given(constant: Constant) -> Any:
    """As a user would give it."""
    numbers, labels = constant.numbers, constant.labels
    return numbers if labels is None else dict(zip(labels, numbers, strict=True))


def _problem(model: Any, expert: Any, features: Any, weights: Scope, **declared: Any) -> Problem:
    problem = Problem.__new__(Problem)
    Declaration.__init__(problem, model, expert, features, **declared, _scope=weights)
    return problem


KINDS = [
    Kind("expert", Expert, _expert_fields, _expert),
    Kind("completed expert", Linearised, _expert_fields, _linearised),
    Kind("samples", Samples, _samples_fields, Samples),
    kind("weights", Weights, ""),
    kind("weight", Weight, "name"),
    kind("variable", Variable, "name size"),
    kind("constant", Constant, "numbers names=labels"),
    kind("plus", Sum, "parts"),
    kind("times", Scaled, "of=inner factor"),
    kind("product", Product, "of=inner matrix=coefficients names=labels"),
    kind("item", Item, "of=inner index"),
    kind("sum", Summed, "of=inner"),
    kind("comparison", Bound, "left sense right"),
    kind("box", Box, "r_max", lambda r_max: Box(_given(r_max))),
    kind("l1", L1, "center scale", lambda center, scale: L1(_given(center), scale=_given(scale))),
    kind("local loss", LocalLoss, "center level slope axes curvature reach"),
    _on_deviations("optimal", Optimal, "margin"),
    _on_deviations("margin", Margin),
    _on_deviations("least margin", LeastMargin),
    _on_deviations("soft margin", SoftMargin, "penalty"),
    _on_deviations("capped margin", CappedMargin, "cap"),
    kind("shared weights", Scope, "names features expert sources"),
    kind(
        "problem",
        Problem,
        "model=mdp expert features=_features weights=scope objective maximizing constraints",
        _problem,
    ),
    kind("point", Point, "weights of=scope variables unit weight_units constants precision"),
    kind(
        "certificate",
        Certificate,
        "policy_optimal worst_advantage ties indistinguishable trivial gap tolerance proved "
        "exactly_optimal least_loss best_deviation endless paying_cycle observed",
    ),
    kind("duals", Duals, "prices=_prices experts=_experts"),
    kind("solution", Solution, SOLUTION),
]

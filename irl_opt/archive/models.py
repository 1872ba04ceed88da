"""Models, their features, and logs."""

from dataclasses import fields, replace
from pathlib import PurePath
from typing import Any

from irl_opt.archive.tree import Kind, kind
from irl_opt.model.evidence import MoveCounts
from irl_opt.model.features import Features
from irl_opt.model.labels.links import Links
from irl_opt.model.labels.pairs import Pairs, Stacking
from irl_opt.model.logs.estimation import EstimatedMDP
from irl_opt.model.logs.log import Log
from irl_opt.model.mdp import MDP
from irl_opt.model.network import Network

_MODEL = (
    "states actions allowed terminal transitions=matrix discount start start_is_given coordinates "
    "added_parts=stacking.added repeated_parts=stacking.repeated members=stacking.members links "
    "network observed_moves=evidence"
)


def _model(**stored: Any) -> MDP:
    stacking = Stacking(stored["added_parts"], stored["repeated_parts"], stored["members"])
    states, actions, matrix = stored["states"], stored["actions"], stored["transitions"]
    if matrix.shape != (stored["allowed"].size, len(states)):
        raise ValueError("the transitions do not fit the states and actions")
    pairs = Pairs(
        states,
        actions,
        stored["allowed"],
        stored["terminal"],
        links=stored["links"],
        stacking=stacking,
    )
    mdp = MDP.assembled(
        pairs,
        matrix,
        stored["discount"],
        stored["start"],
        stored["network"],
        start_is_given=stored["start_is_given"],
        evidence=stored["observed_moves"],
    )
    return mdp._with(coordinates=stored["coordinates"])


def _estimated_model(coverage: Any, **stored: Any) -> MDP:
    mdp, estimated = _model(**stored), EstimatedMDP.__new__(EstimatedMDP)
    estimated._set(**{x.name: getattr(mdp, x.name) for x in fields(MDP)}, coverage=coverage)
    return estimated


_LOG = kind(
    "log",
    Log,
    "episodes states actions episode state action time next_state terminated weight step "
    "totals=tallied line source",
)


def _log_fields(log: Log) -> dict[str, Any]:
    """The log of a result is aligned with its model. Its file's folder stays private."""
    return dict(_LOG.fields(replace(log, source=PurePath(log.source).name)))


KINDS: list[Kind] = [
    kind("model", MDP, _MODEL, _model),
    kind("estimated model", EstimatedMDP, f"{_MODEL} coverage", _estimated_model),
    kind("links", Links, "nodes ids tails heads keys reverse taken"),
    kind("network", Network, "nodes tails heads actions=slots destinations states names zones"),
    kind(
        "observed moves",
        MoveCounts,
        "probabilities pool entries=placing explains counts variances",
    ),
    kind(
        "features",
        Features,
        "model=mdp names values=matrix by_action=per_action of_state=by_state of_move=by_move",
    ),
    replace(_LOG, fields=_log_fields),
]

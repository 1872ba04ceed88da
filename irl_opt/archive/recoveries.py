"""A result of `recover`."""

from typing import Any

from irl_opt.algorithms.recover.result import Recovery
from irl_opt.archive.declarations import SOLUTION
from irl_opt.archive.tree import Kind, kind

_OWN = kind(
    "recovery",
    Recovery,
    f"consistent counts set_aside given_r_max=_given_r_max {SOLUTION} choose l1 critical_l1 floor "
    "r_max asked_solver=_solver",
)


def _fields(found: Recovery) -> dict[str, Any]:
    """The model and the features come first, so that their arrays have a fit's paths."""
    solver = found._solver if isinstance(found._solver, str) else found.solver
    first = {"model": found.mdp, "features": found.features}
    return first | dict(_OWN.fields(found)) | {"asked_solver": solver}


KINDS = [Kind(_OWN.name, Recovery, _fields, lambda model, features, **own: _OWN.build(**own))]

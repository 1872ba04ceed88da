"""The speed targets on queues and inventories, each against a script for that one job."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

from irl_opt import examples
from irl_opt.algorithms.recover.recover import recover
from irl_opt.bench import scripts
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately, timed
from irl_opt.comparison.trial import peak_megabytes
from irl_opt.errors import SolverError
from irl_opt.examples import Example
from irl_opt.language.terms import Optimal
from irl_opt.language.variables import Weight
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.problem import Problem
from irl_opt.runtime.call import announce


def operations(quick: bool) -> list[Target]:
    """`plan` and `recover` on four queues, and `ranges` on an inventory."""
    rounds = 1 if quick else 3
    announce("timing queues and an inventory")
    _recover(small := examples.tandem_queues(4, 3))  # Imports are not timed.
    scripts.weight_ranges(scripts.Model.of(small), scripts.by_factor)
    found = []
    for places in (3,) if quick else (10, 16):
        found += _planning(examples.tandem_queues(4, places, discount="average"), rounds)
        found += _planning(queues := examples.tandem_queues(4, places), rounds)
    by_hand = partial(scripts.weight_ranges, scripts.Model.of(queues), scripts.by_iteration)
    times = alternately(partial(_recover, queues), by_hand, rounds=rounds)
    found.append(_ratio(f"recover() over the ranges by hand, {_queues(queues)}", *times, goal=5))

    stock = examples.inventory(20 if quick else 250)
    by_hand = partial(scripts.weight_ranges, scripts.Model.of(stock), scripts.by_factor)
    times = alternately(partial(_ranges, stock), by_hand, rounds=rounds)
    what = f"ranges() over those by hand, inventory of {stock.mdp.n_states} levels"
    return [*found, _ratio(what, *times, goal=5)]


def million_queues(quick: bool) -> list[Target]:
    """`recover` on four queues with a million states. Run it alone, for the peak of memory."""
    announce("planning a million states")
    queues = examples.tandem_queues(4, 3 if quick else 32)
    announce("timing recover")
    ours, peak = timed(partial(_recover, queues))[0], peak_megabytes()
    announce("timing the ranges by hand")
    theirs = timed(partial(scripts.weight_ranges, scripts.Model.of(queues), scripts.by_iteration))[
        0
    ]
    found = [_ratio(f"recover() over the ranges by hand, {_queues(queues)}", ours, theirs, goal=3)]
    if peak is not None:
        found.append(Target(f"Peak gigabytes for {_queues(queues)}", peak / 1024, "<=", 6))
    return found


TOPICS: dict[str, Callable[[bool], list[Target]]] = {
    "operations": operations,
    "million-queues": million_queues,
}


def _planning(example: Example, rounds: int) -> list[Target]:
    """Against modified policy iteration by hand and, where it is installed, against QuantEcon's."""
    mdp, model = example.mdp, scripts.Model.of(example)
    rivals: dict[str, tuple[Callable[[], object], float]] = {
        "modified policy iteration by hand": (
            partial(scripts.modified_policy_iteration, model),
            1.5,
        )
    }
    if mdp.criterion.always_has_values and find_spec("quantecon"):
        arrays = model.reward.ravel(), sparse.csr_matrix(model.moves), model.gamma
        problem = import_module("quantecon.markov").DiscreteDP(*arrays, *np.nonzero(model.allowed))
        problem.modified_policy_iteration()  # It is compiled on its first run.
        rivals["QuantEcon"] = problem.modified_policy_iteration, 0.5
    works = [work for work, _ in rivals.values()]
    ours, *others = alternately(
        lambda: plan(_afresh(mdp), np.asarray(example.reward)), *works, rounds=rounds
    )
    return [
        _ratio(f"plan() over {name}, {_queues(example)}, {mdp.criterion}", ours, theirs, goal=goal)
        for (name, (_, goal)), theirs in zip(rivals.items(), others, strict=True)
    ]


def _afresh(mdp: MDP) -> MDP:
    """The model, without the estimate of fill that an earlier run left on it."""
    vars(mdp).pop("factor_size", None)
    return mdp


def _recover(example: Example) -> None:
    found = recover(_afresh(example.mdp), example.policy, features=example.features)
    if not found.certificate.policy_optimal:
        raise SolverError("the recovered reward does not explain the policy")


def _ranges(example: Example) -> object:
    problem = Problem(_afresh(example.mdp), example.policy, features=example.features)
    first, *others = problem.weight_names
    return problem.subject_to(Optimal(), Weight(first) == -1).ranges(others)


def _queues(example: Example) -> str:
    return f"four queues of {example.mdp.n_states:,} states"


def _ratio(what: str, ours: float, theirs: float, *, goal: float) -> Target:
    return Target(
        f"Time of {what}", ours / theirs, "<=", goal, f"{ours:.3g} s against {theirs:.3g} s."
    )

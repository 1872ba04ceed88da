"""The target for many models that share one reward."""

import numpy as np
from scipy import sparse

from irl_opt.algorithms.recover.paper import paper_problem
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.examples import garnet
from irl_opt.model.mdp import MDP
from irl_opt.model.planning.plan import plan
from irl_opt.model.transformations import combine
from irl_opt.problem import Problem
from irl_opt.reports.document import seconds
from irl_opt.runtime.arguments import generator
from irl_opt.runtime.call import announce
from irl_opt.types import FeaturesLike, PolicyLike

STATES, FEATURES = 20, 5
ONWARD = 0.05
"""In the connected model, the chance of moving on to the next context's states."""


def targets(quick: bool) -> list[Target]:
    """The time for many contexts, from their own models, over that for one connected model."""
    n = 10 if quick else 800
    announce(f"contexts: {n} of {STATES} states")
    rng = generator(0)
    truth = rng.normal(size=FEATURES)
    models = {f"site {i}": garnet(STATES, seed=i).mdp for i in range(n)}
    features = {name: rng.normal(size=(STATES, FEATURES)) for name in models}
    policies = {name: plan(x, features[name] @ truth).policy for name, x in models.items()}

    apart = combine(models)
    onward = sparse.eye_array(apart.n_states, format="csr")[np.roll(np.arange(n * STATES), -STATES)]
    moves = [(1 - ONWARD) * x + ONWARD * x @ onward for x in apart.transitions]
    connected, stacked = MDP(moves, apart.discount), np.concatenate(list(features.values()))
    policy = plan(connected, stacked @ truth).policy

    def solve(mdp: MDP, policy: PolicyLike, features: FeaturesLike) -> None:
        paper_problem(Problem(mdp, policy, features=features), 0.5, 1.0).solve()

    many, one = alternately(
        lambda: solve(combine(models), policies, features),
        lambda: solve(connected, policy, stacked),
        rounds=1 if quick else 3,
    )
    what = f"combine and solve {n} contexts of {STATES} states ÷ one connected model"
    return [Target(what, many / one, "<=", 2.0, f"{seconds(many)} against {seconds(one)}")]

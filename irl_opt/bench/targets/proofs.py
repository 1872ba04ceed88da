"""Targets for the exact check."""

from functools import partial
from importlib.util import find_spec

from irl_opt import examples
from irl_opt.algorithms.recover.recover import recover
from irl_opt.bench.families import Family, built_in
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import timed
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce
from irl_opt.verify.certificate import certify


def targets(quick: bool) -> list[Target]:
    """The time to prove a recovered reward, as a share of the time to recover it."""
    size = 100 if quick else 10_000
    cases: Family = {f"grid {size}": partial(examples.noisy_grid, size)}
    if find_spec("gymnasium"):
        cases["Taxi-v4"] = built_in()["gymnasium"]["Taxi-v4"]
    found = []
    for name, make in cases.items():
        announce(f"proofs: {name}")
        case = make()
        repeats = 1 if quick or case.mdp.n_states > 1000 else 5
        recovering, solution = timed(partial(recover, case.mdp, case.policy), repeats)
        check = partial(certify, case.mdp, case.policy, solution.reward, exact=True)
        proving, certificate = timed(check, repeats)
        outcome = "proved strictly optimal" if certificate.proved else "only a bound"
        detail = f"{seconds(proving)} against {seconds(recovering)}; {outcome}"
        what = f"{name}: the exact check ÷ recover"
        found.append(Target(what, proving / recovering, "<=", 1.0, detail))
    return found

"""Small MDPs for tests: the two-state switch, and Hypothesis strategies for random ones."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from scipy.stats import poisson

import irl_opt as irl
from tests.judge import World

SOLVERS = ["cvxpy", "pulp", "glop", "highs", "piqp"]
FORMS = ["sparse", "dense"]
STAY, SWITCH = np.eye(2), np.eye(2)[::-1]
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def switch(discount=0.9, **keywords):
    return irl.MDP([STAY, SWITCH], discount, **keywords)


def treatment():
    """An outcome, which is a state feature, beside the cost of an action."""
    wait, treat = ([[0, p, 1 - p], [0, 1, 0], [0, 0, 1]] for p in (0.5, 0.9))
    labels = {"states": ["ill", "alive", "dead"], "actions": ["wait", "treat"]}
    mdp = irl.MDP([wait, treat], 0.99, terminal={"alive", "dead"}, **labels)
    return mdp, {"alive": [0, 1, 0], "dose": [[0, 1], [0, 0], [0, 0]]}


def loop_or_leave():
    labels = {"states": ["here", "end"], "actions": ["loop", "leave"]}
    return irl.MDP([STAY, SWITCH], 1, terminal="end", **labels)


def four_by_three():
    """Russell and Norvig's world: a move goes to either side with a chance of 0.1."""
    cells = [(x, y) for y in range(3) for x in range(4) if (x, y) != (1, 1)]
    p = np.zeros((4, 11, 11))
    for a, (dx, dy) in enumerate([(0, 1), (1, 0), (0, -1), (-1, 0)]):
        for s, (x, y) in enumerate(cells):
            for to, chance in [
                ((x + dx, y + dy), 0.8),
                ((x + dy, y + dx), 0.1),
                ((x - dy, y - dx), 0.1),
            ]:
                p[a, s, cells.index(to) if to in cells else s] += chance
    exits = np.array([{(3, 2): 1.0, (3, 1): -1.0}.get(cell, 0.0) for cell in cells])
    mdp = irl.MDP(list(p), 1, terminal=exits != 0, start=0)
    return mdp, {"exit": exits, "step": 1.0 * (exits == 0)}


def inventory():
    """Zheng and Federgruen's: Poisson demand with mean 10, and the level to order up to."""
    levels, demand = np.arange(-25, 71), np.arange(100)
    chances, left = poisson.pmf(demand, 10), levels[:, None] - demand
    after = np.array([np.bincount(row.clip(-25) + 25, chances, 96) for row in left])
    mdp = irl.MDP(
        [np.tile(row, (96, 1)) for row in after], "average", allowed=levels >= levels[:, None]
    )
    features = {
        "holding": np.tile(left.clip(0) @ chances, (96, 1)),
        "shortage": np.tile((-left).clip(0) @ chances, (96, 1)),
        "order": 1.0 * (levels > levels[:, None]),
    }
    return mdp, features, levels


def paper_lp(mdp, policy, l1, r_max=1.0, features=None):
    return (
        irl.Problem(mdp, policy, features=features)
        .maximize(irl.Margin() - l1 * irl.L1())
        .subject_to(irl.Optimal(), irl.Box(r_max))
    )


def answers(solve, refusals=1):
    """Auto must answer. So many of the named solvers may give a clear error instead."""
    found, errors = [solve("auto")], []
    for solver in SOLVERS:
        try:
            found.append(solve(solver))
        except irl.SolverError as error:
            assert solver in str(error)
            errors.append(str(error))
    assert len(errors) <= refusals, errors
    return found


def mdp_of(world):
    return irl.MDP(list(world.p), world.discount, allowed=world.allowed, terminal=world.terminal)


@st.composite
def worlds(draw, discounts=(0.1, 0.5, 0.9, 0.99, 0.999), most=(7, 4)):
    """Deterministic or not, with tied, duplicate and disallowed actions and terminal states."""
    n, m, rng = draw(st.integers(2, most[0])), draw(st.integers(2, most[1])), draw(seeds)
    kind = draw(st.sampled_from(["deterministic", "even", "sparse", "dense"]))
    p = np.eye(n)[rng.integers(n, size=(m, n))]
    if kind == "even":  # Halves make exact ties likely.
        p += np.eye(n)[rng.integers(n, size=(m, n))]
    elif kind != "deterministic":
        p += rng.random((m, n, n)) * (rng.random((m, n, n)) < (0.3 if kind == "sparse" else 1))
    p /= p.sum(axis=2, keepdims=True)
    if draw(st.booleans()):
        copied = rng.random(n) < 0.5
        p[-1, copied] = p[0, copied]
    allowed = rng.random((n, m)) >= draw(st.sampled_from([0, 0.3]))
    allowed[np.arange(n), rng.integers(m, size=n)] = True
    terminal = rng.random(n) < draw(st.sampled_from([0, 0.3]))
    terminal[0] = False
    discount = draw(st.sampled_from(discounts))
    if discount == "average":
        terminal[:] = False
    terminal[-1] |= discount == 1
    world = World(p, discount, allowed, terminal)
    if world.gamma == 1:
        assume(world.has_values(allowed / allowed.sum(axis=1, keepdims=True)))
    return world


@st.composite
def experts(draw, **keywords):
    """A world and a policy that is random half the time, and otherwise planned."""
    world, rng = draw(worlds(**keywords)), draw(seeds)
    if draw(st.booleans()):
        return world, world.best_policy(rng.normal(size=len(world.terminal)))
    return world, (rng.random(world.allowed.shape) + world.allowed).argmax(axis=1)

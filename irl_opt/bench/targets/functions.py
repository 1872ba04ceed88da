"""The target for building a model from a function."""

from collections.abc import Callable
from typing import Any

from scipy import sparse

from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import alternately
from irl_opt.model.exploration import from_function
from irl_opt.numerics.arrays import Sparse
from irl_opt.reports.document import seconds
from irl_opt.runtime.call import announce

ACTIONS = range(3)
START = (0, 0)


def targets(quick: bool) -> list[Target]:
    """The time of `from_function` over that of a plain search with the same, very cheap rule."""
    side = 20 if quick else 317

    def outcomes(state: tuple[int, int], served: int) -> dict[tuple[int, int], float] | None:
        """Two queues, of which the first or the second is served, or none."""
        x, y = state
        if (served == 1 and x == 0) or (served == 2 and y == 0):
            return None
        left = (x - (served == 1), y - (served == 2))
        return {((x + 1) % side, y): 0.3, (x, (y + 1) % side): 0.3, left: 0.4}

    announce(f"functions: {side**2:,} states")
    ours, plain = alternately(
        lambda: from_function(
            outcomes, start=START, actions=ACTIONS, discount=0.95, parts=["x", "y"]
        ),
        lambda: _plain_loop(outcomes),
        rounds=1 if quick else 3,
    )
    what = f"from_function on {side**2:,} states ÷ a plain loop over the same function"
    return [Target(what, ours / plain, "<=", 2.0, f"{seconds(ours)} against {seconds(plain)}")]


def _plain_loop(outcomes: Callable[[Any, int], Any]) -> Sparse:
    states, numbers = [START], {START: 0}
    rows, columns, chances = [], [], []
    for s, state in enumerate(states):
        for action in ACTIONS:
            for successor, chance in (outcomes(state, action) or {}).items():
                if successor not in numbers:
                    numbers[successor] = len(states)
                    states.append(successor)
                rows.append(s * len(ACTIONS) + action)
                columns.append(numbers[successor])
                chances.append(chance)
    return sparse.csr_array((chances, (rows, columns)), (len(states) * len(ACTIONS), len(states)))

"""Targets for the methods that sample: batching, memory, and the paper's experiments."""

import math
import tracemalloc
from functools import partial

import numpy as np

from irl_opt.bench.experiments import continuous_grid, mountain_car
from irl_opt.bench.targets.target import Target
from irl_opt.bench.timing import timed
from irl_opt.examples import continuous
from irl_opt.numerics.arrays import Floats, Ints
from irl_opt.runtime.call import announce, outside_call
from irl_opt.simulation.rollouts import sample_margins


def targets(quick: bool) -> list[Target]:
    announce("timing rollouts")
    rollouts = rollout_targets(quick)
    _, parking, _ = mountain_car.recovered("parking", 0, quick)
    inside, far = parking[mountain_car.INSIDE].min(), parking[mountain_car.FAR].max()
    table, _ = continuous_grid.trials(0, quick)
    answers = table[table["returned"]]
    different, share = answers["different"].median(), answers["share"].median()
    seeds = f"median of {len(answers)} seeds, 15 rounds"
    return [
        *rollouts,
        Target("mountain car: least parking reward inside the bay", inside, ">=", 0),
        Target("mountain car: most parking reward 0.2 or more outside it", far, "<=", 0),
        Target(
            "continuous grid: share of the square where the policies differ",
            different,
            "<=",
            continuous_grid.MOST_DIFFERENT,
            seeds,
        ),
        Target(
            "continuous grid: share of the expert's value",
            share,
            ">=",
            continuous_grid.LEAST_SHARE,
            seeds,
        ),
    ]


@outside_call()  # A progress bar would add to the peak memory.
def rollout_targets(quick: bool) -> list[Target]:
    """On the parking car, whose episodes do not end, so that every step is taken."""
    car = continuous.mountain_car("parking", cells=2)  # Its planned expert is not used.
    n, few, horizon = (200, 2, 10) if quick else (5000, 20, 50)
    states = car.simulator.start(n, np.random.default_rng(0))
    batched = partial(
        sample_margins,
        car.simulator,
        with_the_motion,
        features=car.features,
        discount=0.99,
        rollouts=1,
    )
    fast, _ = timed(lambda: batched(states, horizon=horizon), 3)
    slow, _ = timed(lambda: [single_steps(state, horizon) for state in states[:few]], 3)
    peaks = []
    for steps in (horizon, 10 * horizon):
        tracemalloc.start()
        batched(states[:500], horizon=steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return [
        Target(
            "batched rollouts against a plain Python loop, times faster",
            (slow / few) / (fast / n),
            ">=",
            30,
            f"{fast / n * 1000:.3g} ms against {slow / few * 1000:.3g} ms a state",
        ),
        Target(
            "peak memory of rollouts at ten times the horizon, ratio",
            peaks[1] / peaks[0],
            "<=",
            1.1,
            f"{peaks[1] / 1e6:.2f} MB against {peaks[0] / 1e6:.2f} MB",
        ),
    ]


def with_the_motion(states: Floats) -> Ints:
    """An expert who pushes the car the way that it moves."""
    return np.where(states[:, 1] >= 0, 2, 0)


def single_steps(state: Floats, horizon: int) -> Floats:
    """The baseline: one state's margins for that expert, by hand, with nothing of this package."""
    width, values = 1.7 / 19, np.zeros((3, 26))
    centres = -1.2 + width * np.arange(-3, 23)
    for first, total in enumerate(values):
        (position, velocity), action = state.tolist(), first
        for time in range(horizon):
            velocity += (action - 1) * 0.001 - 0.0025 * math.cos(3 * position)
            velocity = min(max(velocity, -0.07), 0.07)
            position = min(max(position + velocity, -1.2), 0.5)
            if position == -1.2:
                velocity = max(velocity, 0.0)
            total += 0.99**time * np.exp(-0.5 * ((position - centres) / width) ** 2)
            action = 2 if velocity >= 0 else 0
    return np.asarray(values[2 if state[1] >= 0 else 0] - values)

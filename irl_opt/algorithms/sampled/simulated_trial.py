"""An expert in a simulator, where what a policy does is estimated by running it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.random import Generator

from irl_opt.algorithms.sampled.trial import Planner, Totals, Trial, resampled
from irl_opt.errors import InputError
from irl_opt.model.logs.episodes import Episodes
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.runtime.arguments import count, generator
from irl_opt.simulation.checked import CheckedSimulator, as_horizon
from irl_opt.simulation.exposure import Exposure, SharedExposure
from irl_opt.simulation.features import Basis
from irl_opt.simulation.grid_planner import GridPlanner
from irl_opt.simulation.policy import SimulatorPolicy
from irl_opt.simulation.rollouts import BATCH, MOST_ENTRIES, walk
from irl_opt.simulation.simulator import Policy, States

STARTS = 200
"""How many first states are drawn where there are no demonstrations to take them from."""
RUNS = 1000
"""The default number of runs of a policy, if anything in them is random."""

Visits = tuple[int, Ints, States, Mask, Floats]
"""A time, and for some runs their numbers, states, endings and the weights of that step."""


@dataclass(frozen=True, eq=False)
class _Episodes:
    """Where runs start, and how much their steps count."""

    starts: States
    exposure: Exposure | SharedExposure
    limits: Ints
    """The number of times that count in each, from time 0."""
    kinds: Ints
    """Episodes of one kind have the same start and the same weights."""
    seed: int

    @classmethod
    def of(cls, starts: States, exposure: Exposure | SharedExposure, seed: int) -> _Episodes:
        n = len(starts)
        own = isinstance(exposure, Exposure) and (exposure.limits, exposure.lengths)
        limits, lengths = own or np.full((2, n), exposure.steps)
        keys = np.column_stack([starts.reshape(n, -1), limits, lengths])
        return cls(starts, exposure, limits, np.unique(keys, axis=0, return_inverse=True)[1], seed)


class SimulatedTrial(Trial):
    """An expert in a simulator, given as checked episodes or as a policy."""

    def __init__(
        self,
        world: CheckedSimulator,
        expert: Episodes | Policy,
        basis: Basis,
        discount: float,
        *,
        planner: Planner | None,
        rollouts: int,
        horizon: int | None,
        seed: int,
    ) -> None:
        if count(rollouts, "rollouts") > MOST_ENTRIES:
            raise InputError(f"{rollouts:,} rollouts are past the limit of {MOST_ENTRIES:,}")
        self.world, self.basis, self.discount, self.names = world, basis, discount, basis.names
        self.random, self.horizon = world.uniform, 1 / (1 - discount)
        self._expert, self._planner, self._rollouts = expert, planner, rollouts
        self._seed, self._fresh_seed = generator(seed).integers(2**62, size=2).tolist()
        time_limit = getattr(world.simulator, "episode_steps", 0)
        if limited := horizon is None and time_limit:
            horizon = max(as_horizon(None, discount), time_limit + 1)
        if isinstance(expert, Episodes):
            self.episodes = len(expert.states)
            self._own, self.expert = self._demonstrated(expert, horizon)
            self.steps, longest = self._own.exposure.steps - 1, max(map(len, expert.states))
            if not 0 < time_limit <= longest:
                self.unseen = (1 - self.expert.outcome[0]) * discount**longest
        else:
            exposure = SharedExposure(np.ones(as_horizon(horizon, discount)))
            self.episodes, self._own = None, self._drawn(exposure, self._seed)
            self.expert = self.run(expert)
            self.steps = time_limit if limited else exposure.steps - 1

    @property
    def sizes(self) -> Floats:
        """The size of each feature."""
        return self.basis.sizes

    @property
    def demonstrated(self) -> States | None:
        """All the states of the demonstrations, if there are any."""
        return np.concatenate(self._expert.states) if isinstance(self._expert, Episodes) else None

    @cached_property
    def planner(self) -> Planner:
        """The user's, or a grid on the simulator's box, or else on the box that episodes fill."""
        if self._planner is not None:
            return self._planner
        world, low, high = self.world, None, None
        if not hasattr(world.simulator, "low"):
            low = high = self._own.starts[0]
            for states in self.visited():
                low, high = np.minimum(low, states.min(0)), np.maximum(high, states.max(0))
            if world.example_states.dtype.kind == "f":
                low, high = low - 0.5 * (low == high), high + 0.5 * (low == high)
        try:
            return GridPlanner(world, self.discount, low=low, high=high, seed=self._seed)
        except InputError as error:
            raise NoPlannerError(f"{error}; pass planner=") from None

    def visited(self) -> Iterator[States]:
        """Batches of the states that the expert visits, and then the random policy."""
        every, rng = np.arange(len(self._own.starts)), generator(self._seed)
        if isinstance(self._expert, Episodes):
            yield from self._expert.states
        else:
            yield from (x[2] for x in self._walk(self._expert, self._own, every, rng))
        many = np.resize(every, max(len(every), STARTS))
        yield from (x[2] for x in self._walk(self.random, self._own, many, rng))

    def plan(self, weights: Floats) -> SimulatorPolicy:
        """The planner's policy for the reward with these weights."""
        planned = self.planner(lambda states: self.basis.reward(states, weights))
        return SimulatorPolicy(self.world, self.world.policy(planned))

    def run(self, policy: Any) -> Totals:
        """What a policy does from the expert's starts. The same policy gives the same totals."""
        return self._run(policy, self._own)

    def run_afresh(self, policy: Any) -> Totals:
        """What a policy does from new starts, with random numbers not used before."""
        return self._run(policy, self._fresh)

    def expert_afresh(self) -> Totals:
        """New runs of an expert who is a policy, and otherwise the demonstrations."""
        return self.expert if self.episodes else self.run_afresh(self._expert)

    @cached_property
    def _fresh(self) -> _Episodes:
        exposure = self._own.exposure
        shared = exposure.pooled() if isinstance(exposure, Exposure) else exposure
        return self._drawn(SharedExposure(shared.weights[: self.steps + 1]), self._fresh_seed)

    def _drawn(self, exposure: SharedExposure, seed: int) -> _Episodes:
        starts = self.world.start(STARTS, generator(seed).spawn(1)[0])
        return _Episodes.of(starts.astype(self.world.example_states.dtype), exposure, seed)

    def _demonstrated(self, shown: Episodes, horizon: int | None) -> tuple[_Episodes, Totals]:
        lengths, ended = np.array(list(map(len, shown.states))), np.asarray(shown.terminated)
        states, counts = np.concatenate(shown.states), np.ones(len(lengths))
        episode = np.repeat(np.arange(len(lengths)), lengths)
        time = np.concatenate(list(map(np.arange, lengths)))
        exposure = Exposure(episode, time, ended, counts, self.discount, horizon)
        shares = resampled(counts)
        totals = self._split(
            self._collected(shares, episode, states, self.discount**time),
            shares @ (np.minimum(lengths, exposure.steps) - 1),
            shares @ (ended & (lengths <= exposure.steps)),
        )
        return _Episodes.of(states[time == 0], exposure, self._seed), totals

    def _run(self, policy: Any, episodes: _Episodes) -> Totals:
        """Run once for each kind of episode, unless a random number turns out to be used."""
        policy, n = self.world.policy(policy), len(episodes.starts)
        rng = generator(episodes.seed)
        unused = rng.bit_generator.state

        def until_random(walked: Iterator[Visits]) -> Iterator[Visits]:
            return takewhile(lambda _: rng.bit_generator.state == unused, walked)

        if self.world.repeats(policy, episodes.starts):
            first = np.unique(episodes.kinds, return_index=True)[1]
            shares = np.array(
                [np.bincount(episodes.kinds, x) for x in resampled(np.ones(n))], float
            )
            totals = self._totals(until_random(self._walk(policy, episodes, first, rng)), shares)
            if rng.bit_generator.state == unused:
                return totals
        # The random policy is only a yardstick, and its runs are often the longest.
        runs = min(self._rollouts, STARTS) if policy is self.random else self._rollouts
        owner = np.tile(np.arange(n), -(-runs // n))
        walked = self._walk(policy, episodes, owner, generator(episodes.seed))
        return self._totals(walked, resampled(np.ones(n))[:, owner] * (n / len(owner)))

    def _walk(
        self, policy: Policy, episodes: _Episodes, owner: Ints, rng: Generator
    ) -> Iterator[Visits]:
        """One run for each entry of `owner`, from the start of that episode."""
        starts, n = episodes.starts[owner], len(owner)
        yield 0, np.arange(n), starts, np.zeros(n, bool), np.ones(n)
        steps = episodes.limits[owner] - 1
        for time, runs, states, _, done in walk(self.world, policy, starts, steps, rng):
            weights = episodes.exposure.at(time).take(owner[runs], mode="clip")
            yield time, runs, states, done, weights

    def _totals(self, walked: Iterator[Visits], shares: Floats) -> Totals:
        """`shares` has a column for each run. Features are computed for many steps at once."""
        length, ended = np.full(shares.shape[1], -1.0), np.zeros(shares.shape[1])
        sums: list[Floats] = []
        waiting: list[tuple[Ints, States, Floats]] = []
        size = 0
        for time, runs, states, done, weights in walked:
            if size * len(self.names) >= BATCH:
                sums = [sum(sums, self._collected(shares, *_joined(waiting)))]
                waiting, size = [], 0
            length[runs] += weights
            ended[runs] += weights * done
            waiting.append((runs, states, self.discount**time * weights))
            size += len(runs)
        total = sum(sums, self._collected(shares, *_joined(waiting)))
        return self._split(total, shares @ length, shares @ ended)

    def _collected(self, shares: Floats, runs: Ints, states: States, weights: Floats) -> Floats:
        """Weighted sums of the features, of 1, of the coordinates and of their squares.

        Each row of `shares` gives one average of them over the runs.
        """
        sums, size = [], max(BATCH // len(self.names), 256)
        for first in range(0, len(states), size):
            part = slice(first, first + size)
            x = states[part].reshape(len(runs[part]), -1).astype(float)
            mix = shares[:, runs[part]] * weights[part]
            columns = self.basis(states[part]), np.ones((len(x), 1)), x, x**2
            sums.append(np.hstack([mix @ values for values in columns]))
        return np.asarray(sum(sums))

    def _split(self, collected: Floats, length: Floats, ended: Floats) -> Totals:
        features, steps, moments = np.hsplit(collected, [len(self.names), len(self.names) + 1])
        means, squares = np.hsplit(moments / steps, 2)
        return Totals(features, length, ended, means, np.sqrt((squares - means**2)[0].clip(0)))


def _joined(steps: list[tuple[Ints, States, Floats]]) -> Iterator[Any]:
    return map(np.concatenate, zip(*steps, strict=True))


class NoPlannerError(InputError):
    """The default planner cannot be built for this simulator."""

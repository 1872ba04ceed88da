"""The models of the benchmark. Each family lists its cases from the smallest up."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TypeAlias

from irl_opt import examples
from irl_opt.examples import Example
from irl_opt.model.planning.plan import plan
from irl_opt.model.toy_text import from_gymnasium, gymnasium_reward

Family: TypeAlias = dict[str, Callable[[], Example]]


def _four_queues(n_states: int) -> Example:
    return examples.tandem_queues(4, round(n_states**0.25))


def _forty_ages(n_states: int) -> Example:
    return examples.life_cycle(39, round((n_states / 40) ** 0.5))


SIZES: dict[str, tuple[Callable[[int], Example], tuple[int, ...]]] = {
    "grid": (examples.noisy_grid, (100, 1024, 10_000)),
    "garnet": (examples.garnet, (100, 500, 2000)),
    "maintenance": (examples.maintenance, (100, 1000, 10_000)),
    "regions": (examples.region_grid, (256, 2500, 10_000)),
    "queues": (_four_queues, (256, 1296, 10_000)),
    "inventory": (examples.inventory, (40, 100, 250)),
    "life-cycle": (_forty_ages, (360, 2560, 10_240)),
}
ENVIRONMENTS = ("FrozenLake-v1", "CliffWalkingSlippery-v1", "FrozenLake8x8-v1", "Taxi-v4")


def built_in(quick: bool = False) -> dict[str, Family]:
    """Every family, or with `quick` the smallest case of each. Gymnasium's need that extra."""
    families: dict[str, Family] = {
        name: {f"{name} {size}": partial(make, size) for size in sizes}
        for name, (make, sizes) in SIZES.items()
    }
    if find_spec("gymnasium"):
        families["gymnasium"] = {name: partial(_environment, name) for name in ENVIRONMENTS}
    return {name: dict(list(f.items())[: 1 if quick else None]) for name, f in families.items()}


def _environment(name: str) -> Example:
    import gymnasium

    env = gymnasium.make(name)
    mdp, reward = from_gymnasium(env, 0.9), gymnasium_reward(env)
    return Example(mdp, plan(mdp, reward).policy, reward=reward)

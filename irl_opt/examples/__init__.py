"""The papers' worlds, models of operations, and random MDPs."""

from irl_opt.examples.continuous import SimulatorExample, continuous_grid, mountain_car
from irl_opt.examples.example import Example
from irl_opt.examples.garnets import garnet
from irl_opt.examples.grids import (
    apprenticeship_grid,
    grid_mdp,
    gridworld,
    noisy_grid,
    region_features,
    region_grid,
)
from irl_opt.examples.machines import maintenance
from irl_opt.examples.operations import inventory, life_cycle, tandem_queues
from irl_opt.examples.sepsis import icu_sepsis

__all__ = [
    "Example",
    "SimulatorExample",
    "apprenticeship_grid",
    "continuous_grid",
    "garnet",
    "grid_mdp",
    "gridworld",
    "icu_sepsis",
    "inventory",
    "life_cycle",
    "maintenance",
    "mountain_car",
    "noisy_grid",
    "region_features",
    "region_grid",
    "tandem_queues",
]

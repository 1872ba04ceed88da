"""Small simulators for tests."""

import numpy as np

from tests.judge import World


class Line:
    """Steps left or right on [0, 1]. An episode ends at `goal`. States are bare numbers."""

    n_actions = 2

    def __init__(self, noise=0.0, goal=np.inf):
        self.noise, self.goal = noise, goal

    def start(self, n, rng):
        return rng.uniform(0, 0.9, n)

    def step(self, states, actions, rng):
        noise = self.noise and self.noise * rng.normal(size=len(states))
        states += 0.2 * actions - 0.1 + noise
        return states.clip(0, 1), states >= self.goal


def rightwards(states):
    return np.ones(len(states), int)


def to_the_middle(states):
    return (states < 0.5).astype(int)


def powers(states):
    return np.column_stack([states, states**2])


def random_world(seed, n=6, m=3, discount=0.8):
    """Dense, with one terminal state and one action that is not allowed."""
    p = np.random.default_rng(seed).dirichlet(np.full(n, 0.5), (m, n))
    allowed = np.ones((n, m), bool)
    allowed[1, 0] = False
    return World(p, discount, allowed, np.arange(n) == n - 1)

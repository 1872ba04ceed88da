"""A user's simulator and policy, with every answer checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from irl_opt.errors import InputError
from irl_opt.model.criterion import strict_discount
from irl_opt.model.mdp import MDP
from irl_opt.model.policy import as_policy
from irl_opt.numerics.arrays import Floats, Ints, Mask
from irl_opt.numerics.tolerances import PROBABILITY_SUM_TOL
from irl_opt.runtime.arguments import count
from irl_opt.simulation.simulator import MDPSimulator, Policy, States

TAIL = 1e-3
"""The share of all discounted time that lies beyond the default horizon."""
LONGEST_HORIZON = 100_000


class CheckedSimulator:
    """A user's simulator or MDP, with every answer checked. Make one with `as_checked`."""

    def __init__(self, simulator: Any) -> None:
        if isinstance(simulator, type):
            raise InputError(f"the simulator is a class; pass an instance, {simulator.__name__}()")
        for name in ("n_actions", "start", "step"):
            if not hasattr(simulator, name):
                hint = "; wrap it in GymnasiumSimulator" if hasattr(simulator, "reset") else ""
                raise InputError(
                    "a simulator has n_actions, start(n, rng) and step(states, actions, rng), but "
                    f"this {type(simulator).__name__} has no {name}{hint}"
                )
        self.simulator = simulator
        self.n_actions = count(simulator.n_actions, "the simulator's n_actions")
        self.mdp: MDP | None = simulator.mdp if isinstance(simulator, MDPSimulator) else None

    def discount(self, given: float | None) -> float:
        """The discount that was given, or else the simulator's own."""
        if self.mdp and given is not None and given != self.mdp.discount:
            raise InputError(f"discount is {given!r}, but the MDP's own is {self.mdp.discount!r}")
        if given is None and not hasattr(self.simulator, "discount"):
            raise InputError("the simulator has no discount of its own, so give discount=")
        discount = self.simulator.discount if given is None else given
        return strict_discount(discount, "a method for simulators, which cuts its rollouts off,")

    @cached_property
    def example_states(self) -> States:
        """Two states, which show the shape and the type that all have."""
        rng = np.random.default_rng(0)
        first = self.start(2, rng)
        reached, _ = self.step(first, self.every_action(first)[0], rng)
        return first.astype(np.result_type(first, reached))

    def states(self, given: Any, what: str) -> States:
        """States that the user wrote down, as the simulator holds them."""
        if self.mdp and np.iterable(given) and any(isinstance(x, str) for x in given):
            given = self.mdp.states.positions(list(given), what)
        states, like = _finite(given, what), self.example_states
        if not states.size:
            raise InputError(f"{what} is empty")
        if not states.ndim or states.shape[1:] != like.shape[1:]:
            raise InputError(
                f"{what} has shape {states.shape}, but n of this simulator's states have shape "
                f"(n,{''.join(f' {size},' for size in like.shape[1:]).rstrip(',')})"
            )
        if like.dtype.kind == "f":
            return states.astype(float)
        wrong = states != np.floor(states)
        if self.mdp:
            wrong |= (states < 0) | (states >= self.mdp.n_states)
        if wrong.any():
            raise InputError(
                f"{what} holds {states[wrong][0]:g}, which is no state of this simulator"
            )
        return states.astype(like.dtype)

    def start(self, n: int, rng: Generator) -> States:
        """Draw n first states."""
        states = _finite(self.simulator.start(n, rng), "the result of the simulator's start")
        if states.shape[:1] != (n,):
            raise InputError(
                f"the simulator's start({n}, rng) returned the shape {states.shape}, not {n} rows"
            )
        return states

    def step(self, states: States, actions: Ints, rng: Generator) -> tuple[States, Mask]:
        """Give the next states, and which of them are terminal."""
        result = on_batch(self.simulator.step, states, actions.copy(), rng)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError("the simulator's step must return the pair (next_states, done)")
        reached = _numbers(result[0], "the result of the simulator's step")
        done = _numbers(result[1], "done, from the simulator's step,")
        if reached.shape != states.shape or done.shape != (len(states),):
            raise InputError(
                f"the simulator's step returned next states of shape {reached.shape} and done of "
                f"shape {done.shape}, not {states.shape} and {(len(states),)}"
            )
        if not np.isfinite(reached).all():
            i = np.argwhere(~np.isfinite(reached))[0, 0]
            raise InputError(
                f"the simulator's step returned NaN or an infinite number, {reached[i]}, for the "
                f"state {states[i]} and the action {actions[i]}"
            )
        if done.dtype != bool and (wrong := done[(done != 0) & (done != 1)]).size:
            raise InputError(f"the simulator's step returned done = {wrong[0]}, not true or false")
        return reached, done.astype(bool)

    def repeats(self, policy: Policy, states: States) -> bool:
        """Whether a step from these states, made twice with other random numbers, is the same."""
        rng = np.random.default_rng(0)
        once, again = (self.step(states, self.act(policy, states, rng), rng) for _ in range(2))
        return all(map(np.array_equal, once, again))

    def allowed(self, states: States) -> Mask:
        """The n×A mask of allowed actions."""
        shape = len(states), self.n_actions
        if not hasattr(self.simulator, "allowed"):
            return np.ones(shape, bool)
        mask = np.asarray(self.simulator.allowed(states), bool)
        if mask.shape != shape or not mask.any(axis=1).all():
            raise InputError(f"the simulator's allowed must be {shape}, with an action in each row")
        return mask

    def every_action(self, states: States) -> list[Ints]:
        """Each action in all states, with an allowed one standing in where it is not allowed."""
        allowed = self.allowed(states)
        return [np.where(allowed[:, a], a, allowed.argmax(axis=1)) for a in range(self.n_actions)]

    def uniform(self, states: States) -> Floats:
        """The policy that takes every allowed action with the same probability."""
        allowed = self.allowed(states)
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))

    def policy(self, given: Any) -> Policy:
        """A function of states. For an MDP, any of its policies can be given."""
        if callable(given):
            # A `SimulatorPolicy` would check again what has been checked here.
            return getattr(given, "batched", given)  # type: ignore[no-any-return]
        if not self.mdp:
            raise InputError(
                f"a simulator's policy is a function of states, not a {type(given).__name__}"
            )
        table = as_policy(self.mdp, given)
        table[self.mdp.terminal, 0] = 1.0
        return (table.argmax(axis=1) if np.isin(table, (0, 1)).all() else table).__getitem__

    def probabilities(self, policy: Policy, states: States) -> Floats:
        """The policy's n×A probabilities."""
        choice = self._choice(policy, states)
        return choice if choice.ndim == 2 else np.eye(self.n_actions)[choice]

    def act(self, policy: Policy, states: States, rng: Generator) -> Ints:
        """Draw an action from the policy in each state."""
        choice = self._choice(policy, states)
        if choice.ndim == 1:
            return choice
        edges = choice.cumsum(axis=1)
        return np.asarray((edges > rng.random((len(states), 1)) * edges[:, -1:]).argmax(axis=1))

    def _choice(self, policy: Policy, states: States) -> NDArray[Any]:
        choice, n = _numbers(on_batch(policy, states), "the result of the policy"), len(states)
        if choice.shape == (n, self.n_actions):
            totals = choice.sum(axis=1)
            valid = (choice >= 0).all(axis=1) & (np.abs(totals - 1) <= PROBABILITY_SUM_TOL)
        elif choice.shape == (n,):
            valid = (choice >= 0) & (choice < self.n_actions) & (choice == np.floor(choice))
        else:
            raise InputError(
                f"the policy returned the shape {choice.shape} for {n} states, not {n} action "
                f"indices or {n}×{self.n_actions} probabilities"
            )
        if not valid.all():
            raise InputError(
                f"the policy returned {choice[valid.argmin()]} in the state "
                f"{states[valid.argmin()]}, which is neither an action from 0 to "
                f"{self.n_actions - 1} nor probabilities that sum to 1"
            )
        choice = choice.astype(np.intp) if choice.ndim == 1 else choice / totals[:, None]
        if hasattr(self.simulator, "allowed"):
            used = choice > 0 if choice.ndim == 2 else choice[:, None] == np.arange(self.n_actions)
            if (forbidden := used & ~self.allowed(states)).any():
                i, action = np.argwhere(forbidden)[0]
                raise InputError(
                    f"the policy uses the action {action} in the state {states[i]}, which is not "
                    "allowed"
                )
        return choice


def as_checked(given: Any) -> CheckedSimulator:
    """Wrap a simulator or an MDP, unless it is wrapped already."""
    if isinstance(given, CheckedSimulator):
        return given
    return CheckedSimulator(MDPSimulator(given) if isinstance(given, MDP) else given)


def as_horizon(horizon: int | None, discount: float) -> int:
    """How many steps a rollout lasts at most. By default it follows the discount."""
    if horizon is not None:
        return count(horizon, "horizon")
    steps = math.ceil(math.log(TAIL) / math.log(discount))
    if steps > LONGEST_HORIZON:
        raise InputError(
            f"at the discount {discount!r} a rollout needs {steps:,} steps, past the limit of "
            f"{LONGEST_HORIZON:,}; use a smaller discount, or give horizon="
        )
    return steps


def on_batch(function: Callable[..., Any], states: States, *more: Any) -> Any:
    """Call a user's function, which may work in place or have been written for one state."""
    try:
        return function(states.copy(), *more)
    except (TypeError, ValueError, IndexError) as error:
        error.add_note(
            f"irl-opt calls this function with {len(states)} states at once, as an array of shape "
            f"{states.shape}"
        )
        raise


def _numbers(values: Any, what: str) -> NDArray[Any]:
    try:
        array = np.array(values)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a regular array of numbers")
    return array


def _finite(values: Any, what: str) -> NDArray[Any]:
    array = _numbers(values, what)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{what} holds NaN or an infinite number in row {row}")
    return array

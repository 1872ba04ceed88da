"""The models of operations are those that their docstrings describe."""

import numpy as np
import pytest

import irl_opt as irl
from irl_opt.examples import inventory, life_cycle, tandem_queues
from irl_opt.model.planning.chain import Chain


def outcomes(mdp, state, action):
    pair = mdp.states.find(state) * mdp.n_actions + mdp.actions.find(action)
    row = mdp.matrix[[pair]]
    return dict(zip(mdp.states.pick(row.indices), row.data, strict=True))


def test_a_full_station_blocks_the_one_before_it():
    mdp = tandem_queues(2, 3).mdp
    rates = {(2, 2): 1.0, (1, 1): 0.8 + 1.2, (1, 2): 0.8}
    assert outcomes(mdp, (1, 2), "help 2") == pytest.approx({s: r / 3.8 for s, r in rates.items()})
    assert outcomes(mdp, (2, 0), "help 1") == pytest.approx({(1, 1): 2 / 3.8, (2, 0): 1.8 / 3.8})


def test_the_inventory_meets_poisson_demand_and_its_expert_has_two_levels():
    example = inventory(40)
    after = outcomes(example.mdp, 3, 20)
    assert [after[20], after[18]] == pytest.approx([np.exp(-4), 8 * np.exp(-4)])
    ordering = example.policy != np.arange(40)
    assert len(set(example.policy[ordering])) == 1 and ordering[: ordering.sum()].all()


def test_a_life_lasts_its_years():
    example = life_cycle(7, 3, discount=1)
    assert irl.plan(example.mdp, 1.0 * example.mdp.allowed).values[0] == pytest.approx(7)


def test_a_model_beyond_the_memory_is_refused():
    with pytest.raises(irl.TooLargeError, match="12 queues"):
        tandem_queues(12, 10)


@pytest.mark.parametrize("discount", [0.99, 0.9999, "average"])
def test_queues_that_are_planned_by_iteration_get_the_plan_of_a_factor(discount, monkeypatch):
    example = tandem_queues(5, 5, discount=discount)
    assert Chain(example.mdp, np.eye(6)[example.policy]).system.solve.iterates
    iterated = irl.plan(example.mdp, example.reward)
    monkeypatch.setattr("irl_opt.numerics.linear.COSTLY", np.inf)
    factored = irl.plan(example.mdp, example.reward, initial=example.policy)
    assert iterated.q_values == pytest.approx(factored.q_values, rel=1e-9, abs=1e-8)
    assert (iterated.gain or 0) == pytest.approx(factored.gain or 0, rel=1e-11)


@pytest.mark.parametrize("discount", [0.99, 0.9999, "average"])
def test_queues_that_are_evaluated_by_iteration_give_back_their_policy(discount, monkeypatch):
    example = tandem_queues(5, 5, discount=discount)
    found = irl.recover(example.mdp, example.policy, features=example.features)
    assert (irl.plan(example.mdp, found.reward).policy == example.policy).all()
    monkeypatch.setattr("irl_opt.runtime.call.GRACE", 0)
    with pytest.raises(irl.SolverError, match="evaluating a policy"):
        irl.recover(example.mdp, example.policy, features=example.features, time_limit=1e-9)

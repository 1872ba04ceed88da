import gymnasium
import pytest

import irl_opt as irl


def optimal(name):
    env = gymnasium.make(name)
    mdp = irl.from_gymnasium(env, 0.9)
    return mdp, irl.plan(mdp, irl.gymnasium_reward(env))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.068891),
        ("CliffWalking-v1", -7.458134),
        ("CliffWalkingSlippery-v1", -9.936417),
        ("Taxi-v4", -1.263323),
    ],
)
def test_start_values(name, value):
    mdp, best = optimal(name)
    assert mdp.start @ best.values == pytest.approx(value, abs=1e-6)


def test_no_state_reward_tells_the_cliff_from_a_wall():
    mdp, best = optimal("CliffWalkingSlippery-v1")
    certificate = irl.recover(mdp, best.policy).certificate
    assert certificate.policy_optimal
    assert certificate.indistinguishable
    for state, action in certificate.indistinguishable:
        rows = [mdp.transitions[a][[state]].toarray() for a in (action, best.policy[state])]
        assert rows[0] == pytest.approx(rows[1])


def test_an_environment_without_a_table():
    with pytest.raises(irl.InputError, match="recover_from_simulator"):
        irl.from_gymnasium(gymnasium.make("CartPole-v1"), 0.9)
